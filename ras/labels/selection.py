"""Query selection for `ras labels next`: diversity sampling, margin sampling and relabelling."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.metrics import pairwise_distances_argmin_min

from ras.arrays import Array
from ras.config.labels import NextSettings
from ras.labels.annotations import Annotations
from ras.labels.classifiers import DEFAULT_CLASSIFIER, FittedClassifier, Learner
from ras.labels.dataset import Dataset
from ras.labels.preprocessing import embed_features, impute_features
from ras.labels.relabelling import compute_consensus_variance, predict_reader_probabilities
from ras.labels.stopping import compute_prediction_stability
from ras.tables.table import Table

OUTPUT_COLUMNS = ["case", "reason", "prediction"]
MIN_CONSENSUS_READERS = 3  # the smallest panel in which a majority can overrule one reader
INITIAL_SQUARED_DISTANCE = 1e9  # finite, so that the first k-means++ draw is uniform

# Part of the output format: `is_selection_unedited` parses these in files from earlier versions too.
INITIAL_SAMPLE_REASON = "unread: a varied first sample"
DIVERSITY_REASON = "unread: unlike the cases read so far"
MARGIN_REASON_PREFIX = "unread: a close call between "
PREDICTION_SEPARATOR = "; the model says "


@dataclass(frozen=True)
class CaseSelection:
    """The result of one active-learning round.

    Attributes:
        cases: The cases to label next, with the columns `case`, `reason` and `prediction`.
        stop: Whether the stopping criterion is met.
        why: An explanation of `stop`.
    """

    cases: pd.DataFrame
    stop: bool
    why: str


def select_next_cases(
    dataset: Dataset, settings: NextSettings, classifier: BaseEstimator | None = None
) -> CaseSelection:
    """Select up to `settings.n` cases, and evaluate the stopping criterion.

    Args:
        dataset: Labelled and unlabelled cases.
        settings: Batch size, relabelling limits and stopping criterion.
        classifier: Replaces the default classifier, except for ranking the cases to relabel.

    Raises:
        InputError: If `classifier` has no class scores, or cannot be fitted to the labels.
    """
    matrix, annotations = dataset.features.matrix, dataset.annotations
    class_names = annotations.classes.names
    all_indices = np.arange(len(dataset.features))
    labelled = all_indices[annotations.label_counts > 0]
    unlabelled = all_indices[annotations.label_counts == 0]

    default_learner = Learner(DEFAULT_CLASSIFIER, embed_features(matrix, all_indices, settings.topics))
    learner = default_learner
    if classifier is not None:
        learner = Learner(classifier, impute_features(matrix, all_indices))
    labels = annotations.consensus[labelled] if len(labelled) else np.empty(0, int)
    fitted = learner.fit(labelled, labels) if len(labelled) else None

    relabel_reasons = _select_for_relabelling(default_learner, annotations, labelled, settings)
    query_count = settings.n - len(relabel_reasons)
    rng = np.random.default_rng(settings.seed)
    if fitted and np.ptp(labels):
        query_reasons = _select_by_margin(fitted, rng.permutation(unlabelled), query_count, class_names)
        kappa = 1.0
        if len(unlabelled):
            kappa = compute_prediction_stability(
                learner, fitted, labelled, labels, unlabelled, settings.stop_lookahead
            )
        stop, explanation = kappa >= settings.stop_kappa, _describe_stability(kappa, settings)
    else:
        queries = _sample_by_diversity(default_learner.inputs, labelled, unlabelled, query_count, rng)
        query_reasons = dict.fromkeys(queries, DIVERSITY_REASON if len(labelled) else INITIAL_SAMPLE_REASON)
        stop = False
        explanation = "The labels have only one class." if len(labelled) else "There are no labels yet."
    if not len(unlabelled):
        stop = not relabel_reasons
        explanation = "Every case is labelled" + ("." if stop else ", but some have an uncertain consensus.")

    return CaseSelection(
        _build_output_table(dataset, query_reasons | relabel_reasons, fitted), stop, explanation
    )


def is_selection_unedited(saved_selection: Table) -> bool:
    """Return whether each saved prediction matches its reason, so that no label was typed over it."""
    reasons, predictions = (saved_selection.select(name).get_texts() for name in OUTPUT_COLUMNS[1:])
    return all(
        reason.startswith(f"{MARGIN_REASON_PREFIX}{prediction} and ")
        or reason.endswith(f"{PREDICTION_SEPARATOR}{prediction}")
        if prediction
        else reason in (INITIAL_SAMPLE_REASON, "")
        for reason, prediction in zip(reasons, predictions.str.removeprefix("'"), strict=True)
    )


def _build_output_table(
    dataset: Dataset, reasons: dict[int, str], fitted: FittedClassifier | None
) -> pd.DataFrame:
    indices = np.array(list(reasons), dtype=int)
    class_names = np.array(dataset.annotations.classes.names, dtype=object)
    predictions = class_names[fitted.predict(indices)] if fitted and reasons else [None] * len(indices)
    full_reasons = list(map(_append_prediction, reasons.values(), predictions))
    columns = (dataset.features.ids[indices], full_reasons, predictions)
    return pd.DataFrame(dict(zip(OUTPUT_COLUMNS, columns, strict=True)), dtype=str)


def _append_prediction(reason: str, prediction: str | None) -> str:
    """Make `reason` name the prediction, so that an edit of the prediction column can be detected."""
    if prediction is None or reason.startswith(MARGIN_REASON_PREFIX):
        return reason
    return f"{reason}{PREDICTION_SEPARATOR}{prediction}"


def _select_by_margin(
    fitted: FittedClassifier, unlabelled: Array, query_count: int, class_names: list[str]
) -> dict[int, str]:
    """Return the reason for each of the `query_count` cases with the smallest margin, by case index."""
    queries = fitted.sort_by_margin(unlabelled)[:query_count]
    if not len(queries):
        return {}
    top_two_columns = np.argsort(-fitted.predict_scores(queries), axis=1, kind="stable")[:, :2]
    return {
        index: f"{MARGIN_REASON_PREFIX}{class_names[first]} and {class_names[second]}"
        for index, (first, second) in zip(queries, fitted.model.classes_[top_two_columns], strict=True)
    }


def _sample_by_diversity(
    embedding: Array, labelled: Array, unlabelled: Array, query_count: int, rng: np.random.Generator
) -> list[int]:
    """k-means++ seeding: sample by the squared distance to the nearest labelled or sampled case."""
    if not len(unlabelled):
        return []
    points = embedding[unlabelled]
    squared_norms = (points**2).sum(axis=1)
    squared_distances = np.full(len(unlabelled), INITIAL_SQUARED_DISTANCE)
    if len(labelled):
        squared_distances = pairwise_distances_argmin_min(points, embedding[labelled])[1] ** 2
    sampled = []
    for _ in range(min(query_count, len(unlabelled))):
        index = np.argmax(squared_distances / rng.exponential(size=len(unlabelled)))
        sampled.append(index)
        distances_to_sample = squared_norms + squared_norms[index] - 2 * points @ points[index]
        squared_distances = np.minimum(squared_distances, distances_to_sample.clip(min=0))
        squared_distances[index] = -1  # below that of a duplicate point, so it is not sampled again
    return list(unlabelled[sampled])


def _select_for_relabelling(
    learner: Learner, annotations: Annotations, labelled: Array, settings: NextSettings
) -> dict[int, str]:
    """Return the reason for each labelled case with the highest consensus variance, by case index."""
    if not settings.second_opinions or not len(labelled):
        return {}
    votes, label_counts = annotations.votes[labelled], annotations.label_counts[labelled]
    panel_size = max(settings.readers, MIN_CONSENSUS_READERS)
    remaining_readers = np.where(label_counts < settings.readers, panel_size - label_counts, 0)
    probabilities = predict_reader_probabilities(learner, labelled, votes)
    prior = settings.prior_weight * probabilities
    variances = compute_consensus_variance(votes, prior, remaining_readers, annotations.classes)
    query_count = min(settings.second_opinions, settings.n, np.count_nonzero(variances))
    queries = np.argsort(-variances, kind="stable")[:query_count]
    reasons = np.select(
        [votes.max(axis=1) < label_counts, probabilities.argmax(axis=1) != votes.argmax(axis=1)],
        ["its readers disagree", "its features point to another class"],
        "another reader could well differ",
    )
    return {labelled[index]: f"second opinion: {reasons[index]}" for index in queries}


def _describe_stability(kappa: float, settings: NextSettings) -> str:
    return (
        f"If the {settings.stop_lookahead} cases with the smallest margin were labelled as their runner-up "
        "class, the predictions would agree with the current ones at a kappa of "
        f"{np.floor(100 * kappa) / 100:.2f}; the threshold is stop_kappa={settings.stop_kappa}."
    )
