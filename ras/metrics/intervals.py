"""Confidence intervals that stay within a metric's range, with the person as the sampling unit."""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from ras.arrays import Array
from ras.metrics.contributions import cluster_contributions
from ras.metrics.statistics import SIGNIFICANCE_LEVEL

CRITICAL_VALUE = float(ndtri(1 - SIGNIFICANCE_LEVEL / 2))


class Estimate(NamedTuple):
    """A metric with the information that its interval requires.

    Attributes:
        contributions: Shape [patient]; their mean is the metric.
        sample_weights: Each patient's weight in the metric's denominator, shape [patient].
        minimum: The least possible value.
        maximum: The greatest possible value. If it is infinite, `minimum` must be 0.
    """

    contributions: Array
    sample_weights: Array
    minimum: float = 0.0
    maximum: float = 1.0


def compute_standard_error(contributions: Array, person_indices: Array) -> float:
    """Return the standard deviation of the mean of `contributions` under a bootstrap over persons.

    Both arguments have shape [patient]. For a mean this has a closed form, so nothing is drawn.
    """
    person_contributions = cluster_contributions(contributions, person_indices)
    return float(person_contributions.std() / np.sqrt(len(person_contributions)))


def compute_interval(estimate: Estimate, person_indices: Array) -> tuple[float, float]:
    """Return the lower and upper confidence limits; `person_indices` has shape [patient].

    A bounded metric gets Wilson's interval at the effective sample size that its standard error implies
    (Kish's design effect). An unbounded one gets a normal interval on the log scale.
    """
    mean = float(estimate.contributions.mean(dtype=float))
    standard_error = compute_standard_error(estimate.contributions, person_indices)
    if np.isinf(estimate.maximum):
        factor = float(np.exp(CRITICAL_VALUE * standard_error / mean)) if mean > 0 else 1.0
        return mean / factor, mean * factor
    width = estimate.maximum - estimate.minimum
    proportion = float(np.clip((mean - estimate.minimum) / width, 0, 1))
    if standard_error > 1e-9 * width and 0 < proportion < 1:
        sample_size = proportion * (1 - proportion) / (standard_error / width) ** 2
    else:  # a constant sample, such as 5 of 5 events detected, has no variance but is still uncertain
        person_weights = np.bincount(person_indices, estimate.sample_weights)
        sample_size = person_weights.sum() ** 2 / (person_weights**2).sum()
    shrinkage = CRITICAL_VALUE**2 / sample_size
    margin = np.sqrt(shrinkage * proportion * (1 - proportion) + shrinkage**2 / 4)
    limits = (proportion + shrinkage / 2 + np.array([-margin, margin])) / (1 + shrinkage)
    low, high = estimate.minimum + width * limits.round(12).clip(0, 1)
    return float(low), float(high)
