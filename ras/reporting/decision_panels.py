"""The first section of a report: per budget, what is ordered, its cost, and how it compares."""

from collections.abc import Hashable, Mapping
from typing import Any, NamedTuple

import pandas as pd

from ras.metrics.evaluation_results import EvaluationResults
from ras.metrics.metric_names import split_metric_name
from ras.metrics.policy_comparison import FIXED_SCHEDULE
from ras.reporting.metric_labels import MetricLabel, format_metric, get_metric_label, select_report_columns

Row = Mapping[Hashable, Any]


class Cell(NamedTuple):
    value: str
    detail: str  # the interval of the policy's value, or its difference from a baseline's
    verdict: str = ""  # "better" or "worse" if that difference is significant


class MetricRow(NamedTuple):
    column: str
    threshold: str | None
    label: MetricLabel
    cells: list[Cell]  # the policy, then each baseline


class DecisionPanel(NamedTuple):
    policy: Row  # of front.csv
    orders: pd.DataFrame  # a row per test that is ever ordered, by descending cost
    baselines: list[str]
    rows: list[MetricRow]
    primary_row: MetricRow  # the metric that the summary compares
    fixed_schedule: str | None  # its visits


def build_decision_panels(results: EvaluationResults) -> list[DecisionPanel]:
    """Return a panel for each policy of the first run, by ascending budget."""
    labels = {column: get_metric_label(column, results) for column in select_report_columns(results)}
    comparisons = {
        (row["budget"], row["baseline"], row["measure"]): row
        for row in results.comparisons.to_dict("records")
    }
    baselines = list(results.comparisons["baseline"].unique())
    test_usage = results.test_usage[results.test_usage["orders per patient"] > 0]
    test_usage = test_usage.sort_values("cost per patient", ascending=False)
    panels = []
    for policy in results.front[results.front["run"] == results.runs["run"][0]].to_dict("records"):
        budget, rows = policy["budget"], {}
        for column, label in labels.items():
            cells = [_format_comparison(comparisons[budget, name, column], label) for name in baselines]
            threshold = split_metric_name(column)[1]
            rows[column] = MetricRow(column, threshold, label, [format_estimate(policy, column), *cells])
        panels.append(
            DecisionPanel(
                policy,
                test_usage[test_usage["budget"] == budget].drop(columns="budget"),
                baselines,
                list(rows.values()),
                rows["divergence" if results.is_simulated else "auprc"],
                comparisons.get((budget, FIXED_SCHEDULE, "cost"), {}).get("setting"),
            )
        )
    return panels


def format_estimate(row: Row, column: str) -> Cell:
    """Format `row[column]`, with its interval if `row` has the limits."""
    value = row[column]
    if isinstance(value, str) or f"{column}_low" not in row:
        return Cell(format_metric(value, column), "")
    low, high = (format_metric(row[f"{column}_{limit}"], column) for limit in ("low", "high"))
    return Cell(format_metric(value, column), f"{low} to {high}")


def _format_comparison(comparison: Row, label: MetricLabel) -> Cell:
    column = comparison["measure"]
    value = format_metric(comparison["value"], column)
    if isinstance(comparison["difference"], str):
        return Cell(value, "")
    if comparison["low"] == comparison["high"] == 0:
        return Cell(value, "identical")
    difference, low, high = (
        format_metric(comparison[key], column, signed=True) for key in ("difference", "low", "high")
    )
    significant_sign = int(comparison["low"] > 0) - int(comparison["high"] < 0)
    verdict = {1: "better", -1: "worse", 0: ""}[significant_sign * label.direction]
    return Cell(value, f"{difference}\n({low} to {high})", verdict)
