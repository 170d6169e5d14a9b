"""The table of commands, with their help. None imports torch before its settings are valid."""

import re
from collections.abc import Callable, Sequence
from textwrap import indent
from typing import NamedTuple

from ras.cli.benchmark import run_benchmark
from ras.cli.check import run_check
from ras.cli.evaluate import run_evaluate
from ras.cli.recommend import run_recommend
from ras.cli.train import run_train
from ras.config.paths import CONFIG_DIRECTORY, ENV_FILES, METHOD_FILES


class Command(NamedTuple):
    summary: str
    examples: str
    run: Callable[[Sequence[str]], None]

    def format_help(self, name: str) -> str:
        text = (CONFIG_DIRECTORY / f"{name.replace(' ', '-')}.yaml").read_text(encoding="utf-8")
        for included in re.findall(r"^  - ([a-z-]+)$", text, re.MULTILINE):
            text += "\n" + (CONFIG_DIRECTORY / f"{included}.yaml").read_text(encoding="utf-8")
        settings = re.sub(r"\Adefaults:\n(  - .*\n)+", "", text).strip()
        return (
            f"usage: ras {name} [key=value ...]\n\n{self.summary}\n\n{self.examples}\n\n"
            f"Settings and their defaults (write nested ones with dots):\n\n{indent(settings, '  ')}"
        )


def _run_labels_next(overrides: Sequence[str]) -> None:
    from ras.config.compose import compose_next_settings

    settings = compose_next_settings(overrides)

    from ras.labels.commands import run_next

    print(run_next(settings))


def _run_labels_curve(overrides: Sequence[str]) -> None:
    from ras.config.compose import compose_curve_settings

    settings = compose_curve_settings(overrides)

    from ras.labels.commands import run_curve

    print(run_curve(settings))


def _run_labels_opinions(overrides: Sequence[str]) -> None:
    from ras.config.compose import compose_opinion_settings

    settings = compose_opinion_settings(overrides)

    from ras.labels.commands import run_opinions

    print(run_opinions(settings))


def _run_explore(overrides: Sequence[str]) -> None:
    from ras.config.compose import compose_explore_settings

    settings = compose_explore_settings(overrides)

    from ras.explore.command import run_explore

    run_explore(settings.subjects, settings.features, settings)


def _format_methods() -> str:
    """Each with its file's one-line description."""
    lines = {name: file.read_text(encoding="utf-8").splitlines()[1] for name, file in METHOD_FILES.items()}
    return "\n".join(f"  {name:<15}{line.removeprefix('# ')}" for name, line in lines.items())


COMMANDS = {
    "check": Command(
        "Show what is read from a cohort, or write a starter YAML file for a table.",
        "  ras check records=visits.csv out=clinic.yaml\n  ras check env=records env.file=clinic.yaml\n"
        "  ras check env=pbc env.data=DIR",
        run_check,
    ),
    "train": Command(
        "Train one run that serves every budget.",
        "  ras train env=synthetic out=runs/first\n"
        "  ras train env=physionet2012 env.data=DIR out=runs/icu alpha=0.2\n"
        "  ras train env=records env.file=clinic.yaml env.folds=5 out=runs/clinic\n"
        "  ras train --multirun seed=0,1,2 alpha=0.1,1 out=runs/sweep hydra/launcher=cores\n\n"
        f"Further hyperparameters: {CONFIG_DIRECTORY / 'hyperparameters.yaml'}\n\n"
        "Environments (their keys can be set too, as in env.patients=2000):\n"
        + "\n".join(f"  {name:<15}{file}" for name, file in ENV_FILES.items())
        + f"\n\nMethods, as in method=as:\n{_format_methods()}",
        run_train,
    ),
    "evaluate": Command(
        "Score runs on the test patients, on the CPU, and write a report.",
        '  ras evaluate run=runs/first\n  ras evaluate "run=[runs/a,runs/b]" out=reports/both\n'
        "  ras evaluate run=runs/clinic site=elsewhere.yaml",
        run_evaluate,
    ),
    "recommend": Command(
        "Write each new patient's next visit, tests, price and risk.",
        "  ras recommend run=runs/clinic records=new.csv budget=200 now=2027-03-01 out=plan.csv",
        run_recommend,
    ),
    "benchmark": Command(
        "Compare RAS with the published methods and with simple rivals, over several seeds.",
        "  ras benchmark env=synthetic jobs=2\n  ras benchmark env=screening hydra/launcher=slurm\n"
        '  ras benchmark env=physionet2012 env.data=DIR "methods=[fixed,greedy]" "seeds=[0,1]"\n\n'
        "It also takes the settings of `ras train`, apart from seed= and method=.",
        run_benchmark,
    ),
    "labels next": Command(
        "Write which cases to label next, and say whether to stop.",
        "  ras labels next features=notes.csv n=20 out=next.csv\n"
        "  ras labels next features=notes.csv labels=labels.csv n=20 second_opinions=5",
        _run_labels_next,
    ),
    "labels curve": Command(
        "Study how many labels active learning would have saved.",
        "  ras labels curve features=abstracts.csv\n"
        "  ras labels curve features=concept_counts.csv labels=labels.csv dictionary=concepts.csv",
        _run_labels_curve,
    ),
    "labels opinions": Command(
        "Study which cases were worth a second opinion.",
        '  ras labels opinions features=nodules.csv labels=reads.csv label=rating "classes=[[1,2],3,[4,5]]"',
        _run_labels_opinions,
    ),
    "explore": Command(
        "Rank the regions and measures that separate patients from controls, and show them.",
        "  ras explore subjects=subjects.csv features=nodes.csv label=class case=ALS streamlines=bundles\n"
        "  ras explore subjects=people.xlsx features=panels.xlsx label=dx case=AD control=CN serve=false",
        _run_explore,
    ),
}
