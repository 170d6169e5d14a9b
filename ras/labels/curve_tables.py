"""Summary tables of the learning-curve study. `points` is always `CurveResults.points`."""

import numpy as np
import pandas as pd

from ras.labels.curve_study import LOGISTIC, MARGIN, NAIVE_BAYES, RANDOM, CurveResults
from ras.metrics.statistics import summarise_estimates

CONDITION_COLUMNS = ["model", "order", "start"]
ACCURACY_TOLERANCE = 1e-9  # round-off between equal mean accuracies


def build_curve_tables(results: CurveResults) -> dict[str, pd.DataFrame]:
    """Return the output tables by the stem of their CSV file."""
    points = results.points
    mean_curves = summarise_estimates(points, [*CONDITION_COLUMNS, "labels"], ["accuracy"])
    return {
        "curves": mean_curves,
        "areas": _summarise_areas(points),
        "needed": _count_labels_needed(mean_curves),
        "gains": _summarise_gains(points, results.transfer["labels"].iloc[0]),
        "stopping": _summarise_stopping(points),
        "handover": summarise_estimates(results.transfer, ["chooser", "classifier", "labels"], ["accuracy"]),
        "folds": points,
    }


def _summarise_areas(points: pd.DataFrame) -> pd.DataFrame:
    """Return the area between the margin and random curves, in accuracy × labels, and per label."""
    rows = []
    for group_key, fold_points in points.groupby(["model", "start", "fold"], sort=False):
        curves = fold_points.pivot_table("accuracy", "labels", "order")
        area = np.trapezoid(curves[MARGIN] - curves[RANDOM], curves.index)
        rows.append((*group_key, area, area / np.ptp(curves.index)))
    table = pd.DataFrame(rows, columns=["model", "start", "fold", "area", "mean_gap"])
    return summarise_estimates(table, ["model", "start"], ["area", "mean_gap"])


def _count_labels_needed(mean_curves: pd.DataFrame) -> pd.DataFrame:
    """Return the label counts at which each mean curve reaches the whole-pool accuracies; NaN for never."""
    pool_size, rows = mean_curves["labels"].max(), []
    final_points = mean_curves[mean_curves["labels"] == pool_size]
    targets = final_points.groupby("model")["accuracy"].first() - ACCURACY_TOLERANCE
    for (model, strategy, seed_size), curve in mean_curves.groupby(CONDITION_COLUMNS, sort=False):
        accuracy = curve.set_index("labels")["accuracy"]
        is_reached = accuracy >= targets[NAIVE_BAYES]
        is_sustained = is_reached[::-1].cummin()[::-1]
        labels_to_reach = accuracy.index[is_reached].min()
        rows.append(
            {
                "model": model,
                "order": strategy,
                "start": seed_size,
                "whole_pool_accuracy": accuracy[pool_size],
                "labels_to_reach_bayes": labels_to_reach,
                "share_of_pool": labels_to_reach / pool_size,
                "labels_to_stay": accuracy.index[is_sustained].min(),
                "labels_to_reach_own": accuracy.index[accuracy >= targets[model]].min(),
            }
        )
    return pd.DataFrame(rows)


def _summarise_gains(points: pd.DataFrame, label_count: int) -> pd.DataFrame:
    """Attribute the gain at `label_count` to the model and the strategy, for the smallest seed set."""
    selected = points[(points["labels"] == label_count) & (points["start"] == points["start"].min())]
    accuracy = selected.pivot_table("accuracy", "fold", ["model", "order"])
    gains = {
        "the choice of cases alone": accuracy[NAIVE_BAYES, MARGIN] - accuracy[NAIVE_BAYES, RANDOM],
        "the model alone": accuracy[LOGISTIC, RANDOM] - accuracy[NAIVE_BAYES, RANDOM],
        "the choice, given the model": accuracy[LOGISTIC, MARGIN] - accuracy[LOGISTIC, RANDOM],
        "both": accuracy[LOGISTIC, MARGIN] - accuracy[NAIVE_BAYES, RANDOM],
    }
    table = pd.DataFrame(gains).melt(var_name="owed_to", value_name="gain").assign(labels=label_count)
    return summarise_estimates(table, ["owed_to", "labels"], ["gain"])


def _summarise_stopping(points: pd.DataFrame) -> pd.DataFrame:
    final_accuracy = points.groupby([*CONDITION_COLUMNS, "fold"])["accuracy"].transform("last")
    stop_points = points.assign(given_up=final_accuracy - points["accuracy"])[points["stop"]]
    return summarise_estimates(stop_points, ["model", "start"], ["labels", "accuracy", "given_up"])
