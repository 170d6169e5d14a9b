"""Confidence intervals and hypothesis tests, over seeds and paired over patients."""

import warnings
from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy

from ras.arrays import Array

CONFIDENCE_LEVEL = 0.95
SIGNIFICANCE_LEVEL = 1 - CONFIDENCE_LEVEL
RESAMPLE_COUNT = 4000
MAX_BATCH_ELEMENTS = 4_000_000  # bounds the memory of the [resample, patient] count matrix


class BootstrapEstimates(NamedTuple):
    """Means with percentile intervals. Each field has shape [column]."""

    mean: Array
    low: Array
    high: Array
    p_value: Array  # two-sided, for the null hypothesis of a zero mean


def compute_margin_of_error(values: Array) -> float | None:
    """Return the half-width of the t interval of the mean, or None for fewer than 2 values."""
    if len(values) < 2:
        return None
    return float(_compute_t_critical_value(len(values)) * scipy.stats.sem(values))


def summarise_estimates(table: pd.DataFrame, by: list[str], metrics: list[str]) -> pd.DataFrame:
    """Return each group's mean of each metric, and its margin of error in the column `METRIC_interval`."""
    groups, columns = table.groupby(by, sort=False), dict[str, pd.Series]()
    for metric in metrics:
        values = groups[metric]
        columns[metric] = values.mean()
        columns[f"{metric}_interval"] = values.sem() * _compute_t_critical_value(values.count())
    return pd.DataFrame(columns).reset_index()


def _compute_t_critical_value(sample_size: int | pd.Series) -> Array:
    return np.asarray(scipy.stats.t.ppf((1 + CONFIDENCE_LEVEL) / 2, sample_size - 1))


def compute_welch_p_value(first_sample: Array, second_sample: Array) -> float | None:
    """Return the two-sided p-value of Welch's t-test, or None if a sample has fewer than 2 values."""
    if min(len(first_sample), len(second_sample)) < 2:
        return None
    if np.ptp(first_sample) == np.ptp(second_sample) == 0:
        return float(first_sample[0] == second_sample[0])
    # SciPy warns about a constant sample, such as the cost of a fixed plan.
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        return float(scipy.stats.ttest_ind(first_sample, second_sample, equal_var=False).pvalue)


def adjust_holm(p_values: Array) -> Array:
    """Return Holm's step-down adjusted p-values, which control the family-wise error rate."""
    order = np.argsort(p_values)
    adjusted = np.empty(len(p_values))
    adjusted[order] = np.maximum.accumulate(p_values[order] * np.arange(len(p_values), 0, -1))
    return adjusted.clip(max=1)


def resample_means(values: Array) -> Array:
    """Return bootstrap means, shape [resample, column], of `values`, shape [patient, column].

    All columns share each resample, so differences between columns are paired.
    """
    patient_count, rng = len(values), np.random.default_rng(0)
    batch_count = 1 + RESAMPLE_COUNT * patient_count // MAX_BATCH_ELEMENTS
    means = []
    for batch in np.array_split(np.arange(RESAMPLE_COUNT), batch_count):
        draws = (rng.integers(patient_count, size=patient_count) for _ in batch)
        counts = [np.bincount(indices, minlength=patient_count) for indices in draws]
        means.append(np.array(counts, dtype=float).reshape(-1, patient_count) @ values / patient_count)
    return np.concatenate(means)


def compute_percentile_interval(replicates: Array) -> Array:
    """Return the lower and upper limits, shape [2, column], from `replicates`, shape [resample, column]."""
    return np.quantile(replicates, [SIGNIFICANCE_LEVEL / 2, 1 - SIGNIFICANCE_LEVEL / 2], axis=0)


def bootstrap_means(values: Array) -> BootstrapEstimates:
    """Estimate the column means of `values`, shape [patient, column], with a bootstrap over patients."""
    replicates = resample_means(values)
    low, high = compute_percentile_interval(replicates)
    # A normal approximation: an empirical p-value is at least 1 / RESAMPLE_COUNT, too coarse for Holm.
    mean, standard_error = values.mean(axis=0), replicates.std(axis=0).clip(min=1e-100)
    return BootstrapEstimates(mean, low, high, 2 * scipy.stats.norm.sf(np.abs(mean) / standard_error))
