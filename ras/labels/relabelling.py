"""The acquisition function for relabelling: how much one more label would change a case's expected consensus.

A case's labels follow a Dirichlet-multinomial model (a Pólya urn) whose prior comes from a classifier.
"""

import numpy as np

from ras.arrays import Array
from ras.labels.annotations import ClassSet
from ras.labels.classifiers import Learner

# The enumeration costs MAX_BRANCH_COUNT ** MAX_LOOKAHEAD; it is exact for four readers and four classes.
MAX_LOOKAHEAD = 3  # future labels per case
MAX_BRANCH_COUNT = 4  # most probable classes per future label


def predict_reader_probabilities(learner: Learner, indices: Array, votes: Array) -> Array:
    """Predict the distribution of a reader's label from the features, with one training example per label.

    Args:
        learner: A classifier with `predict_proba`.
        indices: The cases to fit and predict, shape [case].
        votes: Their label counts, shape [case, class].

    Returns:
        Probabilities, shape [case, class]; 0 for a class without a label.
    """
    rows, labels = np.nonzero(votes)
    repeats = votes[rows, labels]
    fitted = learner.fit(indices[rows].repeat(repeats), labels.repeat(repeats))
    probabilities = np.zeros(votes.shape)
    probabilities[:, fitted.model.classes_] = fitted.predict_scores(indices)
    return probabilities


def compute_consensus_variance(
    votes: Array, prior: Array, remaining_readers: Array, classes: ClassSet
) -> Array:
    """Return the variance of `predict_consensus` over the next label, summed over the classes.

    Args:
        votes: Label counts, shape [case, class].
        prior: Dirichlet pseudo-counts, shape [case, class].
        remaining_readers: The number of labels that the final consensus will add, shape [case].
        classes: Defines how ties resolve.

    Returns:
        Shape [case]; exactly 0 where no further label can change the consensus.
    """
    outcomes = _enumerate_next_labels(votes, prior, remaining_readers.clip(max=MAX_LOOKAHEAD), classes)
    mean = sum(probability * consensus for probability, consensus in outcomes)
    variance: Array = np.sum(
        [probability * (consensus - mean) ** 2 for probability, consensus in outcomes], axis=(0, 2)
    )
    return variance.round(12)  # removes round-off, so that callers can test for 0


def predict_consensus(votes: Array, prior: Array, remaining_readers: Array, classes: ClassSet) -> Array:
    """Return the distribution of the final consensus, shape [case, class].

    The arguments are those of `compute_consensus_variance`.
    """
    if not remaining_readers.any():
        return np.arange(len(classes)) == classes.aggregate_votes(votes)[:, None]
    outcomes = _enumerate_next_labels(votes, prior, remaining_readers, classes)
    return np.asarray(sum(probability * consensus for probability, consensus in outcomes))


def _enumerate_next_labels(
    votes: Array, prior: Array, remaining_readers: Array, classes: ClassSet
) -> list[tuple[Array, Array]]:
    """Return each next label's probability [case, 1] and resulting consensus distribution [case, class]."""
    posterior = prior + votes
    top_classes = np.argsort(-posterior, axis=1, kind="stable")[:, :MAX_BRANCH_COUNT]
    probabilities = np.take_along_axis(posterior, top_classes, axis=1)
    probabilities /= probabilities.sum(axis=1, keepdims=True)
    new_votes = (top_classes.T[..., None] == np.arange(len(classes))) & (remaining_readers > 0)[:, None]
    remaining_after = (remaining_readers - 1).clip(min=0)
    return [
        (probability[:, None], predict_consensus(votes + new_vote, prior, remaining_after, classes))
        for probability, new_vote in zip(probabilities.T, new_votes, strict=True)
    ]
