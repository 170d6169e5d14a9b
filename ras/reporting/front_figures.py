"""The figures of a run: its Pareto front, and example episodes."""

from typing import Any

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from ras.metrics.evaluation_results import EvaluationResults
from ras.reporting.figure_style import STYLE, set_cost_scale, set_log_y_scale

BOUND_LINE_STYLES: dict[str, Any] = {"nothing": ":", "everything": "--"}
RING_MARKER: dict[str, Any] = {
    "marker": "o",
    "markersize": 12,
    "markerfacecolor": "none",
    "markeredgecolor": "black",
    "linestyle": "",
}


@STYLE
def plot_validation_front(table: pd.DataFrame) -> Figure:
    """Plot the column `divergence` against the column `cost`."""
    figure = Figure(figsize=(5, 3.5))
    axes = figure.subplots()
    axes.plot(table["cost"], table["divergence"], marker="o")
    axes.set(xlabel="mean cost per patient", ylabel="mean divergence (nats)", title="Validation front")
    axes.set_ylim(bottom=0)
    return figure


@STYLE
def plot_front(results: EvaluationResults) -> Figure:
    """Plot six metrics against the cost, marking the knee and both bounds."""
    panels = _select_panels(results)
    figure = Figure(figsize=(12, 7.2))
    grid = figure.subplots(2, 3, sharex=True)
    for axes, (column, title) in zip(grid.flat, panels.items(), strict=True):
        _plot_metric(axes, results, column)
        axes.set_title(title)
    for axes in grid[-1]:
        axes.set_xlabel("mean cost per patient")

    run_names = list(results.runs["run"])
    full_cost = results.bounds.loc[results.bounds["tests"] == "everything", "cost"].iloc[0]
    handles = [Line2D([], [], color=f"C{index}", marker=".") for index in range(len(run_names))]
    handles += [
        Line2D([], [], **RING_MARKER),
        *(Line2D([], [], color="0.3", linestyle=style) for style in BOUND_LINE_STYLES.values()),
    ]
    labels = [name if len(name) <= 40 else f"…{name[-39:]}" for name in run_names]
    labels += ["knee", "testing nothing", f"testing everything (cost {full_cost:,.4g})"]
    figure.legend(handles, labels, loc="outside lower center", ncols=4)
    return figure


def _select_panels(results: EvaluationResults) -> dict[str, str]:
    """Return the title of each plotted column."""
    threshold, unit = f"{results.median_threshold:g}", results.env.time_unit
    auroc = {"roc": "ROC"} if results.is_simulated else {"auroc": "AUROC over all labelled times"}
    if results.env.checkpoints:
        auroc = {"auroc_mean": "AUROC, mean of the checkpoints"}
    if results.is_simulated:
        return {
            "divergence": "Mean divergence (nats)",
            "divergence_cvar": "Divergence in the worst tenth (nats)",
            **auroc,
            f"delay_{threshold}": f"Delay at risk {threshold} ({unit})",
            f"missed_{threshold}": f"Missed at risk {threshold} (share)",
            f"false_alarms_{threshold}": f"False alarms at risk {threshold} (share)",
        }
    return {
        "auprc": "AUPRC of the event",
        **auroc,
        "divergence": "Mean divergence from the reference (nats)",
        f"sensitivity_{threshold}": f"Sensitivity at risk {threshold}",
        f"false_alerts_per_100_{threshold}": f"False alerts per 100 patients at risk {threshold}",
        f"net_benefit_{threshold}": f"Net benefit at risk {threshold}",
    }


def _plot_metric(axes: Axes, results: EvaluationResults, column: str) -> None:
    if reasons := [cell for cell in results.front[column] if isinstance(cell, str)]:
        axes.text(0.5, 0.5, reasons[0], ha="center", transform=axes.transAxes)
        return
    for index, (name, front) in enumerate(results.front.groupby("run", sort=False)):
        axes.plot(front["cost"], front[column], marker=".", color=f"C{index}")
        axes.plot(front.loc[front["knee"], "cost"], front.loc[front["knee"], column], **RING_MARKER)
        bounds = results.bounds[results.bounds["run"] == name].set_index("tests")[column]
        for bound, style in BOUND_LINE_STYLES.items():
            if not isinstance(bounds[bound], str):
                axes.axhline(bounds[bound], color=f"C{index}", linestyle=style, linewidth=1)
    set_cost_scale(axes, results.env)
    if column.startswith("divergence") and (results.front[column] > 0).all():
        set_log_y_scale(axes)


@STYLE
def plot_timelines(results: EvaluationResults) -> Figure:
    """Plot each example's risk curves above its visits and orders."""
    tests, target_label = list(results.env.tests), "true risk" if results.is_simulated else "reference risk"
    figure = Figure(figsize=(12, 4.4))
    grid = figure.subplots(
        2, len(results.examples), sharex=True, sharey="row", height_ratios=(3, 1.3), squeeze=False
    )
    for (risk_axes, order_axes), example in zip(grid.T, results.examples, strict=True):
        risk_axes.plot(example.times, example.target_risk, color="0.55", label=target_label)
        risk_axes.plot(example.times, example.risk, color="C0", label="risk from the tests bought")
        risk_axes.set(title=f"{example.title}: cost {example.cost:.3g}", ylim=(0, 1.02))
        for axes in (risk_axes, order_axes):
            axes.grid(False)
            axes.vlines(
                example.visit_times,
                0,
                1,
                transform=axes.get_xaxis_transform(),
                color="0.85",
                zorder=0,
                label="visit",
            )
        visit_indices, test_indices = example.orders.nonzero()
        order_axes.scatter(example.visit_times[visit_indices], test_indices, color="C1")
        order_axes.set(xlabel=f"time ({results.env.time_unit})", ylim=(len(tests) - 0.5, -0.5))
        order_axes.set_yticks(range(len(tests)), tests)
    figure.legend(*grid[0, 0].get_legend_handles_labels(), loc="outside lower center", ncols=3)
    return figure
