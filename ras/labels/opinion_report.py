"""The text and layout of the second-opinion report."""

import pandas as pd

from ras.labels.dataset import Dataset
from ras.labels.decision_trees import format_tree
from ras.labels.figures import plot_accuracy_by_round, plot_reader_variance
from ras.labels.opinion_study import NON_SELECTIVE_TREE, SELECTIVE_TREE, VARIANCE_LOGISTIC, TrialResult
from ras.labels.opinion_tables import (
    MAX_EASY_ERROR_RATE,
    MIN_HARD_ERROR_RATE,
    build_opinion_tables,
    find_typical_trial,
)
from ras.reporting.figure_style import encode_png
from ras.reporting.rendering import Section
from ras.reporting.study_report import StudyReport, format_intervals

EXTREME_CASE_COUNT = 5


def build_opinion_report(dataset: Dataset, trials: list[TrialResult]) -> StudyReport:
    """Return the sections, tables and figures for the `trials` of a study of `dataset`."""
    tables, typical_index = build_opinion_tables(dataset, trials), find_typical_trial(trials)
    sections = [
        Section(
            "Accuracy by round",
            f"Means and 95% intervals over {len(trials)} trials. Trials resplit the same cases, so the "
            "intervals cover the variance of the split and of the reader order, but not of the cohort.",
            figure="rounds",
        ),
        Section(
            "Headline: against the consensus of all readers",
            "No method uses a test case, and only the labels used for training are counted. Selective "
            "relabels the cases that the last tree misclassified; doubt, those whose expected consensus "
            "varies most with one more label; random, as many as the method above it. "
            "The gain is over the previous round.",
            format_intervals(tables["headline"]),
        ),
        Section(
            "Differences in the last round",
            "In headline accuracy, paired by trial.",
            format_intervals(tables["contrasts"]),
        ),
        Section(
            "Published protocol (biased towards the selective method)",
            "The same trees, scored against working labels. Test cases are also relabelled until they agree "
            "with the tree, which raises accuracy even if the features are pure noise. The labels of all "
            "cases are counted.",
            format_intervals(tables["published"]),
        ),
        *_build_tuning_sections(tables["grid"]),
        Section(
            "Label allocation of the selective method",
            "Pooled over all trials. Boxes show the median and quartiles, and diamonds the mean.",
            figure="variances",
        ),
        Section(
            "Easy and hard cases",
            f"The last selective tree misclassifies an easy case in at most {MAX_EASY_ERROR_RATE:.0%} of the "
            f"trials, and a hard case in at least {MIN_HARD_ERROR_RATE:.0%}, against the consensus and in "
            "any part of the split. cases.csv lists them all.",
            _summarise_by_difficulty(tables["cases"]),
        ),
        Section(
            "The easiest and the hardest cases",
            "Ties are ordered by the number of labels acquired.",
            _select_extreme_cases(tables["cases"]),
        ),
        Section(
            "Label histories",
            f"Under the selective method in trial {typical_index}, the most typical: two cases for each "
            "number of labels. histories.csv has them all.",
            _format_example_histories(tables["histories"]),
        ),
        Section(
            f"The trees of trial {typical_index}",
            "The number of training cases is in parentheses.",
            listings=_format_trees(dataset, trials[typical_index]),
        ),
    ]
    images = {
        "rounds": encode_png(plot_accuracy_by_round(tables["headline"], tables["published"])),
        "variances": encode_png(plot_reader_variance(tables["cases"]["reader_variance"].to_numpy(), trials)),
    }
    headline = _format_headline(tables["headline"])
    if (tables["trials"]["parent"] > len(trials[0].training_indices) / 2).any() and tables["grid"].empty:
        headline += " A tree's minimum parent size exceeds half of the training cases; try tune=true."
    return StudyReport("Which case needs a second opinion", headline, sections, tables, images)


def _format_headline(by_round: pd.DataFrame) -> str:
    last_round = by_round.groupby("method").last()
    descriptions = {
        VARIANCE_LOGISTIC: "relabelling by consensus variance (doubt), with a logistic model,",
        SELECTIVE_TREE: "the selective tree",
        NON_SELECTIVE_TREE: "the non-selective tree",
    }
    clauses = [
        f"{description} scores {last_round['accuracy'][method]:.1%} "
        f"with {last_round['share'][method]:.0%} of the labels"
        for method, description in descriptions.items()
    ]
    return f"Against the consensus of all readers, {'; '.join(clauses)}."


def _build_tuning_sections(grid: pd.DataFrame) -> list[Section]:
    if grid.empty:
        return []
    text = (
        "The node sizes with the best mean validation accuracy. Each trial used its own optimum, listed in "
        "trials.csv, because other trials validate on its test cases."
    )
    return [Section("Tuning", text, grid.loc[grid.groupby(["method", "round"])["accuracy"].idxmax()])]


def _summarise_by_difficulty(cases: pd.DataFrame) -> pd.DataFrame:
    means = {name: (name, "mean") for name in ("reader_variance", "labels_bought", "missed")}
    return cases.groupby("kind", as_index=False).agg(cases=("case", "size"), **means).sort_values("missed")


def _select_extreme_cases(cases: pd.DataFrame) -> pd.DataFrame:
    ranked = cases.sort_values(["missed", "labels_bought"])
    return pd.concat([ranked.head(EXTREME_CASE_COUNT), ranked.tail(EXTREME_CASE_COUNT)])


def _format_example_histories(histories: pd.DataFrame) -> pd.DataFrame:
    label_counts = (histories["bought"] != "").groupby(histories["case"]).sum().sort_values(kind="stable")
    example_ids = label_counts.groupby(label_counts).head(2).index
    examples = histories[histories["case"].isin(example_ids)]
    acquisitions = ("acquired " + examples["bought"] + "; ").where(examples["bought"] != "", "")
    examples = examples.assign(
        step=acquisitions + "label " + examples["working"] + "; tree " + examples["tree"]
    )
    by_round = examples.pivot_table("step", "case", "round", "first")
    return by_round.loc[example_ids].add_prefix("round ").reset_index()


def _format_trees(dataset: Dataset, trial: TrialResult) -> dict[str, str]:
    matrix = dataset.features.matrix
    feature_names, class_names = (
        [*matrix.vocabulary, *matrix.numeric_names],
        dataset.annotations.classes.names,
    )
    return {
        f"{method}, round {round_number}": format_tree(result.model, feature_names, class_names)
        for method, rounds in trial.published_rounds.items()
        for round_number, result in enumerate(rounds, 1)
    }
