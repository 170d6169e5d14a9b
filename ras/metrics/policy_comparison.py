"""Paired differences between two policies on the same patients."""

from collections.abc import Iterator

import numpy as np

from ras.arrays import Array
from ras.metrics.event_metrics import ALERT_METRICS
from ras.metrics.intervals import CRITICAL_VALUE, compute_standard_error
from ras.metrics.metric_names import CROSSING_METRICS, split_metric_name
from ras.metrics.policy_metrics import Scores, average_scores

# The values of the `baseline` column in comparisons.csv.
NO_TESTS, FIXED_SCHEDULE, RECORDED_CARE = "testing nothing", "best fixed schedule", "recorded care"
COMPARED_METRICS = (
    "cost",
    "auroc",
    "auprc",
    "divergence",
    "divergence_cvar",
    *ALERT_METRICS,
    *CROSSING_METRICS,
)


def compare_policies(scores: Scores, baseline: Scores, person_indices: Array) -> Iterator[dict[str, object]]:
    """Yield a row per metric with the baseline's `value`, and the policy's `difference` from it.

    `low` and `high` are the confidence limits of the difference. If either metric is undefined, all three
    hold the reason.

    Args:
        scores: The policy's scores.
        baseline: The baseline's scores, on the same patients.
        person_indices: Shape [patient].
    """
    for name, baseline_score in baseline.items():
        if split_metric_name(name)[0] not in COMPARED_METRICS:
            continue
        row = {"measure": name, "value": average_scores({name: baseline_score})[name]}
        if reasons := [score for score in (scores[name], baseline_score) if isinstance(score, str)]:
            yield {**row, **dict.fromkeys(("difference", "low", "high"), reasons[0])}
            continue
        differences = np.asarray(scores[name], dtype=float) - np.asarray(baseline_score)
        difference = differences.mean()
        margin = CRITICAL_VALUE * compute_standard_error(differences, person_indices)
        limits = np.array([difference - margin, difference + margin])
        if f"{name}_low" in baseline:  # the two separate intervals are within range, and bound the paired one
            policy_limits, baseline_limits = (
                np.array([side[f"{name}_low"], side[f"{name}_high"]]) for side in (scores, baseline)
            )
            limits = limits.clip(*(policy_limits - baseline_limits[::-1]))
        yield {**row, "difference": difference, "low": limits[0], "high": limits[1]}
