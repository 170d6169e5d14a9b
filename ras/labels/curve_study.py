"""The learning-curve study: simulate random and margin sampling on a pool, and score a held-out fold."""

import math
from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestClassifier
from sklearn.naive_bayes import MultinomialNB
from sklearn.svm import LinearSVC

from ras.arrays import Array
from ras.config.labels import CurveSettings
from ras.cross_validation import run_tasks
from ras.errors import InputError
from ras.labels.classifiers import DEFAULT_CLASSIFIER, FittedClassifier, Learner
from ras.labels.dataset import Dataset
from ras.labels.naive_bayes import compute_query_order
from ras.labels.preprocessing import discretise_features, embed_features
from ras.labels.stopping import compute_prediction_stability

# Values of the output columns `model` and `order`.
NAIVE_BAYES, LOGISTIC = "naive Bayes", "logistic"
RANDOM, MARGIN = "random", "margin"
CHECKPOINT_COUNT = 60  # per curve; each costs a refit, and their spacing is the logistic model's batch size
TRANSFER_POOL_DIVISOR = 3  # classifiers are compared at a third of the pool; at its end all orders are equal


class PoolSplit(NamedTuple):
    """Case indices of the unlabelled pool, in random order, and of the test fold."""

    pool: Array
    test: Array


class CurveResults(NamedTuple):
    """The results of all folds.

    Attributes:
        points: The learning curves, with the columns fold, model, order, start, labels, accuracy and stop.
        transfer: Each classifier's accuracy on each query strategy's labels, with the columns fold, chooser,
            classifier, labels and accuracy.
    """

    points: pd.DataFrame
    transfer: pd.DataFrame


def run_curve_study(dataset: Dataset, settings: CurveSettings) -> CurveResults:
    """Simulate active learning in each fold of the fully labelled `dataset`.

    Raises:
        InputError: If there are too few cases for `settings.folds`, or a seed set is as large as the pool.
    """
    splits = draw_pool_splits(dataset, settings)
    seed_size, pool_size = max(settings.starts), len(splits[0].pool)
    if seed_size >= pool_size:
        raise InputError(
            f"starts= has a seed set of {seed_size}; it must be below the pool size, {pool_size}"
        )
    fold_results = run_tasks("folds", partial(_evaluate_fold, dataset, settings), splits, settings.jobs)
    tables = (
        pd.concat(dict(enumerate(frames)), names=["fold"]) for frames in zip(*fold_results, strict=True)
    )
    return CurveResults(*(table.reset_index("fold").reset_index(drop=True) for table in tables))


def draw_pool_splits(dataset: Dataset, settings: CurveSettings) -> list[PoolSplit]:
    """Return one split per fold and repeat. All pools have the same size, so that curves can be averaged."""
    rng, splits = np.random.default_rng(settings.seed), []
    for _ in range(settings.repeats):
        folds = dataset.draw_folds(settings.folds, rng)
        for fold in np.unique(folds):
            splits.append(
                PoolSplit(rng.permutation(np.flatnonzero(folds != fold)), np.flatnonzero(folds == fold))
            )
    pool_size = min(settings.pool, *(len(split.pool) for split in splits))
    return [PoolSplit(pool[:pool_size], test) for pool, test in splits]


def compute_checkpoints(pool_size: int, seed_sizes: tuple[int, ...]) -> Array:
    """Return the ascending label counts at which a learning curve is evaluated."""
    step = math.ceil(pool_size / CHECKPOINT_COUNT)
    checkpoints: Array = np.unique(
        [*seed_sizes, *range(0, pool_size, step), pool_size // TRANSFER_POOL_DIVISOR, pool_size]
    )
    return checkpoints[checkpoints >= min(seed_sizes)]


class PoolSimulation:
    """Pool-based active learning on one split. Cases are reindexed: first the pool, then the test fold."""

    def __init__(self, dataset: Dataset, split: PoolSplit, settings: CurveSettings) -> None:
        indices = np.r_[split.pool, split.test]
        self._settings = settings
        self.pool = np.arange(len(split.pool))
        self._test = np.arange(len(split.pool), len(indices))
        self.labels = dataset.annotations.select_cases(indices).consensus
        self.matrix = dataset.features.select_cases(indices).matrix
        self.counts = discretise_features(self.matrix, self.pool)
        self.naive_bayes = Learner(MultinomialNB(), self.counts)

    def fit_learner(self, learner: Learner, labelled: Array) -> FittedClassifier:
        """Fit `learner` to the consensus labels of the pool indices `labelled`."""
        return learner.fit(labelled, self.labels[labelled])

    def compute_test_accuracy(self, fitted: FittedClassifier) -> float:
        """Return the accuracy of `fitted` against the consensus labels of the test fold."""
        return float(np.mean(fitted.predict(self._test) == self.labels[self._test]))

    def compute_naive_bayes_order(self, seed_size: int) -> Array:
        """Return the pool indices in the order in which naive Bayes queries them after the seed set."""
        return compute_query_order(self.counts[self.pool], self.labels[self.pool], seed_size)

    def compute_learning_curve(
        self,
        learner: Learner,
        order: Array,
        checkpoints: Array,
        *,
        rerank: bool = False,
        mark_stop: bool = False,
    ) -> Iterator[dict[str, Any]]:
        """Yield `labels`, `accuracy` and `stop` at each checkpoint.

        Args:
            learner: The classifier to fit.
            order: Pool indices in query order, shape [pool case].
            checkpoints: Ascending label counts.
            rerank: After each fit, sort the unlabelled part of `order` by margin, in place.
            mark_stop: Set `stop` at the first checkpoint that meets the stopping criterion or ends the pool.
        """
        for label_count in checkpoints:
            fitted = self.fit_learner(learner, order[:label_count])
            if rerank:
                order[label_count:] = fitted.sort_by_margin(np.sort(order[label_count:]))
            stop = mark_stop and self._should_stop(learner, fitted, order[:label_count], order[label_count:])
            mark_stop = mark_stop and not stop
            yield {"labels": label_count, "accuracy": self.compute_test_accuracy(fitted), "stop": stop}

    def _should_stop(
        self, learner: Learner, fitted: FittedClassifier, labelled: Array, unlabelled: Array
    ) -> bool:
        if not len(unlabelled):
            return True
        kappa = compute_prediction_stability(
            learner, fitted, labelled, self.labels[labelled], unlabelled, self._settings.stop_lookahead
        )
        return kappa >= self._settings.stop_kappa


def _evaluate_fold(dataset: Dataset, settings: CurveSettings, split: PoolSplit) -> CurveResults:
    simulation = PoolSimulation(dataset, split, settings)
    pool = simulation.pool
    embedding = embed_features(simulation.matrix, pool, settings.topics)
    checkpoints = compute_checkpoints(len(pool), settings.starts)
    learners = {NAIVE_BAYES: simulation.naive_bayes, LOGISTIC: Learner(DEFAULT_CLASSIFIER, embedding)}
    query_orders, rows = {RANDOM: pool}, []
    for model, learner in learners.items():
        random_curve = list(simulation.compute_learning_curve(learner, pool, checkpoints))
        for seed_size in sorted(set(settings.starts)):
            order = simulation.compute_naive_bayes_order(seed_size) if model == NAIVE_BAYES else pool.copy()
            margin_curve = simulation.compute_learning_curve(
                learner,
                order,
                checkpoints[checkpoints >= seed_size],
                rerank=model == LOGISTIC,
                mark_stop=True,
            )
            for strategy, curve in {RANDOM: random_curve, MARGIN: margin_curve}.items():
                condition = {"model": model, "order": strategy, "start": seed_size}
                rows += [condition | point for point in curve if point["labels"] >= seed_size]
            query_orders.setdefault(f"{MARGIN}, {model}", order)  # that of the smallest seed set

    learners["linear SVM"] = Learner(LinearSVC(random_state=settings.seed), embedding)
    learners["random forest"] = Learner(RandomForestClassifier(random_state=settings.seed), embedding)
    label_count = checkpoints[checkpoints >= len(pool) // TRANSFER_POOL_DIVISOR][0]
    transfer_rows = [
        {
            "chooser": strategy,
            "classifier": classifier,
            "labels": label_count,
            "accuracy": simulation.compute_test_accuracy(
                simulation.fit_learner(learner, order[:label_count])
            ),
        }
        for strategy, order in query_orders.items()
        for classifier, learner in learners.items()
    ]
    return CurveResults(pd.DataFrame(rows), pd.DataFrame(transfer_rows))
