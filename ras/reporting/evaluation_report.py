"""The output files of an evaluation."""

from pathlib import Path

import numpy as np
import pandas as pd

from ras.errors import InputError
from ras.metrics.alert_calibration import GUARANTEE_ASSUMPTIONS
from ras.metrics.evaluation_results import EvaluationResults
from ras.metrics.metric_names import is_limit_column
from ras.reporting.auroc_baseline_table import AUROC_BASELINES_CAPTION, format_auroc_baselines
from ras.reporting.decision_panels import build_decision_panels, format_estimate
from ras.reporting.diagnostic_figures import plot_diagnostics
from ras.reporting.figure_style import encode_png
from ras.reporting.front_chart import build_chart_data, load_vega_bundle
from ras.reporting.front_figures import plot_front, plot_timelines
from ras.reporting.metric_labels import format_metric, get_currency, get_metric_label, select_report_columns
from ras.reporting.rendering import format_cell, render_template
from ras.reporting.spreadsheets import encode_csv, write_tables

MARKER_FILES = ("front.csv", "bounds.csv")  # together they identify an earlier evaluation
PREDICTION_FILES = {name: f"predictions/{name}.csv" for name in ("risks", "orders", "patients")}
OTHER_FILES = ("yardsticks.csv", "comparisons.csv", "pareto.png", "report.html", *PREDICTION_FILES.values())
TERMINAL_ROW_COUNT = 8


def require_replaceable_report(directory: Path) -> None:
    """Raise InputError if `directory` holds an output file's name but no earlier evaluation."""
    existing = [name for name in (*MARKER_FILES, *OTHER_FILES) if (directory / name).exists()]
    if existing and not set(MARKER_FILES) <= set(existing):
        raise InputError(
            f"{directory / existing[0]} exists and is of no earlier evaluation; choose another out="
        )


def write_report(results: EvaluationResults, directory: Path) -> Path:
    """Write all files into `directory`, replacing an earlier evaluation's. Return the path of report.html."""
    tables = {
        "front": results.front,
        "bounds": results.bounds,
        "comparisons": results.comparisons,
        "yardsticks": results.description.auroc_baselines,
    }
    write_tables(tables, directory)
    for name, path in PREDICTION_FILES.items():
        (file := directory / path).unlink(missing_ok=True)
        if name in results.predictions:
            file.parent.mkdir(exist_ok=True)
            file.write_bytes(encode_csv(results.predictions[name], float_format=None))
    front_image = encode_png(plot_front(results))
    (directory / "pareto.png").write_bytes(front_image)
    (directory / "report.html").write_text(_render_page(results, front_image), encoding="utf-8")
    return directory / "report.html"


def format_short_table(front: pd.DataFrame, columns: list[str]) -> str:
    """Format `columns` of a few evenly spaced policies and of the knee, for a terminal."""
    indices = np.linspace(0, len(front) - 1, TERMINAL_ROW_COUNT).round()
    is_shown = np.isin(np.arange(len(front)), indices) | front["knee"]
    table = front.loc[is_shown, columns].map(format_cell)
    table[" "] = np.where(front.loc[is_shown, "knee"], "<- knee", "")
    return str(table.to_string(index=False))


def _render_page(results: EvaluationResults, front_image: bytes) -> str:
    description = results.description
    return render_template(
        "evaluation.html",
        results=results,
        env=results.env,
        currency=get_currency(results),
        panels=build_decision_panels(results),
        chart=build_chart_data(results),
        vega_bundle=load_vega_bundle(),
        report_columns=select_report_columns(results),
        all_columns=[column for column in results.front.columns[4:] if not is_limit_column(column)],
        get_label=lambda column: get_metric_label(column, results),
        format_estimate=format_estimate,
        guarantee_assumptions=GUARANTEE_ASSUMPTIONS,
        format_metric=format_metric,
        front_image=front_image,
        auroc_baselines_caption=AUROC_BASELINES_CAPTION,
        auroc_baselines=format_auroc_baselines(description.auroc_baselines),
        diagnostics_image=encode_png(plot_diagnostics(description.diagnostics, results.env)),
        timelines_image=encode_png(plot_timelines(results)) if results.examples else None,
    )
