"""The patients and runs that an evaluation uses."""

from functools import reduce
from typing import NamedTuple

from ras.config.environments import Env
from ras.data.cohort import Cohort
from ras.data.splits import DevelopmentSplit
from ras.envs.cohort_splits import CohortSplits
from ras.errors import InputError
from ras.evaluation.held_out_cohorts import load_held_out_cohorts, load_site_cohort
from ras.ingest.table_loader import SuppliedSources
from ras.serving.input_checks import screen_site_cohort
from ras.storage.run import Run


class EvaluationInputs(NamedTuple):
    """The last two fields are None if another site is evaluated without the training data."""

    test_cohorts: list[Cohort]  # per fold
    fold_runs: list[list[Run]]  # per run and fold, the run that was trained without that fold
    development_splits: list[DevelopmentSplit] | None  # per fold, of the first run
    exclusions: list[str] | None  # the rows and patients that reading the training data omitted


def load_evaluation_inputs(
    env: Env, runs: list[Run], site: str | None, supplied: SuppliedSources
) -> EvaluationInputs:
    """Load the first run's test patients, or all patients of `site`.

    Raises:
        InputError: If the test patients cannot be read or overlap the training patients. With `site`, also
            if a variable seems to be in another unit; without it, if the training data have changed.
    """
    if not site:
        test_cohorts, fold_runs, splits = load_held_out_cohorts(env, runs, supplied)
        development_splits = [fold.get_development_split() for fold in splits.get_folds()]
        return EvaluationInputs(test_cohorts, fold_runs, development_splits, _list_exclusions(splits))
    site_cohort = reduce(screen_site_cohort, runs, load_site_cohort(env, site, runs, supplied))
    inputs = EvaluationInputs([site_cohort], [[run] for run in runs], None, None)
    try:
        splits = CohortSplits(env, runs[0].settings.split_seed, supplied)
        split = splits.get_development_split()
    except InputError:  # the training data are optional here; the report states what is missing without them
        return inputs
    if split.compute_fingerprint() != runs[0].data.fingerprint:
        return inputs
    return inputs._replace(development_splits=[split], exclusions=_list_exclusions(splits))


def _list_exclusions(splits: CohortSplits) -> list[str]:
    return [] if splits.ingested is None else splits.ingested.report.format_exclusions()
