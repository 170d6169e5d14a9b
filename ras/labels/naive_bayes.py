"""Margin sampling with multinomial naive Bayes, updated after every label (Dligach, Miller and Savova)."""

import numpy as np
from scipy import sparse

from ras.arrays import Array
from ras.labels.classifiers import compute_margin


def compute_query_order(counts: sparse.csr_array, labels: Array, seed_size: int) -> Array:
    """Return the order in which margin sampling labels a pool.

    The result equals that of refitting scikit-learn's `MultinomialNB()` after each query, but only the class
    of the new label is recomputed.

    Args:
        counts: Feature counts, shape [case, feature].
        labels: Class indices, shape [case]. A label is used only once its case has been queried.
        seed_size: The first `seed_size` cases are the seed set.

    Returns:
        A permutation of the case indices, shape [case].
    """
    case_count, feature_count = counts.shape
    class_count = labels.max() + 1
    document_lengths = counts.sum(axis=1)
    class_sizes = np.zeros(class_count)
    smoothed_counts = np.ones((class_count, feature_count))  # Laplace smoothing
    log_counts = np.zeros_like(smoothed_counts)
    joint_log_likelihood = np.full((class_count, case_count), -np.inf)
    order, is_labelled = np.arange(case_count), np.zeros(case_count, bool)
    for step in range(case_count if feature_count else 0):
        if step >= seed_size:
            likelihood = np.exp(joint_log_likelihood - joint_log_likelihood.max(axis=0))
            margins = compute_margin((likelihood / likelihood.sum(axis=0)).T)
            order[step] = np.where(is_labelled, np.inf, margins).argmin()
        query = order[step]
        label = labels[query]
        row_slice = slice(*counts.indptr[query : query + 2])
        feature_indices = counts.indices[row_slice]
        is_labelled[query] = True
        class_sizes[label] += 1
        smoothed_counts[label, feature_indices] += counts.data[row_slice]
        log_counts[label, feature_indices] = np.log(smoothed_counts[label, feature_indices])
        joint_log_likelihood[label] = (
            counts @ log_counts[label]
            - document_lengths * np.log(smoothed_counts[label].sum())
            + np.log(class_sizes[label])
        )
    return order
