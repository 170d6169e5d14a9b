"""The figures of a benchmark."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from ras.config.methods import METHOD_LABELS
from ras.metrics.benchmark_analysis import BenchmarkAnalysis
from ras.metrics.contributions import TAIL_FRACTION, compute_cvar_contributions
from ras.reporting.figure_style import DECIMAL_FORMATTER, STYLE, set_cost_scale, set_log_y_scale
from ras.reporting.front_figures import RING_MARKER

# Colour, marker and line style. Only learned methods have round markers and solid lines.
METHOD_STYLES = {
    "ras": ("#c1121f", "o", "-"),
    "neutral": ("#f4a261", "o", "-"),
    "nll": ("#9467bd", "o", "-"),
    "as": ("#8c564b", "o", "-"),
    "asac": ("#e377c2", "o", "-"),
    "fo": ("black", "o", ""),
    "never": ("0.3", "X", ""),
    "random": ("0.65", "x", ":"),
    "regular": ("#7fb3d5", "s", "--"),
    "fixed": ("#1f5fa8", "s", "--"),
    "fixed_closing": ("#17becf", "s", "--"),
    "threshold": ("#2a9d3f", "^", "--"),
    "greedy": ("#a3a816", "v", "--"),
    "clinicians": ("black", "P", ""),
    "shuffled": ("#c1121f", "x", ":"),
}
MARKER_ONLY: dict[str, Any] = {"linestyle": "", "markersize": 6}
PUBLISHED_MARKER: dict[str, Any] = {"marker": "D", "markerfacecolor": "none", "linestyle": ""}


@STYLE
def plot_budget_curves(analysis: BenchmarkAnalysis) -> Figure:
    """Plot each method's front on the test patients, with a vertical line at each compared budget."""
    table, rules = analysis.curves, analysis.settings.train.env
    event_titles = {
        "auprc": "AUPRC of the event",
        "auroc_mean": "AUROC, mean of the checkpoints",
        "auroc": "AUROC over all labelled times",
    }
    titles = {name: title for name, title in event_titles.items() if name in analysis.event_metrics} | {
        "divergence": "Mean divergence (nats)",
        "divergence_cvar": "Divergence in the worst tenth (nats)",
        "auroc_mean": "AUROC, mean of the checkpoints",
        "delay_0.5": _format_delay_title(analysis),
    }
    panels = [name for name in titles if name in table][:3]
    figure = Figure(figsize=(12, 4.9))
    for axes, name in zip(figure.subplots(1, len(panels), sharex=True), panels, strict=True):
        for method, points in table.groupby("method", sort=False):
            axes.plot(points["cost"], points[name], **_get_line_style(str(method)))
        for budget in analysis.settings.budgets:
            axes.axvline(budget, color="0.75", linewidth=1, zorder=1)
        set_cost_scale(axes, rules)
        if not name.startswith(("auroc", "auprc")) and (table[name] > 0).all():
            set_log_y_scale(axes)
        axes.set(title=titles[name], xlabel="mean cost per patient")
    _add_legend(figure, {METHOD_LABELS[method]: _get_line_style(method) for method in table["method"]})
    return figure


@STYLE
def plot_delay_front(analysis: BenchmarkAnalysis) -> Figure:
    """Plot delay against cost with a point per method and setting, as in the published figure."""
    table, rules = analysis.pareto, analysis.settings.train.env
    figure = Figure(figsize=(8, 4.8))
    axes = figure.subplots()
    for method, points in table.groupby("method", sort=False):
        axes.plot(points["cost"], points["delay_0.5"], **_get_line_style(str(method)) | MARKER_ONLY)
    axes.plot(*table.loc[table["optimal"], ["cost", "delay_0.5"]].to_numpy().T, **RING_MARKER)
    extra_styles = {"Pareto-optimal": RING_MARKER}
    for method, published in analysis.settings.published.items():
        if method in METHOD_STYLES and {"cost", "delay_0.5"} <= set(published):
            axes.plot(
                published["cost"], published["delay_0.5"], color=METHOD_STYLES[method][0], **PUBLISHED_MARKER
            )
            extra_styles["as published"] = PUBLISHED_MARKER | {"color": "0.3"}
    set_cost_scale(axes, rules)
    if (table["delay_0.5"] > 0).all():
        set_log_y_scale(axes)
    axes.set(title=_format_delay_title(analysis), xlabel="mean cost per patient")
    _add_legend(
        figure,
        {METHOD_LABELS[method]: _get_line_style(method) | MARKER_ONLY for method in table["method"]}
        | extra_styles,
    )
    return figure


@STYLE
def plot_deficiency_histograms(analysis: BenchmarkAnalysis) -> Figure:
    """Plot each method's distribution of the deficiency, with its 90th percentile and CVaR."""
    all_values = np.concatenate(list(analysis.deficiencies.values())).clip(min=1e-9)
    edges = np.geomspace(np.quantile(all_values, 0.001), all_values.max() * 1.01, 70)
    figure = Figure(figsize=(9, 1 + 1.6 * len(analysis.deficiencies)))
    grid = figure.subplots(len(analysis.deficiencies), sharex=True, sharey=True, squeeze=False)[:, 0]
    for axes, (method, values) in zip(grid, analysis.deficiencies.items(), strict=True):
        axes.hist(values.clip(min=edges[0]), edges.tolist(), color=METHOD_STYLES[method][0], log=True)
        statistics = {
            "90th percentile": ("--", np.quantile(values, 1 - TAIL_FRACTION)),
            "CVaR": ("-", compute_cvar_contributions(values).mean()),
        }
        for name, (line_style, value) in statistics.items():
            axes.axvline(value, color="black", linestyle=line_style, label=f"{name} {value:,.4g}")
        title = METHOD_LABELS[method] + (" at the longest wait" if method == "as" else "")
        axes.set(title=title, ylabel="patients", xscale="log")
        axes.legend(loc="center left", bbox_to_anchor=(1, 0.5))
    grid[-1].set_xlabel(f"deficiency at λ = {analysis.settings.train.env.weight:g}")
    grid[-1].xaxis.set_major_formatter(DECIMAL_FORMATTER)
    return figure


def _format_delay_title(analysis: BenchmarkAnalysis) -> str:
    target = " from the reference" if analysis.is_recorded else ""
    return f"Delay{target} at risk 0.5 ({analysis.settings.train.env.time_unit})"


def _get_line_style(method: str) -> dict[str, Any]:
    style = dict(zip(("color", "marker", "linestyle"), METHOD_STYLES[method], strict=True))
    size = {"markersize": 4 if style["linestyle"] else 8}
    return style | size | ({"linewidth": 2.4, "zorder": 3} if method == "ras" else {"linewidth": 1.1})


def _add_legend(figure: Figure, styles: dict[str, dict[str, Any]]) -> None:
    handles = [Line2D([], [], **style) for style in styles.values()]
    figure.legend(handles, list(styles), loc="outside lower center", ncols=7)
