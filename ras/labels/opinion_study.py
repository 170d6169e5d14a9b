"""The second-opinion study: run each relabelling method in each trial, and score its rounds."""

from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from ras.arrays import Array
from ras.config.labels import OpinionSettings
from ras.cross_validation import run_tasks
from ras.errors import InputError
from ras.labels.dataset import Dataset
from ras.labels.opinion_trial import RelabellingTrial, RoundResult

# Values of the output column `method`: the query strategy, then the model.
NON_SELECTIVE_TREE = "non-selective, tree"
SELECTIVE_TREE = "selective, tree"
RANDOM_TREE = "random, tree"
NON_SELECTIVE_LOGISTIC = "non-selective, logistic"
VARIANCE_LOGISTIC = "doubt, logistic"
RANDOM_LOGISTIC = "random, logistic"
PUBLISHED_METHODS = (NON_SELECTIVE_TREE, SELECTIVE_TREE)


class TrialResult(NamedTuple):
    """The outcome of one trial.

    Attributes:
        scores: One row per method and round.
        published_rounds: The rounds of each of `PUBLISHED_METHODS`.
        reader_labels: Class indices in acquisition order, shape [case, reader].
        training_indices: The training cases.
    """

    scores: pd.DataFrame
    published_rounds: dict[str, list[RoundResult]]
    reader_labels: Array
    training_indices: Array


def run_opinion_study(dataset: Dataset, settings: OpinionSettings) -> list[TrialResult]:
    """Run `settings.trials` trials on the fully labelled `dataset`.

    Raises:
        InputError: If no case has two labels, the cases are too few to split, or `share` is too low.
    """
    if dataset.annotations.label_counts.max() < 2:
        raise InputError("every case has 1 label; this study requires a row for each reader of a case")
    return run_tasks("trials", partial(_run_trial, dataset, settings), range(settings.trials), settings.jobs)


def _run_trial(dataset: Dataset, settings: OpinionSettings, trial_index: int) -> TrialResult:
    trial = RelabellingTrial(dataset, settings, trial_index)
    training, test = trial.training_indices, trial.test_indices
    tree_indices = np.r_[training, trial.validation_indices] if settings.tune else training
    fit_selective_tree = partial(trial.fit_tree, settings.selective)
    selective_rounds = trial.run_rounds(fit_selective_tree, trial.select_misclassified)
    variance_rounds = trial.run_rounds(trial.fit_logistic, trial.select_by_consensus_variance)
    tree_methods = {
        NON_SELECTIVE_TREE: trial.run_rounds(
            partial(trial.fit_tree, settings.non_selective), trial.select_all
        ),
        SELECTIVE_TREE: selective_rounds,
        RANDOM_TREE: trial.run_rounds(
            fit_selective_tree, partial(trial.select_at_random, selective_rounds, tree_indices)
        ),
    }
    logistic_methods = {
        NON_SELECTIVE_LOGISTIC: trial.run_rounds(trial.fit_logistic, trial.select_all),
        VARIANCE_LOGISTIC: variance_rounds,
        RANDOM_LOGISTIC: trial.run_rounds(
            trial.fit_logistic, partial(trial.select_at_random, variance_rounds, training)
        ),
    }

    test_consensus, rows = dataset.annotations.consensus[test], []
    for method, rounds in (tree_methods | logistic_methods).items():
        # A method's cost is the labels that it trains or tunes on.
        cost_indices = tree_indices if method in tree_methods else training
        for round_number, result in enumerate(rounds, 1):
            predictions, label_count = result.predictions[test], result.label_counts[cost_indices].sum()
            row = {
                "trial": trial_index,
                "method": method,
                "round": round_number,
                "labels": label_count,
                "share": label_count / trial.max_label_counts[cost_indices].sum(),
                "accuracy": np.mean(predictions == test_consensus),
            }
            if method in PUBLISHED_METHODS:
                row["published_labels"] = result.label_counts.sum()
                row["published_accuracy"] = np.mean(predictions == result.working_labels[test])
            if method in tree_methods:
                row |= {"parent": result.model.min_samples_split, "child": result.model.min_samples_leaf}
            rows.append(row)
    published_rounds = {method: tree_methods[method] for method in PUBLISHED_METHODS}
    return TrialResult(pd.DataFrame(rows), published_rounds, trial.reader_labels, training)
