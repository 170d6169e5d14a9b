"""The baseline risk that depends on time alone, which any model attains without patient data."""

import numpy as np
from scipy.ndimage import gaussian_filter1d

from ras.arrays import Array
from ras.data.cohort import Cohort
from ras.data.splits import DevelopmentSplit

BANDWIDTHS = (0.005, 0.02, 0.08, 0.3)  # of the Gaussian kernel, as fractions of the horizon
PRIOR_LABEL_COUNT = 10  # shrinks times with few labels towards the overall class rates


def fit_time_only_risk(split: DevelopmentSplit, class_count: int) -> Array:
    """Return the smoothed class rates of the training patients, shape [time, class].

    The bandwidth maximises the likelihood of the validation labels.
    """
    training_counts, validation_counts = (_count_labels(cohort, class_count) for cohort in split)
    overall_rates = (training_counts.sum(axis=0) + 1) / (training_counts.sum() + class_count)
    smoothed_counts = (
        gaussian_filter1d(training_counts, bandwidth * len(training_counts), axis=0)
        + PRIOR_LABEL_COUNT * overall_rates
        for bandwidth in BANDWIDTHS
    )
    candidates = [counts / counts.sum(axis=1, keepdims=True) for counts in smoothed_counts]
    best_risk: Array = max(candidates, key=lambda risk: (validation_counts * np.log(risk)).sum())
    return best_risk.astype(np.float32)


def _count_labels(cohort: Cohort, class_count: int) -> Array:
    """Return the weighted label counts, shape [time, class]."""
    return np.column_stack(
        [((cohort.labels == label) * cohort.weights).sum(axis=0, dtype=float) for label in range(class_count)]
    )
