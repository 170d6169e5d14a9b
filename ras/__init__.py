"""Risk-averse active sensing. Importing this registers the Gymnasium environments and does not load torch."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import gymnasium

from ras.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

    from ras.config.cohort_definition import CohortDefinition
    from ras.serving.deployed_policy import DeployedPolicy

__all__ = ["InputError", "cohort", "evaluate", "load", "train"]


def load(
    run: str | Path,
    budget: float | None = None,
    max_miss_rate: float | None = None,
    *,
    require_skill: bool = True,
) -> "DeployedPolicy":
    """Return the best policy of a run within a budget. It needs neither the data nor a GPU.

    Args:
        run: The run directory.
        budget: The mean cost per patient; None selects the knee of the front.
        max_miss_rate: Sets `alert_threshold`, so that with 95% confidence at most this share of the patients
            with the event get no alert.
        require_skill: False loads a run that did not beat the risk from time alone.

    Raises:
        InputError: The run is unreadable or has no skill, `budget` is below every policy, or the run has too
            few calibration events for `max_miss_rate`.
    """
    from ras.serving.deployed_policy import DeployedPolicy
    from ras.storage.run_files import open_run

    return DeployedPolicy(open_run(run), budget, max_miss_rate, require_skill)


def cohort(**keys: Any) -> "CohortDefinition":
    """Return a cohort's definition from the keys of its YAML file; raise `InputError` for invalid ones.

    A DataFrame under `table` replaces a `path`; a `simulator` function replaces `records` and `outcome`.
    """
    from ras.config.cohort_definition import CohortDefinition

    return CohortDefinition.of(keys)


def train(cohort: "CohortDefinition", out: str | Path, overrides: Sequence[str] = ()) -> Path:
    """Run `ras train` with the `key=value` settings `overrides`, and return the run directory."""
    from ras.config.compose import compose_train_settings
    from ras.workflows import train

    return train.train(
        compose_train_settings([*overrides, f"out={out}"], cohort.values), cohort.supplied
    ).directory


def evaluate(
    run: str | Path, cohort: "CohortDefinition | None" = None, overrides: Sequence[str] = ()
) -> "pd.DataFrame":
    """Run `ras evaluate`, and return the front. A run stores no patient, so pass its `cohort` again."""
    from ras.config.compose import compose_evaluate_settings
    from ras.workflows import evaluate

    settings = compose_evaluate_settings([*overrides, f"run={run}"])
    return evaluate.evaluate(settings, cohort.supplied if cohort else None)[0].front


for _name in ("Synthetic", "Screening", "PhysioNet2012", "PhysioNet2019", "PBC", "ADNI", "MIMIC3", "Records"):
    gymnasium.register(
        f"ras/{_name}-v0",
        entry_point="ras.gymnasium_envs:SensingEnv",
        vector_entry_point="ras.gymnasium_envs:SensingVectorEnv",
        kwargs={"env": _name.lower()},
    )
