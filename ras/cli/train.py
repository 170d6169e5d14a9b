"""`ras train`: its console output. Slow imports wait until the settings are valid."""

import shlex
from collections.abc import Sequence

MULTIRUN_FLAGS = ("-m", "--multirun")


def run_train(overrides: Sequence[str]) -> None:
    from ras.config.compose import compose_train_settings, split_launcher_overrides

    train_overrides, launcher = split_launcher_overrides(
        [override for override in overrides if override not in MULTIRUN_FLAGS]
    )
    if launcher or set(overrides) & set(MULTIRUN_FLAGS):
        _run_sweep(train_overrides, launcher)
        return
    settings = compose_train_settings(train_overrides)

    from ras.reporting.evaluation_report import format_short_table
    from ras.workflows.train import train

    run = train(settings)
    if run.skill:
        print(f"\n{run.skill.format_summary()}")
        if not run.skill.has_skill:
            print("`ras recommend` and `ras.load` refuse this run. `ras check` shows its outcome and inputs.")
    print(f"\nSome of the {len(run.front.points)} policies, on the validation patients:")
    print(format_short_table(run.front.to_frame(), ["budget", "cost", "divergence", "weight"]))
    if plan_budgets := [point.budget for point in run.front.points if point.level is None]:
        print(
            f"\nAt {len(plan_budgets)} of the {len(run.front.points)} budgets, learning did not beat "
            "the best fixed plan on the validation patients, and the run serves that plan."
        )
    print(f"\nSaved. To score it on the test patients: ras evaluate run={shlex.quote(str(run.directory))}")


def _run_sweep(overrides: Sequence[str], launcher: Sequence[str]) -> None:
    from ras.workflows.sweep import run_sweep

    directories = run_sweep(overrides, launcher)
    print("Saved:", *directories, sep="\n  ")
    print(f"To compare them: ras evaluate run={shlex.quote(str(directories[0].parent))} out=DIR")
