"""Cost, discrimination, detection delay and deficiency of one policy.

An undefined metric is a string that starts with "undefined:" and gives the reason.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from ras.arrays import Array
from ras.config.rules import Rules
from ras.data.cohort import Cohort
from ras.data.records import add_tolerance
from ras.metrics.auroc_correction import FinalReferenceRisks, estimate_auroc_correction
from ras.metrics.contributions import (
    TAIL_FRACTION,
    compute_auc_contributions,
    compute_cvar_contributions,
    compute_mean_contributions,
)
from ras.metrics.roc import RocCurve

MetricValue = float | str
Score = MetricValue | Array  # an array holds per-patient contributions, whose mean is the metric
Scores = dict[str, Score]
CORRECTION_COLUMN = "auroc_mean_correction"
MISSED_DETECTION_HORIZONS = 1.5  # the detection time imputed for a missed crossing, in horizons


@dataclass(frozen=True)
class EpisodeResults:
    """One policy's episodes, one per test patient."""

    risk: Array  # [patient, time, class]
    orders: Array  # [patient, tick, test]
    # The remaining fields have shape [patient].
    divergence: Array
    cost: Array
    test_visit_count: Array  # visits with at least one test
    ordered_value_count: Array
    answered_value_count: Array

    def compute_deficiency(self, divergence_price: float) -> Array:
        """Return Q, shape [patient], where `divergence_price` is lambda * horizon."""
        deficiency: Array = self.cost.astype(float) + divergence_price * self.divergence
        return deficiency


def average_scores(scores: Scores) -> dict[str, MetricValue]:
    """Reduce each array of contributions to its metric."""
    return {name: score if isinstance(score, str) else _average(score) for name, score in scores.items()}


def compute_cost_metrics(episodes: EpisodeResults) -> Scores:
    """Return the mean, standard deviation and outer deciles of the cost, and `draws` and `unanswered`."""
    cost, ordered_count = episodes.cost, episodes.ordered_value_count.sum()
    return {
        "cost": cost,
        "cost_sd": cost.std(ddof=1, dtype=float) if len(cost) > 1 else "undefined: one patient",
        "cost_q10": float(np.quantile(cost, 0.1, method="inverted_cdf")),
        "cost_q90": float(np.quantile(cost, 0.9, method="inverted_cdf")),
        "draws": episodes.test_visit_count.mean(dtype=float),
        "unanswered": 1 - episodes.answered_value_count.sum() / ordered_count if ordered_count else 0.0,
    }


def compute_macro_aucs(labels: Array, risk: Array, weights: Array | None = None) -> Scores:
    """Return `roc` and `prc`: the one-vs-rest AUROC and AUPRC, macro-averaged over the classes.

    Args:
        labels: Class indices, shape [row].
        risk: Class probabilities, shape [row, class].
        weights: Shape [row]; None weights all rows equally.
    """
    if reason := _describe_missing_classes(labels, risk):
        return {"roc": reason, "prc": reason}
    if risk.shape[1] == 2:
        curves = [event_curve := _build_event_curve(labels, risk, weights), event_curve.swap_classes()]
    else:
        curves = [
            RocCurve.from_scores(labels == label, risk[:, label], weights) for label in range(risk.shape[1])
        ]
    return {
        "roc": _average([curve.compute_auroc() for curve in curves]),
        "prc": _average([curve.compute_auprc() for curve in curves]),
    }


def compute_checkpoint_metrics(
    cohort: Cohort, rules: Rules, times: Array, risk: Array, references: FinalReferenceRisks | None = None
) -> Scores:
    """Return the event's AUROC at each checkpoint (`auroc_12h`), among the patients still in follow-up.

    Also returns `auroc_mean`, `log_loss_mean`, and the AUPRC at the last checkpoint.

    Args:
        cohort: The test patients.
        rules: Their `checkpoints` may be empty, and the result then is.
        times: Shape [time]; includes the checkpoints.
        risk: Class probabilities, shape [patient, time, class].
        references: Given if results were drawn. Each AUROC then includes the correction for the draws,
            whose mean is returned as `auroc_mean_correction`.
    """
    if not rules.checkpoints:
        return {}
    event_class, aurocs, log_losses = risk.shape[2] - 1, Scores(), list[Score]()
    corrections = list[Score]()
    for time in sorted(rules.checkpoints):
        suffix = f"{time:g}{rules.time_unit[0]}"
        label_index = np.searchsorted(cohort.times, add_tolerance(time), "right") - 1
        all_weights = cohort.weights[:, label_index] * cohort.is_followed(np.array([time]))[:, 0]
        all_labels, all_risks = cohort.labels[:, label_index], risk[:, np.searchsorted(times, time)]
        labels, risks, weights = (values[all_weights > 0] for values in (all_labels, all_risks, all_weights))
        reason = _describe_missing_classes(labels, risks)
        auroc = (
            reason or compute_auc_contributions(all_labels == event_class, all_risks[:, -1], all_weights)[0]
        )
        correction = 0.0
        if references is not None and not isinstance(auroc, str):
            followed_references = FinalReferenceRisks(*(field[all_weights > 0] for field in references))
            correction = estimate_auroc_correction(risks[:, -1], followed_references)
            correction = float(np.clip(correction, -auroc.mean(), 1 - auroc.mean()))
            auroc = auroc + correction
        aurocs[f"auroc_{suffix}"] = auroc
        corrections.append(reason or correction)
        log_losses.append(reason or _compute_event_log_loss(labels, risks, weights))
    return {
        "auroc_mean": _average_checkpoints(list(aurocs.values())),
        **aurocs,
        **({} if references is None else {CORRECTION_COLUMN: _average_checkpoints(corrections)}),
        f"auprc_{suffix}": reason or _build_event_curve(labels, risks, weights).compute_auprc(),
        "log_loss_mean": _average_checkpoints(log_losses),
    }


def compute_crossing_metrics(
    times: Array, is_followed: Array, target_risk: Array, risk: Array, threshold: float
) -> Scores:
    """Compare the times at which `risk` and `target_risk` first reach `threshold` within follow-up.

    Args:
        times: Shape [time]; the last is the horizon.
        is_followed: Shape [patient, time].
        target_risk: The event's true or reference risk, shape [patient, time].
        risk: The event's predicted risk, shape [patient, time].
        threshold: A probability, and the suffix of the returned names.

    Returns:
        `delay_T`, `missed_T` and `false_alarms_T`.
    """
    imputed_time = MISSED_DETECTION_HORIZONS * times[-1]
    target_time, detection_time = (
        np.where(is_above.any(axis=1), times[is_above.argmax(axis=1)], imputed_time)
        for is_above in ((curves >= threshold) & is_followed for curves in (target_risk, risk))
    )
    is_positive, is_detected = target_time < imputed_time, detection_time < imputed_time
    delay: Score = f"undefined: no patient reaches {threshold:g}"
    miss_rate = delay
    if is_positive.any():
        delay = compute_mean_contributions(np.abs(detection_time - target_time), is_positive)
        miss_rate = compute_mean_contributions(~is_detected, is_positive)
    return {
        f"delay_{threshold:g}": delay,
        f"missed_{threshold:g}": miss_rate,
        f"false_alarms_{threshold:g}": f"undefined: every patient reaches {threshold:g}"
        if is_positive.all()
        else compute_mean_contributions(is_detected, ~is_positive),
    }


def compute_deficiency_metrics(episodes: EpisodeResults, divergence_price: float) -> Scores:
    """Return the mean and tail of the divergence and of Q, where `divergence_price` is lambda * horizon."""
    deficiency = episodes.compute_deficiency(divergence_price)
    return {
        "divergence": episodes.divergence,
        "divergence_cvar": compute_cvar_contributions(episodes.divergence),
        "deficiency": deficiency,
        "deficiency_q90": float(np.quantile(deficiency, 1 - TAIL_FRACTION)),
        "deficiency_cvar": compute_cvar_contributions(deficiency),
    }


def compute_event_auroc(labels: Array, risk: Array) -> MetricValue:
    """Return the AUROC of the last class, from `labels`, shape [row], and `risk`, shape [row, class]."""
    return _describe_missing_classes(labels, risk) or _build_event_curve(labels, risk).compute_auroc()


def _build_event_curve(labels: Array, risk: Array, weights: Array | None = None) -> RocCurve:
    return RocCurve.from_scores(labels == risk.shape[1] - 1, risk[:, -1], weights)


def _compute_event_log_loss(labels: Array, risk: Array, weights: Array) -> float:
    likelihood = np.where(labels == risk.shape[1] - 1, risk[:, -1], 1 - risk[:, -1])
    log_losses = -np.log(likelihood.clip(min=np.finfo(risk.dtype).eps), dtype=float)
    return float(np.average(log_losses, weights=weights))


def _describe_missing_classes(labels: Array, risk: Array) -> str | None:
    is_present = np.bincount(labels, minlength=risk.shape[1]) > 0
    if is_present.all():
        return None
    return f"undefined: the test patients show {is_present.sum()} of {len(is_present)} classes"


def _average_checkpoints(scores: list[Score]) -> Score:
    reasons = [score for score in scores if isinstance(score, str)]
    return reasons[0] if reasons else np.array(scores).mean(axis=0)


def _average(values: ArrayLike) -> float:
    return float(np.asarray(values).mean(dtype=float))
