"""The naming scheme of metric columns."""

import re

import pandas as pd

ALERT_SUFFIX = "at_alert"  # replaces the threshold in the metrics of the `max_miss_rate` threshold
CROSSING_METRICS = ("delay", "missed", "false_alarms")


def split_metric_name(column: str) -> tuple[str, str | None]:
    """Split `sensitivity_0.25` into `sensitivity` and `0.25`. A column without a threshold gives None."""
    match = re.fullmatch(rf"(.+)_(0\.\d+|[\d.]+e-\d+|{ALERT_SUFFIX})", column)
    return (match[1], match[2]) if match else (column, None)


def is_limit_column(column: str) -> bool:
    """Return whether `column` holds a confidence limit of another column."""
    return column.endswith(("_low", "_high"))


def qualify_metric_name(column: str) -> str:
    """Prefix `reference_` to a crossing metric of recorded data, where it is no metric of real events."""
    return f"reference_{column}" if split_metric_name(column)[0] in CROSSING_METRICS else column


def qualify_reference_metrics(table: pd.DataFrame) -> pd.DataFrame:
    """Apply `qualify_metric_name` to the column names and to the column `measure`."""
    table = table.rename(columns=qualify_metric_name)
    return table.assign(measure=table["measure"].map(qualify_metric_name)) if "measure" in table else table
