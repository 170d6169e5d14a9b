"""A scikit-learn classifier bound to a design matrix, and the margins of its predictions."""

import warnings
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, clone
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.utils import get_tags

from ras.arrays import Array
from ras.errors import InputError
from ras.labels.preprocessing import DesignMatrix
from ras.memory import require_memory

# The penalty assumes the output of `embed_features`, whose rows have a norm of about 1.
DEFAULT_CLASSIFIER = LogisticRegression(alpha=1 / 3, tol=1e-3, max_iter=1000)
# With fewer labels, a fit is checked by a prediction: k-nearest neighbours rejects a small sample only then.
PREDICTION_CHECK_THRESHOLD = 50
DENSE_BYTES_PER_CELL = 24  # float64, with room for two copies


def compute_margin(scores: Array) -> Array:
    """Return the difference of the two highest `scores` [case, class], shape [case]; 1 with one class."""
    if scores.shape[1] < 2:
        return np.ones(len(scores))
    second, first = np.sort(scores, axis=1)[:, -2:].T
    return np.asarray(first - second)


@dataclass(frozen=True)
class FittedClassifier:
    """A fitted `model`. Each method takes `indices`, shape [case], of rows of `inputs`."""

    model: BaseEstimator
    inputs: DesignMatrix

    def predict(self, indices: Array) -> Array:
        """Return the predicted class indices, shape [case]."""
        return np.asarray(self.model.predict(self.inputs[indices]))

    def predict_scores(self, indices: Array) -> Array:
        """Return probabilities, or else decision values, shape [case, class], for `model.classes_`."""
        if hasattr(self.model, "predict_proba"):
            return np.asarray(self.model.predict_proba(self.inputs[indices]))
        values = self.model.decision_function(self.inputs[indices])
        return np.asarray(values if values.ndim == 2 else np.c_[-values, values])

    def predict_runner_up(self, indices: Array) -> Array:
        """Return the class with the second-highest score, shape [case]."""
        return np.asarray(self.model.classes_[np.argsort(self.predict_scores(indices), axis=1)[:, -2]])

    def sort_by_margin(self, indices: Array) -> Array:
        """Return `indices` by ascending margin, so the most uncertain case is first."""
        if not len(indices):
            return indices
        scores = self.predict_scores(indices)
        # Near certainty all margins round to 1, but the runner-up's probability still breaks the tie.
        runner_up_scores = np.sort(scores, axis=1)[:, -2:][:, 0]
        return indices[np.lexsort((-runner_up_scores, compute_margin(scores)))]


class Learner:
    """An unfitted classifier and the design matrix of all cases, for repeated fits to subsets.

    Args:
        classifier: A scikit-learn classifier. It is cloned for each fit.
        inputs: Shape [case, feature]. Converted to dense if `classifier` does not accept sparse input.

    Raises:
        InputError: If `classifier` has no class scores, or the dense matrix would not fit in memory.
    """

    def __init__(self, classifier: BaseEstimator, inputs: DesignMatrix) -> None:
        if not (hasattr(classifier, "predict_proba") or hasattr(classifier, "decision_function")):
            raise InputError(f"classifier={classifier!r} has neither predict_proba nor decision_function")
        if isinstance(inputs, sparse.csr_array) and not get_tags(classifier).input_tags.sparse:
            byte_count = DENSE_BYTES_PER_CELL * np.prod(inputs.shape)
            require_memory(byte_count, "dense counts", "choose a classifier for sparse input")
            inputs = inputs.toarray()
        self._classifier = classifier
        self.inputs = inputs

    def fit(self, indices: Array, labels: Array) -> FittedClassifier:
        """Fit the rows `indices` to `labels`, both shape [case].

        With one class or no feature, the model is constant.

        Raises:
            InputError: If the classifier rejects the training set.
        """
        model = clone(self._classifier) if np.ptp(labels) and self.inputs.shape[1] else DummyClassifier()
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "The number of unique classes")  # expected with few labels
            try:
                fitted = FittedClassifier(model.fit(self.inputs[indices], labels), self.inputs)
                if len(indices) < PREDICTION_CHECK_THRESHOLD:
                    fitted.predict_scores(indices[:1])
            except ValueError as error:
                raise InputError(f"{model!r} cannot be fitted to {len(indices):,} labels: {error}") from error
        return fitted
