"""The training, validation and test split, which depends on a person's id and the split seed alone."""

import hashlib
from typing import NamedTuple

import numpy as np

from ras.arrays import Array
from ras.data.cohort import Cohort
from ras.errors import InputError

TRAINING, VALIDATION, TEST = range(3)
TEST_SHARE = 0.2
VALIDATION_SHARE = 0.2  # of the patients who are not held out for testing


class DevelopmentSplit(NamedTuple):
    training: Cohort
    validation: Cohort

    def compute_fingerprint(self) -> str:
        return compute_fingerprint(*self)


def compute_fingerprint(*cohorts: Cohort) -> str:
    """Return a SHA-256 digest of the cohorts' records, follow-up and labels."""
    digest = hashlib.sha256()
    for cohort in cohorts:
        for array in (*vars(cohort.records).values(), cohort.follow_up, cohort.labels):
            digest.update(array.astype("<f4", order="C").data)
    return digest.hexdigest()


def require_disjoint(test: Cohort, development: Cohort) -> None:
    """Raise InputError if the cohorts share a patient or a person."""
    for test_ids, development_ids in ((test.ids, development.ids), (test.persons, development.persons)):
        if len(shared := np.intersect1d(test_ids, development_ids)):
            raise InputError(f"{len(shared)} test patients are also training patients, such as {shared[0]}")


def hash_ids(ids: Array, split_seed: int) -> Array:
    """Return a number in [0, 1) per id, the same on every machine."""
    digests = (
        hashlib.blake2b(f"{split_seed}:{name}".encode(), digest_size=8).digest()
        for name in np.asarray(ids).tolist()
    )
    return np.asarray(np.frombuffer(b"".join(digests), ">u8") / 2.0**64)


def assign_splits(ids: Array, split_seed: int, test_share: float) -> Array:
    """Return TRAINING, VALIDATION or TEST for each of `ids`; pass `Cohort.persons` to keep stays together."""
    quantile = hash_ids(ids, split_seed) / (1 - test_share)
    return np.select([quantile < VALIDATION_SHARE, quantile < 1], [VALIDATION, TRAINING], TEST)


def assign_fold_splits(ids: Array, split_seed: int, folds: int, fold: int) -> Array:
    """Return the splits of one `fold`. Each id is TEST in exactly one of the `folds`."""
    test_fold, quantile = np.divmod(hash_ids(ids, split_seed) * folds, 1)
    return np.select([test_fold == fold, quantile < VALIDATION_SHARE], [TEST, VALIDATION], TRAINING)


def split_cohort(cohort: Cohort, split: Array) -> DevelopmentSplit:
    """Return the training and validation patients. Raises InputError if either has fewer than 2."""
    training, validation = np.flatnonzero(split == TRAINING), np.flatnonzero(split == VALIDATION)
    if min(len(training), len(validation)) < 2:
        raise InputError(f"{len(cohort)} patients are too few to split into training and validation")
    return DevelopmentSplit(cohort.take(training), cohort.take(validation))
