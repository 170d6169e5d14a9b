from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from label_builders import load_dataset, make_notes, make_reader_panel
from scipy import sparse
from sklearn.naive_bayes import MultinomialNB

from ras.labels.annotations import ClassSet
from ras.labels.classifiers import compute_margin
from ras.labels.decision_trees import fit_decision_tree, format_tree, score_size_grid
from ras.labels.naive_bayes import compute_query_order
from ras.labels.preprocessing import discretise_features, embed_features, impute_features
from ras.labels.relabelling import compute_consensus_variance, predict_consensus

RATINGS = ClassSet(["1", "2", "3"], ordered=True)


def test_margin_is_difference_of_top_two_scores():
    probabilities = np.array([[0.5, 0.2, 0.3], [0.1, 0.45, 0.45], [0, 0, 1]])
    assert compute_margin(probabilities) == pytest.approx([0.2, 0, 1])


def test_naive_bayes_queries_smallest_margin_and_refits():
    """The seed set gives term ratios of 3:1 and 1:3, so the unlabelled cases have odds of 27, 1/3, 1 and 3.
    With (2, 2) in class 0 the ratios are 5:3 and 1:3, the prior is 2:1, and the odds are 31, 1 and 5."""
    counts = sparse.csr_array([[2.0, 0], [0, 2], [3, 0], [0, 1], [2, 2], [1, 0]])
    assert compute_query_order(counts, np.array([0, 1, 0, 1, 0, 0]), 2).tolist() == [0, 1, 4, 3, 5, 2]


@given(st.integers(0, 1000))
def test_query_order_matches_sklearn_naive_bayes(seed):
    rng = np.random.default_rng(seed)
    counts, labels = rng.poisson(0.7, (14, 6)).astype(float), rng.integers(3, size=14)
    order = compute_query_order(sparse.csr_array(counts), labels, 2)
    assert sorted(order) == list(range(14))
    for label_count in range(2, 14):
        model = MultinomialNB().fit(counts[order[:label_count]], labels[order[:label_count]])
        margins = compute_margin(model.predict_proba(counts[order[label_count:]]))
        assert margins[0] == pytest.approx(margins.min(), abs=1e-9)


@pytest.mark.parametrize(
    ("labels", "expected"),
    [([3], 3), ([3, 1], 2), ([1, 2], 2), ([2, 3], 3), ([1, 2, 3], 2), ([1, 1, 3], 1), ([1, 3, 3, 1], 2)],
)
def test_ordered_tie_resolves_to_rounded_mean(labels, expected):
    assert 1 + RATINGS.aggregate_votes(np.bincount(labels, minlength=4)[None, 1:])[0] == expected


def test_unordered_tie_resolves_to_a_tied_class():
    classes = ClassSet(["asthma", "gout", "rash"], ordered=False)
    assert classes.aggregate_votes(np.array([[1, 0, 1], [0, 2, 2]])).tolist() == [0, 1]


def test_reader_variance_of_known_votes():
    assert RATINGS.compute_reader_variance(np.array([[4, 0, 0], [2, 0, 2], [1, 2, 1]])).tolist() == [
        0,
        1,
        0.5,
    ]


def test_consensus_variance_of_known_votes():
    """One reader remains. The first case's posterior is 3:3, and either label decides its consensus.
    The second's is 4:2, but one label cannot change its consensus."""
    votes, prior, remaining_readers = np.array([[1, 1], [2, 0]]), np.full((2, 2), 2.0), np.array([1, 1])
    binary = ClassSet(["no", "yes"], ordered=True)
    assert predict_consensus(votes, prior, remaining_readers, binary).tolist() == [[0.5, 0.5], [1, 0]]
    assert compute_consensus_variance(votes, prior, remaining_readers, binary).tolist() == [0.5, 0]


def test_consensus_variance_is_higher_when_prior_contradicts_label():
    prior = 4 * np.array([[0.9, 0.05, 0.05], [0.3, 0.1, 0.6], [0.3, 0.1, 0.6]])
    agreed, disputed, exhausted = compute_consensus_variance(
        np.array([[1, 0, 0]] * 3), prior, np.array([3, 3, 0]), RATINGS
    )
    assert disputed > agreed > exhausted == 0


@pytest.mark.parametrize(
    "transform", [impute_features, discretise_features, partial(embed_features, topic_count=100)]
)
def test_preprocessing_is_fitted_on_fit_indices_only(transform):
    table = make_notes(60).assign(size=np.r_[np.nan, np.linspace(0.5, 9.5, 59)])
    perturbed = table.copy()
    perturbed.loc[50:, ["text", "size"]] = ["cardiac cardiac bile ward", -99.5]
    outputs = [
        transform(load_dataset(source).features.matrix, np.arange(40))[:50] for source in (table, perturbed)
    ]
    np.testing.assert_allclose(*(sparse.csr_array(output).toarray() for output in outputs), atol=1e-6)


def test_size_grid_matches_separately_fitted_trees():
    dataset = load_dataset(*make_reader_panel(400))
    inputs, labels = dataset.features.matrix.numeric[:, :1], dataset.annotations.consensus
    grid = score_size_grid(inputs[:300], labels[:300], inputs[300:], labels[300:])
    assert len(grid) == 25 * 15
    for sizes in [(10, 2), (50, 6), (170, 6), (30, 22), (250, 58)]:
        assert grid[sizes] == fit_decision_tree(inputs[:300], labels[:300], *sizes).score(
            inputs[300:], labels[300:]
        )


def test_format_tree_shows_splits_and_leaves():
    tree = fit_decision_tree(np.arange(6.0)[:, None], np.array([0, 0, 0, 0, 2, 2]), 2, 1)
    assert format_tree(tree, ["size"], "abc") == "all (6)\n  size ≤ 3.5 (4) → a\n  size > 3.5 (2) → c"
