"""The data and the library of the report's interactive chart. templates/report.js draws it."""

from functools import cache
from typing import Any

import pandas as pd

from ras.metrics.evaluation_results import EvaluationResults
from ras.metrics.metric_names import split_metric_name
from ras.reporting.metric_labels import get_metric_label, select_report_columns


def build_chart_data(results: EvaluationResults) -> dict[str, Any]:
    """Return the chart's metrics, and a point per policy and distinct baseline. Undefined values are None."""
    columns = select_report_columns(results)
    front, run_names = results.front, list(results.runs["run"])
    is_first_run = front["run"] == run_names[0]
    policies = front.filter(
        ["budget", *(f"{column}{suffix}" for column in columns for suffix in ("", "_low", "_high"))]
    )
    baselines = results.comparisons.pivot(index=["baseline", "budget"], columns="measure", values="value")
    baselines = baselines[columns].reset_index("baseline").drop_duplicates()
    names = [*(front["run"] if len(run_names) > 1 else ["this run"] * len(front)), *baselines.pop("baseline")]
    points = pd.concat([policies, baselines], ignore_index=True).apply(pd.to_numeric, errors="coerce")
    points = points.assign(series=names, index=pd.Series(range(is_first_run.sum())))
    return {
        "points": points.astype(object).where(points.notna(), None).to_dict("records"),
        "budgets": front.loc[is_first_run, "budget"].tolist(),
        "metrics": {
            column: get_metric_label(column, results)._asdict()
            | dict(zip(("name", "threshold"), split_metric_name(column), strict=True))
            for column in columns
        },
    }


@cache
def load_vega_bundle() -> str:
    """Return Vega, Vega-Lite and vega-embed as one script, from the copies inside vl-convert."""
    import vl_convert  # training imports this package, and must not need it

    return vl_convert.javascript_bundle()  # type: ignore[call-arg]
