"""The display name, definition and number format of each metric that a report shows."""

from typing import NamedTuple

from ras.config.environments import RecordedEnv
from ras.metrics.evaluation_results import EvaluationResults
from ras.metrics.event_metrics import ALERT_METRICS
from ras.metrics.metric_names import ALERT_SUFFIX, CROSSING_METRICS, split_metric_name


class MetricLabel(NamedTuple):
    title: str
    definition: str
    number_format: str  # valid for both Python and d3-format
    direction: int  # 1 if higher is better, -1 if lower is better, 0 if neither


METRIC_LABELS = {
    "cost": MetricLabel("Mean cost", "Tests and visit fees per patient.", ",.2f", 0),
    "sensitivity": MetricLabel("Sensitivity", "The share of events that an alert precedes.", ".1%", 1),
    "ppv": MetricLabel(
        "Positive predictive value", "The share of alerted patients with the event.", ".1%", 1
    ),
    "false_alerts_per_100": MetricLabel(
        "False alerts", "Alerted patients without the event, per 100 patients.", ".1f", -1
    ),
    "lead_time": MetricLabel("Lead time", "The mean time from the first alert to the event.", ",.1f", 1),
    "net_benefit": MetricLabel(
        "Net benefit",
        "True alerts per patient, minus false ones weighted by the threshold's odds. No alerts give 0.",
        ".4f",
        1,
    ),
    "auprc": MetricLabel(
        "AUPRC", "The mean precision over all thresholds and times. Chance gives the event rate.", ".3f", 1
    ),
    "auroc": MetricLabel(
        "AUROC",
        "How often a time with the event has a higher risk than one without. Chance gives 0.5.",
        ".3f",
        1,
    ),
    "expected_over_observed": MetricLabel(
        "Expected / observed", "The mean risk over the event rate. A calibrated risk gives 1.", ".2f", 0
    ),
    "divergence": MetricLabel(
        "Divergence", "The mean distance, in nats, from the risk under full information.", ".3g", -1
    ),
    "divergence_cvar": MetricLabel("Tail divergence", "The divergence of the worst-served tenth.", ".3g", -1),
    "delay": MetricLabel(
        "Delay",
        "The mean gap, early or late, between the true risk and the policy's reaching the threshold. "
        "A miss counts as detection at 1.5 times the horizon.",
        ".3g",
        -1,
    ),
    "missed": MetricLabel(
        "Missed", "Of the patients whose true risk reaches the threshold, the share not alerted.", ".1%", -1
    ),
    "false_alarms": MetricLabel("False alarms", "Of the other patients, the share alerted.", ".1%", -1),
}


def get_metric_label(column: str, results: EvaluationResults) -> MetricLabel:
    """Return the label of a column of front.csv, with the environment's unit in its title."""
    name, env = split_metric_name(column)[0], results.env
    label = METRIC_LABELS[name]
    if unit := {"cost": get_currency(results), "lead_time": env.time_unit, "delay": env.time_unit}.get(name):
        label = label._replace(title=f"{label.title} ({unit})")
    if name == "lead_time" and isinstance(env, RecordedEnv) and env.outcome.per:
        definition = (
            "The mean time from the first alert to the end of follow-up; the event has no recorded time."
        )
        label = label._replace(definition=definition)
    return label


def get_currency(results: EvaluationResults) -> str:
    """Return the cohort's currency, or an empty string if it names none."""
    return results.env.currency if isinstance(results.env, RecordedEnv) else ""


def select_report_columns(results: EvaluationResults) -> list[str]:
    """Return the columns of the decision table and of the chart, those of every threshold included."""
    threshold_metrics, other_metrics = (
        (CROSSING_METRICS, ("divergence", "divergence_cvar"))
        if results.is_simulated
        else (ALERT_METRICS, ("auprc", "auroc"))
    )
    columns = [f"{name}_{threshold:g}" for threshold in results.thresholds for name in threshold_metrics]
    return ["cost", *dict.fromkeys(columns), *other_metrics]


def select_headline_columns(results: EvaluationResults) -> list[str]:
    """Return the few columns that the terminal shows, at the calibrated or else the median threshold."""
    suffix = f"{results.median_threshold:g}"
    checkpoint_aurocs = ["auroc_mean"] * ("auroc_mean" in results.front)
    if results.is_simulated:
        crossings = [f"{name}_{suffix}" for name in CROSSING_METRICS]
        return ["cost", "roc", "prc", *checkpoint_aurocs, *crossings]
    if results.guarantee:
        return [
            "cost",
            "alert_threshold",
            f"sensitivity_{ALERT_SUFFIX}",
            f"false_alerts_per_100_{ALERT_SUFFIX}",
            "auprc",
        ]
    alerts = [f"{name}_{suffix}" for name in ("sensitivity", "ppv", "false_alerts_per_100")]
    return ["cost", *alerts, "auprc", *(checkpoint_aurocs or ["auroc"])]


def format_metric(value: object, column: str, signed: bool = False) -> str:
    """Format a value of `column`. A `signed` percentage is in points; an undefined value keeps its reason."""
    if isinstance(value, str):
        return value
    text = format(value, "+" * signed + METRIC_LABELS[split_metric_name(column)[0]].number_format)
    return text.removesuffix("%") if signed else text
