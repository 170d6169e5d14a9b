"""One trial of the second-opinion study: a data split, a reader order, and the relabelling strategies."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator

from ras.arrays import Array
from ras.config.labels import OpinionSettings
from ras.errors import InputError
from ras.labels.classifiers import DEFAULT_CLASSIFIER, Learner
from ras.labels.dataset import Dataset
from ras.labels.decision_trees import fit_decision_tree, score_size_grid
from ras.labels.preprocessing import embed_features, impute_features
from ras.labels.relabelling import compute_consensus_variance, predict_reader_probabilities

# The published 60/30/10 split.
FOLD_COUNT = 10
TRAINING_FOLDS, TEST_FOLDS, VALIDATION_FOLDS = range(6), range(6, 9), [9]
NO_LABEL = -1
# Of the labels after each case's first. With four readers the total is 47%, the published method's cost.
DEFAULT_RELABEL_FRACTION = 22 / 75


class RoundResult(NamedTuple):
    """The state after one round of labelling.

    Attributes:
        label_counts: The number of labels acquired so far, shape [case].
        working_labels: Their majority vote, shape [case].
        predictions: The class indices that `model` predicts, shape [case].
        model: The classifier fitted to the working labels of the training cases.
        grid_scores: The result of `score_size_grid`, if the model is a tuned tree.
    """

    label_counts: Array
    working_labels: Array
    predictions: Array
    model: BaseEstimator
    grid_scores: pd.Series | None = None


type FitFunction = Callable[[int, Array], RoundResult]  # (round index, label counts) -> result
type QueryStrategy = Callable[[int, RoundResult], Array]  # (round index, previous result) -> case indices


class RelabellingTrial:
    """Simulates repeated labelling. `fit_*` methods are `FitFunction`s, and `select_*` are `QueryStrategy`s.

    Args:
        dataset: Cases with at least one label each.
        settings: The study's settings.
        trial_index: Seeds the split and the reader order, with `settings.seed`.

    Attributes:
        reader_labels: Class indices in acquisition order, padded with `NO_LABEL`, shape [case, reader].
        reader_counts: The number of labels in the dataset, shape [case].
        max_label_counts: The number of those that may be acquired, shape [case].

    Raises:
        InputError: If there are too few cases to split.
    """

    def __init__(self, dataset: Dataset, settings: OpinionSettings, trial_index: int) -> None:
        self._settings = settings
        self._rng = np.random.default_rng([settings.seed, trial_index])
        folds = dataset.draw_folds(FOLD_COUNT, self._rng)
        self.training_indices = np.flatnonzero(np.isin(folds, TRAINING_FOLDS))
        self.test_indices = np.flatnonzero(np.isin(folds, TEST_FOLDS))
        self.validation_indices = np.flatnonzero(np.isin(folds, VALIDATION_FOLDS))

        self.classes = dataset.annotations.classes
        self.reader_counts = dataset.annotations.label_counts
        self.max_label_counts = self.reader_counts.clip(max=settings.readers)
        self.round_count = int(self.max_label_counts.max())
        self.reader_labels = _shuffle_reader_labels(dataset.annotations.votes, self._rng)

        matrix = dataset.features.matrix
        self._tree_inputs = impute_features(matrix, self.training_indices)
        self.logistic = Learner(
            DEFAULT_CLASSIFIER, embed_features(matrix, self.training_indices, settings.topics)
        )

    def run_rounds(self, fit_model: FitFunction, select_cases: QueryStrategy) -> list[RoundResult]:
        """Acquire one label per case, then per round one more for each selected case, while available."""
        rounds = [fit_model(0, np.ones(len(self.max_label_counts), int))]
        for round_index in range(1, self.round_count):
            label_counts = rounds[-1].label_counts.copy()
            label_counts[select_cases(round_index, rounds[-1])] += 1
            rounds.append(fit_model(round_index, np.minimum(label_counts, self.max_label_counts)))
        return rounds

    def count_votes(self, label_counts: Array) -> Array:
        """Return the votes, shape [case, class], of each case's first `label_counts` [case] readers."""
        cases, readers = np.nonzero(np.arange(self.reader_labels.shape[1]) < label_counts[:, None])
        votes = np.zeros((len(label_counts), len(self.classes)), int)
        np.add.at(votes, (cases, self.reader_labels[cases, readers]), 1)
        return votes

    def fit_tree(
        self, node_sizes: Sequence[tuple[int, int]], round_index: int, label_counts: Array
    ) -> RoundResult:
        """Fit a tree. `node_sizes` has the minimum (parent, child) sizes by round; tuning overrides them."""
        inputs, labels = self._tree_inputs, self.classes.aggregate_votes(self.count_votes(label_counts))
        training_set = inputs[self.training_indices], labels[self.training_indices]
        grid_scores, sizes = None, node_sizes[min(round_index, len(node_sizes) - 1)]
        if self._settings.tune:
            validation = self.validation_indices
            grid_scores = score_size_grid(*training_set, inputs[validation], labels[validation])
            sizes = grid_scores.index[int(grid_scores.argmax())]
        tree = fit_decision_tree(*training_set, *sizes)
        return RoundResult(label_counts, labels, tree.predict(inputs), tree, grid_scores)

    def fit_logistic(self, _round_index: int, label_counts: Array) -> RoundResult:
        """Fit the default classifier to the working labels of the training cases."""
        labels = self.classes.aggregate_votes(self.count_votes(label_counts))
        fitted = self.logistic.fit(self.training_indices, labels[self.training_indices])
        return RoundResult(label_counts, labels, fitted.predict(np.arange(len(labels))), fitted.model)

    def select_all(self, _round_index: int, previous: RoundResult) -> Array:
        """Select every case: the non-selective method."""
        return np.arange(len(previous.label_counts))

    def select_misclassified(self, _round_index: int, previous: RoundResult) -> Array:
        """Select the cases whose prediction differs from their working label: the selective method."""
        return np.flatnonzero(previous.predictions != previous.working_labels)

    def select_at_random(
        self,
        matched_rounds: Sequence[RoundResult],
        candidates: Array,
        round_index: int,
        previous: RoundResult,
    ) -> Array:
        """Select random `candidates`, so that their total label count equals that in `matched_rounds`."""
        can_relabel = previous.label_counts < self.max_label_counts
        query_count = (matched_rounds[round_index].label_counts - previous.label_counts)[candidates].sum()
        return self._rng.permutation(candidates[can_relabel[candidates]])[:query_count]

    def select_by_consensus_variance(self, round_index: int, previous: RoundResult) -> Array:
        """Select the training cases with the highest consensus variance, with an even budget per round.

        Raises:
            InputError: If `settings.share` is below one label per case.
        """
        training = self.training_indices
        votes = self.count_votes(previous.label_counts)[training]
        remaining_readers = (self.reader_counts - previous.label_counts)[training]
        prior = self._settings.prior_weight * predict_reader_probabilities(self.logistic, training, votes)
        variances = compute_consensus_variance(votes, prior, remaining_readers, self.classes)
        round_budget = (self._compute_label_budget() - votes.sum()) // (self.round_count - round_index)
        query_count = min(round_budget, np.count_nonzero(variances))
        return training[np.argsort(-variances, kind="stable")[:query_count]]

    def _compute_label_budget(self) -> int:
        share, case_count = self._settings.share, len(self.training_indices)
        total = self.max_label_counts[self.training_indices].sum()
        budget = share * total if share else case_count + DEFAULT_RELABEL_FRACTION * (total - case_count)
        if budget < case_count:
            raise InputError(
                f"share={share} is below the cost of one label per case, {case_count / total:.0%}"
            )
        return int(budget + 1e-6)  # round-off must not lose a label


def _shuffle_reader_labels(votes: Array, rng: np.random.Generator) -> Array:
    """Expand `votes` [case, class] to labels [case, reader] in random order, padded with `NO_LABEL`."""
    cases, labels = (indices.repeat(votes[votes > 0]) for indices in np.nonzero(votes))
    readers = np.arange(len(cases)) - np.searchsorted(cases, cases)
    reader_labels = np.full((len(votes), votes.sum(axis=1).max()), NO_LABEL)
    reader_labels[cases, readers] = labels[np.lexsort((rng.random(len(cases)), cases))]
    return reader_labels
