"""Alert thresholds whose miss rate is bounded with 95% confidence, by an exact binomial bound."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple, Self

import numpy as np
from scipy.special import bdtr

from ras.arrays import Array
from ras.errors import InputError

FAILURE_PROBABILITY = 0.05
# The bounds for which a run stores thresholds. Changing them changes the run format.
MISS_RATES = np.append([0.001, 0.002], np.arange(1, 101) / 200)
THRESHOLD_DIGITS = 3
GUARANTEE_ASSUMPTIONS = (
    "The bound holds with 95% confidence if new patients come from the same population as the calibration "
    "patients, are followed as long, and get their tests as planned, with results like those in training. It "
    "applies to one budget chosen in advance, and to all patients with the event, not to each subgroup."
)


class AlertThreshold(NamedTuple):
    threshold: float
    false_alert_rate: float  # among the calibration patients without the event
    event_count: int  # of the calibration patients


@dataclass(frozen=True, eq=False)
class AlertCalibration:
    """Rounded thresholds per policy and entry of `MISS_RATES`. It holds no patient's risk.

    Attributes:
        event_count: The number of calibration patients with the event.
        thresholds: Shape [policy, miss rate]; 0 where `event_count` is too small for the bound.
        false_alert_rates: Shape [policy, miss rate].
    """

    event_count: int = 0
    thresholds: Array = field(default_factory=lambda: np.empty((0, len(MISS_RATES))))
    false_alert_rates: Array = field(default_factory=lambda: np.empty((0, len(MISS_RATES))))

    @classmethod
    def fit(cls, case_risks: Array, control_risks: Array, control_weights: Array) -> Self:
        """Calibrate on each patient's highest risk before the event.

        Args:
            case_risks: Of independent patients with the event, shape [policy, case].
            control_risks: Of the patients without it, shape [policy, control].
            control_weights: Shape [control].
        """
        event_count = case_risks.shape[1]
        # A threshold at the risk of rank k (from 0) misses more than the share p of the population exactly if
        # at most k calibration risks lie below the p quantile. That count is binomial.
        probabilities = bdtr(np.arange(event_count)[:, None], event_count, MISS_RATES)
        rank_counts = (probabilities <= FAILURE_PROBABILITY).sum(axis=0)
        candidates = np.pad(np.sort(case_risks, axis=1).astype(float), ((0, 0), (1, 0)))
        thresholds = _round_down(candidates[:, rank_counts])
        alerted_weights = [
            (risks >= policy_thresholds[:, None]) @ control_weights
            for risks, policy_thresholds in zip(control_risks, thresholds, strict=True)
        ]
        return cls(
            event_count, thresholds, (np.array(alerted_weights) / (control_weights.sum() or 1)).round(3)
        )

    def get_threshold(self, policy_index: int, max_miss_rate: float) -> AlertThreshold:
        """Return the threshold for the largest entry of `MISS_RATES` that is at most `max_miss_rate`.

        Raises:
            InputError: `max_miss_rate` is out of range, or there are too few events for it.
        """
        if not MISS_RATES[0] <= max_miss_rate < 1:
            raise InputError(
                f"max_miss_rate={max_miss_rate:g} must be a fraction, at least {MISS_RATES[0]:g} and below 1"
            )
        rate_index = int(np.searchsorted(MISS_RATES, max_miss_rate + 1e-12)) - 1
        if self.event_count < (required_count := count_required_events(MISS_RATES[rate_index])):
            raise InputError(
                f"max_miss_rate={max_miss_rate:g} needs at least {required_count} calibration patients with "
                f"the event, and this run has {self.event_count}"
            )
        cell = policy_index, rate_index
        return AlertThreshold(
            float(self.thresholds[cell]), float(self.false_alert_rates[cell]), self.event_count
        )


def count_required_events(max_miss_rate: float) -> int:
    """Return the fewest events that prove `max_miss_rate` when none of them is missed."""
    return math.ceil(math.log(FAILURE_PROBABILITY) / math.log1p(-max_miss_rate))


def _round_down(risks: Array) -> Array:
    """Hide the exact risks, and leave a margin for round-off between training and serving."""
    risks = risks * (1 - 1e-4)
    scale = 10 ** (THRESHOLD_DIGITS - 1 - np.floor(np.log10(risks.clip(min=1e-30))))
    rounded: Array = np.floor(risks * scale) / scale
    return rounded
