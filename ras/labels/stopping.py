"""The stopping criterion: stability of the predictions. It needs no test labels and no labelling history."""

import numpy as np
from sklearn.metrics import cohen_kappa_score

from ras.arrays import Array
from ras.labels.classifiers import FittedClassifier, Learner


def compute_prediction_stability(
    learner: Learner,
    fitted: FittedClassifier,
    labelled: Array,
    labels: Array,
    unlabelled: Array,
    lookahead: int,
) -> float:
    """Return Cohen's kappa between the current predictions and those after a pessimistic next batch.

    Args:
        learner: Refits the classifier.
        fitted: The result of `learner.fit(labelled, labels)`.
        labelled: Case indices, shape [labelled case].
        labels: Their class indices, shape [labelled case].
        unlabelled: Case indices, shape [unlabelled case]; not empty.
        lookahead: The batch size. The cases with the smallest margin are labelled as their runner-up class.

    Returns:
        Kappa over all cases; 0 if `fitted` predicts a single class.
    """
    all_indices = np.r_[labelled, unlabelled]
    predictions = fitted.predict(all_indices)
    if not np.ptp(predictions):  # a constant model is stable only because it misses the other classes
        return 0.0
    queries = fitted.sort_by_margin(unlabelled)[:lookahead]
    refitted = learner.fit(np.r_[labelled, queries], np.r_[labels, fitted.predict_runner_up(queries)])
    return float(cohen_kappa_score(predictions, refitted.predict(all_indices)))
