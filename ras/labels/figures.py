"""The figures of the learning-curve and second-opinion studies."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ras.arrays import Array
from ras.labels.curve_study import MARGIN, NAIVE_BAYES, RANDOM
from ras.labels.opinion_study import SELECTIVE_TREE, TrialResult
from ras.reporting.figure_style import STYLE

PUBLISHED_MODEL_COLOUR, LOGISTIC_COLOUR = "#1f5fa8", "#c1121f"
BASELINE_STYLES = {"non-selective": ("s", "--"), RANDOM: ("x", ":")}  # marker and line style, by strategy


@STYLE
def plot_learning_curves(mean_curves: pd.DataFrame, stop_points: pd.DataFrame) -> Figure:
    """Plot the tables `curves` and `stopping` of `build_curve_tables`, with one panel per seed size."""
    figure, by_seed_size = Figure(figsize=(12, 4.6)), mean_curves.groupby("start")
    target_accuracy = mean_curves[mean_curves["model"] == NAIVE_BAYES].iloc[-1]["accuracy"]
    panels = figure.subplots(1, len(by_seed_size), sharex=True, sharey=True, squeeze=False)[0]
    for axes, (seed_size, curves) in zip(panels, by_seed_size, strict=True):
        for (model, strategy), curve in curves.groupby(["model", "order"], sort=False):
            colour = PUBLISHED_MODEL_COLOUR if model == NAIVE_BAYES else LOGISTIC_COLOUR
            line_style = "-" if strategy == MARGIN else ":"
            _plot_with_interval(axes, curve, f"{model}, {strategy}", color=colour, linestyle=line_style)
        axes.axhline(target_accuracy, color="0.3", linewidth=1, label="naive Bayes, whole pool")
        stops = stop_points[stop_points["start"] == seed_size]
        axes.plot(stops["labels"], stops["accuracy"], "kD", markerfacecolor="white", label="mean stop")
        axes.set(title=f"Seed set of {seed_size}", xlabel="labels")
    panels[0].set_ylabel("accuracy")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=6)
    return figure


@STYLE
def plot_accuracy_by_round(headline: pd.DataFrame, published: pd.DataFrame) -> Figure:
    """Plot the tables `headline` and `published` of `build_opinion_tables` side by side."""
    figure = Figure(figsize=(12, 4.8))
    panels = [
        (headline, "Headline: against the consensus of all readers", "labels acquired for training"),
        (published, "Published protocol (biased): against working labels", "labels acquired for all cases"),
    ]
    for axes, (table, title, x_label) in zip(figure.subplots(1, 2, sharey=True), panels, strict=True):
        for method, curve in table.groupby("method", sort=False):
            strategy, model = str(method).split(", ")
            marker, line_style = BASELINE_STYLES.get(strategy, ("o", "-"))
            colour = PUBLISHED_MODEL_COLOUR if model == "tree" else LOGISTIC_COLOUR
            _plot_with_interval(axes, curve, str(method), color=colour, marker=marker, linestyle=line_style)
        axes.set(title=title, xlabel=x_label)
    figure.axes[0].set_ylabel("accuracy on the test cases")
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=6)
    return figure


@STYLE
def plot_reader_variance(reader_variance: Array, trials: list[TrialResult]) -> Figure:
    """Plot `reader_variance`, shape [case], against the labels that the selective method acquired."""
    label_counts = np.array(  # [trial, round, case]
        [[result.label_counts for result in trial.published_rounds[SELECTIVE_TREE]] for trial in trials]
    )
    final_counts = label_counts[:, -1]
    variance = np.broadcast_to(reader_variance, final_counts.shape)
    is_queried = np.diff(label_counts, axis=1, prepend=0) > 0
    round_indices = range(label_counts.shape[1])
    panels = {
        "labels acquired by the last round": [variance[final_counts == index + 1] for index in round_indices],
        "round in which the case was labelled": [variance[is_queried[:, index]] for index in round_indices],
    }
    figure = Figure(figsize=(10, 3.8))
    mean_style = {"marker": "D", "markerfacecolor": "white", "markeredgecolor": "black"}
    median_style = {"color": LOGISTIC_COLOUR, "linewidth": 2}
    for axes, (x_label, samples) in zip(figure.subplots(1, 2, sharey=True), panels.items(), strict=True):
        axes.boxplot(samples, showmeans=True, meanprops=mean_style, medianprops=median_style)
        axes.set_xlabel(x_label)
    figure.axes[0].set_ylabel("variance of all the case's readers")
    return figure


def _plot_with_interval(axes: Axes, curve: pd.DataFrame, name: str, **style: Any) -> None:
    label_counts, accuracy, half_width = curve[["labels", "accuracy", "accuracy_interval"]].to_numpy(float).T
    axes.plot(label_counts, accuracy, label=name, **style)
    axes.fill_between(
        label_counts,
        accuracy - half_width,
        accuracy + half_width,
        color=style["color"],
        alpha=0.1,
        linewidth=0,
    )
