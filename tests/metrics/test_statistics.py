import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn.metrics import average_precision_score, roc_auc_score

from ras.metrics.contributions import (
    compute_auc_contributions,
    compute_cvar_contributions,
    compute_mean_contributions,
)
from ras.metrics.statistics import (
    adjust_holm,
    bootstrap_means,
    compute_margin_of_error,
    compute_welch_p_value,
)


def test_margin_of_error_uses_the_t_distribution():
    # The standard error is 1 / sqrt(3), and t with two degrees of freedom is 4.303.
    assert compute_margin_of_error(np.array([1.0, 2, 3])) == pytest.approx(4.303 / 3**0.5, rel=1e-3)
    assert compute_margin_of_error(np.array([1.0])) is None


def test_welch_p_value_handles_constant_and_single_value_samples():
    # t = 2 / (1 / sqrt(3)) on two degrees of freedom, where p = 1 - t / sqrt(2 + t^2).
    assert compute_welch_p_value(np.array([1.0, 2, 3]), np.array([4.0, 4, 4])) == pytest.approx(
        1 - (12 / 14) ** 0.5
    )
    assert (
        compute_welch_p_value(np.ones(3), np.ones(3)),
        compute_welch_p_value(np.ones(3), np.zeros(3)),
    ) == (1, 0)
    assert compute_welch_p_value(np.ones(1), np.ones(3)) is None


def test_holm_scales_by_the_remaining_test_count_and_is_monotonic():
    assert adjust_holm(np.array([0.04, 0.01, 0.03, 0.9])) == pytest.approx([0.09, 0.04, 0.09, 0.9])


def test_bootstrap_distinguishes_a_small_mean_from_zero():
    noise = stats.zscore(np.random.default_rng(0).normal(size=400))
    mean, low, high, p = bootstrap_means(np.column_stack([noise + 0.5, noise, 0 * noise]))
    assert mean == pytest.approx([0.5, 0, 0])
    assert (low, high) == (
        pytest.approx([0.402, -0.098, 0], abs=0.01),
        pytest.approx([0.598, 0.098, 0], abs=0.01),
    )
    assert p == pytest.approx([0, 1, 1], abs=1e-9)  # not bounded below by 1 / resamples


@given(st.lists(st.integers(0, 9), min_size=4, max_size=45))
def test_contributions_average_to_their_metric_with_ties(numbers):
    values, indices = np.array(numbers, dtype=float), np.arange(len(numbers))
    is_case, mask = indices % 2 == 0, indices % 3 != 2
    assert compute_cvar_contributions(values).mean() == pytest.approx(
        np.sort(values)[-max(1, len(values) // 10) :].mean()
    )
    assert compute_mean_contributions(values, mask).mean() == pytest.approx(values[mask].mean())
    assert compute_auc_contributions(is_case, values, mask)[0].mean() == pytest.approx(
        roc_auc_score(is_case[mask], values[mask])
    )
    auprc = compute_auc_contributions(is_case, values, mask)[1].mean()
    assert auprc == pytest.approx(average_precision_score(is_case[mask], values[mask]))


@pytest.mark.parametrize(
    ("linearise", "metric"),
    [
        (
            lambda _, risk: compute_cvar_contributions(risk),
            lambda _, risk: np.sort(risk)[-len(risk) // 10 :].mean(),
        ),
        (
            lambda is_case, risk: compute_mean_contributions(risk, is_case),
            lambda is_case, risk: risk[is_case].mean(),
        ),
        (lambda is_case, risk: compute_auc_contributions(is_case, risk, is_case | True)[0], roc_auc_score),
        (
            lambda is_case, risk: compute_auc_contributions(is_case, risk, is_case | True)[1],
            average_precision_score,
        ),
    ],
    ids=["tail", "weighted mean", "auroc", "auprc"],
)
def test_bootstrap_of_contributions_matches_bootstrap_of_the_metric(linearise, metric):
    rng = np.random.default_rng(0)
    is_case = rng.random(600) < 0.3
    first_risk = rng.normal(is_case, 1)
    second_risk = rng.normal(0.7 * first_risk, 0.5)
    draws = rng.integers(600, size=(400, 600))
    replicates = [
        metric(is_case[rows], first_risk[rows]) - metric(is_case[rows], second_risk[rows]) for rows in draws
    ]
    _, low, high, _ = bootstrap_means(
        (linearise(is_case, first_risk) - linearise(is_case, second_risk))[:, None]
    )
    assert [*low, *high] == pytest.approx(
        np.quantile(replicates, [0.025, 0.975]), abs=0.4 * np.std(replicates)
    )
