"""Summary tables of the second-opinion study."""

import numpy as np
import pandas as pd

from ras.labels.dataset import Dataset
from ras.labels.opinion_study import (
    NON_SELECTIVE_LOGISTIC,
    NON_SELECTIVE_TREE,
    PUBLISHED_METHODS,
    RANDOM_LOGISTIC,
    RANDOM_TREE,
    SELECTIVE_TREE,
    VARIANCE_LOGISTIC,
    TrialResult,
)
from ras.metrics.statistics import summarise_estimates

CONTRASTS = (
    (VARIANCE_LOGISTIC, NON_SELECTIVE_TREE),
    (VARIANCE_LOGISTIC, NON_SELECTIVE_LOGISTIC),
    (VARIANCE_LOGISTIC, RANDOM_LOGISTIC),
    (SELECTIVE_TREE, NON_SELECTIVE_TREE),
    (SELECTIVE_TREE, RANDOM_TREE),
)
# Bounds on the fraction of trials in which the last selective tree misclassifies a case.
MAX_EASY_ERROR_RATE, MIN_HARD_ERROR_RATE = 0.1, 0.9


def build_opinion_tables(dataset: Dataset, trials: list[TrialResult]) -> dict[str, pd.DataFrame]:
    """Return the output tables by the stem of their CSV file. `grid` is empty without tuning."""
    scores = pd.concat([trial.scores for trial in trials], ignore_index=True)
    published = scores[scores["method"].isin(PUBLISHED_METHODS)]
    published = published.assign(
        labels=published["published_labels"],
        share=published["published_labels"] / published["published_labels"].max(),
        accuracy=published["published_accuracy"],
    )
    return {
        "headline": _summarise_by_round(scores),
        "published": _summarise_by_round(published),
        "contrasts": _summarise_contrasts(scores),
        "cases": _summarise_cases(dataset, trials),
        "histories": _build_label_histories(dataset, trials[find_typical_trial(trials)]),
        "grid": _average_grid_scores(trials),
        "trials": scores,
    }


def find_typical_trial(trials: list[TrialResult]) -> int:
    """Return the index of the trial whose published-protocol accuracies are nearest to the means."""
    accuracies = np.array([trial.scores["published_accuracy"].dropna() for trial in trials])
    return int(np.linalg.norm(accuracies - accuracies.mean(axis=0), axis=1).argmin())


def _summarise_by_round(scores: pd.DataFrame) -> pd.DataFrame:
    scores = scores.assign(gain=scores.groupby(["trial", "method"])["accuracy"].diff())
    table = summarise_estimates(scores, ["method", "round"], ["labels", "share", "accuracy", "gain"])
    return table.drop(columns=["labels_interval", "share_interval"])


def _summarise_contrasts(scores: pd.DataFrame) -> pd.DataFrame:
    accuracy = scores[scores["round"] == scores["round"].max()].pivot_table("accuracy", "trial", "method")
    differences = [
        pd.DataFrame(
            {"method": method, "against": baseline, "difference": accuracy[method] - accuracy[baseline]}
        )
        for method, baseline in CONTRASTS
    ]
    return summarise_estimates(pd.concat(differences), ["method", "against"], ["difference"])


def _summarise_cases(dataset: Dataset, trials: list[TrialResult]) -> pd.DataFrame:
    annotations = dataset.annotations
    last_rounds = [trial.published_rounds[SELECTIVE_TREE][-1] for trial in trials]
    error_rate = np.mean([result.predictions for result in last_rounds] != annotations.consensus, axis=0)
    is_easy, is_hard = error_rate <= MAX_EASY_ERROR_RATE, error_rate >= MIN_HARD_ERROR_RATE
    return pd.DataFrame(
        {
            "case": dataset.features.ids,
            "consensus": np.array(annotations.classes.names)[annotations.consensus],
            "reader_variance": annotations.classes.compute_reader_variance(annotations.votes),
            "labels_bought": np.mean([result.label_counts for result in last_rounds], axis=0),
            "missed": error_rate,
            "kind": np.select([is_easy, is_hard], ["easy", "hard"], "between"),
        }
    )


def _build_label_histories(dataset: Dataset, trial: TrialResult) -> pd.DataFrame:
    """Return one row per case and round of the selective method."""
    class_names, case_count = np.array(dataset.annotations.classes.names), len(dataset.features)
    previous_counts, frames = np.zeros(case_count, int), []
    for round_number, result in enumerate(trial.published_rounds[SELECTIVE_TREE], 1):
        latest_labels = class_names[trial.reader_labels[np.arange(case_count), result.label_counts - 1]]
        columns = {
            "case": dataset.features.ids,
            "round": round_number,
            "bought": np.where(result.label_counts > previous_counts, latest_labels, ""),
            "working": class_names[result.working_labels],
            "tree": class_names[result.predictions],
        }
        frames.append(pd.DataFrame(columns))
        previous_counts = result.label_counts
    return pd.concat(frames).sort_values(["case", "round"], ignore_index=True)


def _average_grid_scores(trials: list[TrialResult]) -> pd.DataFrame:
    """Return the mean validation accuracy of each pair of node sizes."""
    grids = [
        result.grid_scores.reset_index().assign(method=method, round=round_number)
        for trial in trials
        for method, rounds in trial.published_rounds.items()
        for round_number, result in enumerate(rounds, 1)
        if result.grid_scores is not None
    ]
    if not grids:
        return pd.DataFrame()
    return pd.concat(grids).groupby(["method", "round", "parent", "child"], as_index=False).mean()
