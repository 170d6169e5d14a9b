"""The training, validation and test patients of an environment."""

import copy
from dataclasses import replace
from pathlib import Path

import numpy as np

from ras.config.environments import Env, RecordedEnv, SimulatedEnv
from ras.config.paths import expand_user_path
from ras.data import splits
from ras.data.cohort import Cohort
from ras.data.splits import DevelopmentSplit
from ras.envs import screening, synthetic
from ras.envs.simulation import build_simulated_cohort
from ras.errors import InputError
from ras.ingest.cohort_reader import IngestedCohort, read_cohort, read_site
from ras.ingest.sites import resolve_site
from ras.ingest.table_loader import SuppliedSources

SIMULATIONS = {"synthetic": synthetic.simulate_courses, "screening": screening.simulate_courses}


class CohortSplits:
    """The patients of `env`. A recorded cohort is read at once, and `env` is completed from its files."""

    def __init__(self, env: Env, split_seed: int, supplied: SuppliedSources | None = None) -> None:
        self.env, self.ingested = resolve_data_directory(env), None
        self._split_seed, self._supplied = split_seed, supplied or {}
        if isinstance(self.env, RecordedEnv):
            self.ingested = read_cohort(self.env, split_seed, self._supplied)
            self.env = self.ingested.env

    def get_development_split(self) -> DevelopmentSplit:
        """Return the training and validation patients. Raises InputError if they cannot train a model."""
        if self.ingested is None:
            cohort = self._simulate(is_test=False)
            return splits.split_cohort(
                cohort, splits.assign_splits(cohort.ids, self._split_seed, splits.TEST_SHARE)
            )
        split = splits.split_cohort(self.ingested.cohort, self._get_splits(self.ingested))
        if not (split.training.records.column >= self.env.free_column_count).any():
            raise InputError(
                "no training patient has a result within follow-up; `ras check` shows the excluded rows"
            )
        for name, cohort in split._asdict().items():
            class_count = np.count_nonzero(np.bincount(cohort.labels[cohort.labelled]))
            if class_count < (min_count := 2 if cohort is split.training else 1):
                raise InputError(
                    f"`outcome` has too few classes among the {len(cohort):,} {name} patients: "
                    f"{class_count}, but at least {min_count} are required; `ras check` shows its rates"
                )
        return split

    def get_test_cohort(self) -> Cohort:
        """Return the test patients. Raises InputError if there are none."""
        if self.ingested is None:
            return self._simulate(is_test=True)
        if site := self.ingested.env.test_site:
            cohort = read_site(resolve_site(self.ingested.env, site), self._supplied).cohort
            splits.require_disjoint(cohort, self.ingested.cohort)
            return cohort
        if not len(test_indices := np.flatnonzero(self._get_splits(self.ingested) == splits.TEST)):
            remedy = (
                "choose a fold, as in env.fold=0 or run=RUN/fold-0"
                if self.ingested.env.folds
                else "use env.folds=5"
            )
            raise InputError(f"no patient is held out for testing; {remedy}")
        return self.ingested.cohort.take(test_indices)

    def get_folds(self) -> list["CohortSplits"]:
        """Return the folds of a cross-validation, which share the ingested cohort; else only `self`."""
        env = self.env
        if not isinstance(env, RecordedEnv) or not env.folds or env.fold is not None:
            return [self]
        folds = [copy.copy(self) for _ in range(env.folds)]
        for index, fold in enumerate(folds):
            fold.env = replace(env, fold=index)
        return folds

    def _get_splits(self, ingested: IngestedCohort) -> np.ndarray:
        env = self.env
        if isinstance(env, RecordedEnv) and env.folds and env.fold is not None:
            return splits.assign_fold_splits(ingested.cohort.persons, self._split_seed, env.folds, env.fold)
        return ingested.split

    def _simulate(self, is_test: bool) -> Cohort:
        """Draw a cohort. Separate random streams keep any seed's test patients out of all training sets."""
        env = self.env
        assert isinstance(env, SimulatedEnv)
        if (simulate := (SIMULATIONS | dict(self._supplied)).get(env.source)) is None:
            raise InputError("this task has a custom simulator: pass it again from Python, as `cohort=`")
        rng = np.random.default_rng(np.random.SeedSequence(env.seed, spawn_key=(int(is_test),)))
        return build_simulated_cohort(simulate(env.test_patients if is_test else env.patients, rng), env, rng)


def resolve_data_directory(env: Env, data: str | Path | None = None) -> Env:
    """Return `env` with an absolute data directory: `data`, if that is given."""
    if isinstance(env, RecordedEnv):
        return replace(env, data=str(expand_user_path(data or env.data).absolute()))
    if data:
        raise InputError(f"env={env.name} is simulated and reads no data")
    return env
