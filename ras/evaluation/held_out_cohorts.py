"""Test patients for saved runs. A run stores no ids, so its fingerprint identifies its training data."""

from contextlib import suppress
from pathlib import Path

from ras.config.environments import Env, RecordedEnv
from ras.data import splits
from ras.data.cohort import Cohort, concatenate_cohorts
from ras.envs.cohort_splits import CohortSplits
from ras.errors import InputError
from ras.ingest.cohort_reader import read_site
from ras.ingest.sites import resolve_site
from ras.ingest.table_loader import SuppliedSources, resolve_table_path
from ras.storage.run import Run
from ras.storage.run_directory import get_fold_directory
from ras.storage.run_files import open_run


def load_held_out_cohorts(
    env: Env, runs: list[Run], supplied: SuppliedSources
) -> tuple[list[Cohort], list[list[Run]], CohortSplits]:
    """Return the first run's test cohort per fold, per run the run of each fold, and the first's splits.

    Raises:
        InputError: The data differ from a run's training data, or a test patient trained a run.
    """
    seeds = dict.fromkeys(run.settings.split_seed for run in runs)
    seed_splits = {seed: CohortSplits(env, seed, supplied) for seed in seeds}
    folds = {seed: cohort_splits.get_folds() for seed, cohort_splits in seed_splits.items()}
    cohorts = [fold.get_test_cohort() for fold in folds[runs[0].settings.split_seed]]
    fold_indices = range(len(cohorts)) if len(cohorts) > 1 else ()
    runs_by_fold = [
        [open_run(get_fold_directory(run.directory, index)) for index in fold_indices] or [run]
        for run in runs
    ]
    for fold_runs in runs_by_fold if isinstance(env, RecordedEnv) else ():
        for run, fold, cohort in zip(
            fold_runs, folds[fold_runs[0].settings.split_seed], cohorts, strict=True
        ):
            split = fold.get_development_split()
            if split.compute_fingerprint() != run.data.fingerprint:
                raise InputError(
                    f"the training data are not those that {run.directory} was trained on; "
                    "to score other patients, use site="
                )
            splits.require_disjoint(cohort, concatenate_cohorts(split))
    return cohorts, runs_by_fold, seed_splits[runs[0].settings.split_seed]


def load_site_cohort(env: Env, site: str, runs: list[Run], supplied: SuppliedSources) -> Cohort:
    """Return the patients of `site`, without the training data. Raises InputError if they trained a run."""
    if not isinstance(env, RecordedEnv):
        raise InputError(f"site= is for recorded cohorts, and {env.name} is simulated")
    site_env = resolve_site(env, site)
    for run in runs:
        run_env = run.settings.env
        assert isinstance(run_env, RecordedEnv)
        if _resolve_paths(site_env) == _resolve_paths(run_env):
            raise InputError(f"site={site} holds the same patients that {run.directory} was trained on")
    ingested = read_site(site_env, supplied)
    ingested.report.print_exclusions()
    for run in runs:
        if run.data.fingerprint in _compute_possible_fingerprints(ingested.cohort, run.settings.split_seed):
            raise InputError(f"site={site} holds the same patients that {run.directory} was trained on")
    return ingested.cohort


def _resolve_paths(env: RecordedEnv) -> set[Path]:
    return {resolve_table_path(env, layout).resolve() for layout in env.records}


def _compute_possible_fingerprints(cohort: Cohort, split_seed: int) -> list[str]:
    """Return the fingerprints that a run trained on `cohort` could have."""
    fingerprints = []
    for share in (0, splits.TEST_SHARE):
        with suppress(InputError):
            split = splits.assign_splits(cohort.persons, split_seed, share)
            fingerprints.append(splits.split_cohort(cohort, split).compute_fingerprint())
    return fingerprints
