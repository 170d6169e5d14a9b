"""Unsupervised transforms from a `FeatureMatrix` to a classifier's design matrix, shape [case, feature].

Each transform is fitted on the cases `fit_indices` alone, and applied to all cases.
"""

import numpy as np
import pandas as pd
import scipy
from scipy import sparse
from sklearn.feature_extraction.text import CountVectorizer, TfidfTransformer
from sklearn.preprocessing import QuantileTransformer, StandardScaler, normalize
from sklearn.utils import gen_batches
from sklearn.utils.extmath import randomized_svd

from ras.arrays import Array
from ras.labels.feature_matrix import FeatureMatrix

type DesignMatrix = Array | sparse.csr_array

MAX_LSA_BATCH_SIZE = 3000  # cases that the SVD is fitted on, or projects at once; bounds time and memory
CHARACTER_NGRAM_RANGE = (4, 5)  # about a word stem, so that "hepatic" and "hepatitis" share features
BIN_COUNT = 5  # quintiles; few enough for naive Bayes to estimate from a seed set
MAX_QUANTILE_COUNT = 100
MAX_NORMAL_SCORE = 3  # the quantile transform maps the extremes to about 5, which would dominate the variance


def impute_features(matrix: FeatureMatrix, fit_indices: Array) -> DesignMatrix:
    """Return the raw counts and the median-imputed numeric features; sparse if there are counts."""
    medians = pd.DataFrame(matrix.numeric[fit_indices]).median().fillna(0).to_numpy()
    numeric = np.where(np.isnan(matrix.numeric), medians, matrix.numeric)
    return _stack_columns(matrix.counts, numeric) if len(matrix.vocabulary) else numeric


def discretise_features(matrix: FeatureMatrix, fit_indices: Array) -> sparse.csr_array:
    """Return naive Bayes input: counts of the observed terms, and one-hot bins of the numeric features."""
    bin_edges = scipy.stats.norm.ppf(np.arange(1, BIN_COUNT) / BIN_COUNT)
    bins = np.digitize(_compute_normal_scores(matrix.numeric, fit_indices), bin_edges)
    one_hot_bins = (bins[..., None] == np.arange(BIN_COUNT)).reshape(len(bins), -1)
    columns = _find_observed_terms(matrix.counts[fit_indices], matrix.is_text)
    return _stack_columns(matrix.counts[:, columns], one_hot_bins)


def embed_features(matrix: FeatureMatrix, fit_indices: Array, topic_count: int) -> Array:
    """Return up to `topic_count` LSA components of the counts, and normal scores of the numeric features.

    Each of the two blocks has a row norm of about 1.
    """
    scores = _compute_normal_scores(matrix.numeric, fit_indices)
    topics = _compute_lsa_topics(matrix, fit_indices, topic_count)
    embedding = np.hstack([topics, scores / np.sqrt(max(scores.shape[1], 1))])
    return embedding if embedding.shape[1] else np.zeros((len(embedding), 1))


def _compute_lsa_topics(matrix: FeatureMatrix, fit_indices: Array, topic_count: int) -> Array:
    """Latent semantic analysis: a truncated SVD of the TF-IDF of concepts, or of words' character n-grams."""
    if len(fit_indices) > MAX_LSA_BATCH_SIZE:
        fit_indices = np.random.default_rng(0).permutation(fit_indices)[:MAX_LSA_BATCH_SIZE]
    counts = matrix.counts
    case_count, term_count = counts.shape
    if not counts[fit_indices].count_nonzero():
        return np.empty((case_count, 0))
    term_to_tokens = sparse.eye_array(term_count, format="csr")
    if matrix.is_text:
        vectorizer = CountVectorizer(analyzer="char_wb", ngram_range=CHARACTER_NGRAM_RANGE)
        term_to_tokens = sparse.csr_array(vectorizer.fit_transform(matrix.vocabulary))
    term_to_tokens = term_to_tokens[
        :, _find_observed_terms(counts[fit_indices] @ term_to_tokens, matrix.is_text)
    ]
    transformer = TfidfTransformer().fit(counts[fit_indices] @ term_to_tokens)

    def compute_tfidf(rows: Array | slice) -> sparse.csr_array:
        tokens = counts[rows] @ term_to_tokens
        # Sublinear term frequency, except below 1, where the logarithm could make it negative.
        tokens.data = np.where(tokens.data > 1, 1 + np.log(tokens.data.clip(min=1)), tokens.data)
        return transformer.transform(tokens).astype(np.float32)

    components = randomized_svd(compute_tfidf(fit_indices), topic_count, n_iter=2, random_state=0)[2].T.copy()
    batches = gen_batches(case_count, MAX_LSA_BATCH_SIZE)
    topics = np.vstack([compute_tfidf(rows) @ components for rows in batches]).astype(float)
    # Multiplying by the standard deviation shrinks the minor components, which helps with few labels.
    mean, std = topics[fit_indices].mean(axis=0), topics[fit_indices].std(axis=0)
    return np.asarray(normalize((topics - mean) * std))


def _find_observed_terms(counts: sparse.csr_array, is_text: bool) -> Array:
    """Return the indices of non-zero columns, except for words in only one document: mostly noise."""
    document_frequency = (counts > 0).sum(axis=0)
    min_frequency = 2 if is_text and document_frequency.max() > 1 else 1
    return np.flatnonzero(document_frequency >= min_frequency)


def _compute_normal_scores(numeric: Array, fit_indices: Array) -> Array:
    """Rank-normalise the non-constant columns, so that units and outliers do not matter. NaN becomes 0."""
    fit_values = numeric[fit_indices]
    numeric = numeric[:, np.fmax.reduce(fit_values) > np.fmin.reduce(fit_values)]
    if not numeric.size:
        return numeric
    transformer = QuantileTransformer(
        n_quantiles=min(MAX_QUANTILE_COUNT, len(fit_indices)), output_distribution="normal", random_state=0
    )
    scores = (
        transformer.fit(numeric[fit_indices]).transform(numeric).clip(-MAX_NORMAL_SCORE, MAX_NORMAL_SCORE)
    )
    return np.asarray(np.nan_to_num(StandardScaler().fit(scores[fit_indices]).transform(scores)))


def _stack_columns(counts: sparse.csr_array, dense: Array) -> sparse.csr_array:
    stacked = sparse.hstack([counts, sparse.csr_array(dense)], format="csr", dtype=float)
    # scikit-learn's trees and support vector machines take 32-bit indices only.
    stacked.indices, stacked.indptr = sparse.safely_cast_index_arrays(stacked, np.int32)
    return stacked
