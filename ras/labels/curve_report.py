"""The text and layout of the learning-curve report."""

import pandas as pd

from ras.config.labels import CurveSettings
from ras.labels.curve_study import MARGIN, NAIVE_BAYES, CurveResults
from ras.labels.curve_tables import build_curve_tables
from ras.labels.figures import plot_learning_curves
from ras.reporting.figure_style import encode_png
from ras.reporting.rendering import Section
from ras.reporting.study_report import StudyReport, format_intervals


def build_curve_report(results: CurveResults, settings: CurveSettings) -> StudyReport:
    """Return the sections, tables and figure for the `results` of a study with these `settings`."""
    tables = build_curve_tables(results)
    formatted = {name: format_intervals(table) for name, table in tables.items()}
    pool_count, pool_size = results.points["fold"].nunique(), results.points["labels"].max()
    transfer = formatted["handover"].pivot_table("accuracy", "chooser", "classifier", "first", sort=False)
    transfer_label_count = tables["handover"]["labels"].iloc[0]
    sections = [
        Section(
            "Learning curves",
            f"Means and 95% intervals over {pool_count} pools of {pool_size:,} cases, each scored on a "
            "held-out fold. Margin sampling queries the case with the smallest difference between its two "
            "highest class probabilities. Naive Bayes is the published method; the logistic model uses "
            "features learned from the unlabelled pool.",
            figure="curves",
        ),
        Section(
            "Labels needed",
            "The label count at which the mean curve first reaches the whole-pool accuracy of naive Bayes, "
            "from which it stays at or above that, and at which it first reaches its own model's whole-pool "
            "accuracy. An empty cell means never.",
            formatted["needed"],
        ),
        Section(
            "Accuracy gain by source",
            "Relative to naive Bayes with random sampling, paired by pool.",
            formatted["gains"],
        ),
        Section(
            "Area between the curves",
            "Margin sampling minus random sampling, in accuracy × labels. "
            "The mean gap is that area per label.",
            formatted["areas"],
        ),
        Section(
            "Stopping criterion",
            f"Labelling stops once the predictions would keep a kappa of {settings.stop_kappa} even if the "
            f"{settings.stop_lookahead} cases with the smallest margin were labelled as their runner-up "
            "class. The criterion uses no test label. The accuracy given up is the model's whole-pool "
            "accuracy minus its accuracy at the stop.",
            formatted["stopping"],
        ),
        Section(
            "Transfer to other classifiers",
            f"Each classifier's accuracy with the first {transfer_label_count:,} labels of each query "
            "strategy (chooser), from the smallest seed set.",
            transfer.reset_index(),
        ),
    ]
    images = {"curves": encode_png(plot_learning_curves(tables["curves"], tables["stopping"]))}
    headline = _format_headline(tables["needed"], pool_size)
    return StudyReport("Which case to label next", headline, sections, tables, images)


def _format_headline(labels_needed: pd.DataFrame, pool_size: int) -> str:
    is_smallest_seed = labels_needed["start"] == labels_needed["start"].min()
    by_model = labels_needed[(labels_needed["order"] == MARGIN) & is_smallest_seed].set_index("model")
    clauses = [
        f"{model} never does" if pd.isna(count) else f"{model} needs {count:,.0f} ({count / pool_size:.0%})"
        for model, count in by_model["labels_to_reach_bayes"].items()
    ]
    return (
        f"With all {pool_size:,} labels, naive Bayes scores "
        f"{by_model['whole_pool_accuracy'][NAIVE_BAYES]:.1%}. "
        f"To reach that with margin sampling, {' and '.join(clauses)}."
    )
