"""Metrics of a risk against observed events: discrimination, calibration, and alerts at a threshold."""

import numpy as np

from ras.arrays import Array
from ras.data.cohort import Cohort
from ras.metrics.contributions import (
    cluster_contributions,
    compute_auc_contributions,
    compute_ratio_contributions,
)
from ras.metrics.event_outcomes import EventOutcomes
from ras.metrics.intervals import Estimate, compute_interval
from ras.metrics.policy_metrics import Scores

Estimates = dict[str, Estimate | str]  # a string gives the reason why a metric is undefined
LABEL_METRICS = ("auroc", "auprc", "brier", "expected_over_observed")
ALERT_METRICS = ("sensitivity", "ppv", "false_alerts_per_100", "lead_time", "net_benefit")
ODDS_RATIOS = (1, 2, 4)  # of the default thresholds, relative to the event rate
MAX_BASE_RATE = 0.3  # keeps the default thresholds of a common event distinct and reachable
ROUND_MANTISSAS = (1, 1.5, 2, 2.5, 3, 4, 5, 6, 7, 8)
ROUND_THRESHOLDS: Array = np.array(
    [float(f"{mantissa}e{exponent}") for exponent in range(-5, 0) for mantissa in ROUND_MANTISSAS]
)


def choose_default_thresholds(time_only_risk: Array) -> tuple[float, ...]:
    """Return round thresholds near 1, 2 and 4 times the odds of the event among the training patients.

    Args:
        time_only_risk: The class rates, shape [time, class]. Only the first quarter of the horizon is
            used, since later rates describe the few patients who remain in follow-up.
    """
    event_rate = min(float(time_only_risk[: len(time_only_risk) // 4 + 1, -1].mean()), MAX_BASE_RATE)
    # Annotated steps, because mypy takes a minute on nested NumPy overloads.
    odds: Array = np.array(ODDS_RATIOS) * event_rate / (1 - event_rate)
    risks: Array = odds / (1 + odds)
    ratios: Array = ROUND_THRESHOLDS / risks[:, None]
    distances: Array = abs(np.log(ratios))
    return tuple(np.unique(ROUND_THRESHOLDS[distances.argmin(axis=1)]).tolist())


def estimate_label_metrics(cohort: Cohort, risk: Array) -> Estimates:
    """Estimate `LABEL_METRICS` for the event over all labelled times, with the cohort's censoring weights.

    `risk` has shape [patient, time, class], at `cohort.times`.
    """
    is_labelled, weights = cohort.labelled, cohort.weights
    is_event, event_risk = cohort.labels == risk.shape[2] - 1, risk[..., -1]
    is_case = is_event[is_labelled]
    if is_case.all() or not is_case.any():
        reason = f"undefined: {'every' if is_case.any() else 'no'} label of the test patients is the event"
        return dict.fromkeys(LABEL_METRICS, reason)
    patient_indices = np.repeat(np.arange(len(cohort)), is_labelled.sum(axis=1))
    auroc, auprc = (
        cluster_contributions(row_contributions, patient_indices, len(cohort))
        for row_contributions in compute_auc_contributions(
            is_case, event_risk[is_labelled], weights[is_labelled]
        )
    )
    errors: Array = event_risk - is_event
    terms: list[Array] = [is_labelled, is_event, event_risk, errors * errors]
    total, observed, expected, squared_error = (_sum_weighted(values, weights) for values in terms)
    return {
        "auroc": Estimate(auroc, observed),
        "auprc": Estimate(auprc, observed),
        "brier": Estimate(compute_ratio_contributions(squared_error, total), total),
        "expected_over_observed": Estimate(
            compute_ratio_contributions(expected, observed), observed, maximum=np.inf
        ),
    }


def estimate_alert_metrics(
    outcomes: EventOutcomes, times: Array, event_risk: Array, threshold: float | Array
) -> Estimates:
    """Estimate `ALERT_METRICS`. A patient is alerted if the risk reaches `threshold` before the event.

    Args:
        outcomes: The patients' events and censoring weights.
        times: The steps of the clock, shape [time].
        event_risk: Shape [patient, time].
        threshold: One probability below 1, or one per patient.
    """
    thresholds: Array = np.broadcast_to(threshold, len(event_risk))
    is_above: Array = (event_risk >= thresholds[:, None]) & outcomes.can_alert
    weights = outcomes.weight
    is_alerted: Array = is_above.any(axis=1)
    events: Array = weights * outcomes.has_event
    alerts: Array = weights * is_alerted
    true_alerts: Array = alerts * outcomes.has_event
    false_alerts: Array = alerts * ~outcomes.has_event
    alert_times: Array = times[is_above.argmax(axis=1)]
    lead_times: Array = np.nan_to_num(outcomes.event_time - alert_times)
    odds: Array = thresholds / (1 - thresholds)
    no_outcome = "no test patient has a known outcome"
    return {
        "sensitivity": _estimate_ratio(true_alerts, events, "no test patient has the event"),
        "ppv": _estimate_ratio(true_alerts, alerts, "no patient is alerted"),
        "false_alerts_per_100": _estimate_ratio(100 * false_alerts, weights, no_outcome, maximum=100),
        "lead_time": _estimate_ratio(
            true_alerts * lead_times, true_alerts, "no event is detected", maximum=outcomes.end_time
        ),
        "net_benefit": _estimate_ratio(
            true_alerts - odds * false_alerts, weights, no_outcome, minimum=-float(odds.max())
        ),
    }


def convert_to_scores(estimates: Estimates, person_indices: Array) -> Scores:
    """Return each estimate's contributions, followed by all limits as `METRIC_low` and `METRIC_high`."""
    scores, limits = Scores(), Scores()
    for name, estimate in estimates.items():
        if isinstance(estimate, str):
            scores[name] = limits[f"{name}_low"] = limits[f"{name}_high"] = estimate
        else:
            scores[name] = estimate.contributions
            limits[f"{name}_low"], limits[f"{name}_high"] = compute_interval(estimate, person_indices)
    return scores | limits


def _sum_weighted(values: Array, weights: Array) -> Array:
    """Reduce [patient, time] to [patient], in float64."""
    products: Array = weights * values
    return np.asarray(products.sum(axis=1, dtype=float))


def _estimate_ratio(
    numerators: Array, denominators: Array, reason: str, minimum: float = 0.0, maximum: float = 1.0
) -> Estimate | str:
    if not denominators.any():
        return f"undefined: {reason}"
    return Estimate(compute_ratio_contributions(numerators, denominators), denominators, minimum, maximum)
