import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from ras.metrics.contributions import compute_ratio_contributions
from ras.metrics.intervals import Estimate, compute_interval, compute_standard_error
from ras.metrics.policy_comparison import compare_policies


@given(st.integers(0, 30), st.integers(0, 30), st.integers(1, 3))
def test_proportion_gets_wilsons_interval_however_many_stays_a_person_has(successes, failures, stay_count):
    values = np.repeat([1.0] * successes + [0.0] * failures or [1.0], stay_count)
    person_count = len(values) // stay_count
    expected = stats.binomtest(int(values.sum()) // stay_count, person_count).proportion_ci(method="wilson")
    person_indices = np.repeat(np.arange(person_count), stay_count)
    interval = compute_interval(Estimate(values, np.ones(len(values))), person_indices)
    assert interval == pytest.approx(expected, abs=1e-9)


@given(st.lists(st.tuples(st.floats(0, 1), st.floats(0.1, 9)), min_size=1), st.sampled_from([1, np.inf]))
def test_interval_contains_the_estimate_and_stays_within_range(rows, maximum):
    values, weights = map(np.array, zip(*rows, strict=True))
    contributions = compute_ratio_contributions(values * weights, weights)
    low, high = compute_interval(Estimate(contributions, weights, 0, maximum), np.arange(len(rows)))
    assert 0 <= low <= contributions.mean() + 1e-9
    assert contributions.mean() - 1e-9 <= high <= maximum


def test_standard_error_equals_that_of_resampling_persons():
    rng = np.random.default_rng(0)
    person_indices = np.repeat(np.arange(300), rng.integers(1, 6, 300))
    has_event = (rng.random(300) < 0.4)[person_indices]
    is_detected = has_event & (rng.normal(size=300)[person_indices] + rng.normal(size=len(has_event)) > 0)
    weights = rng.multinomial(300, np.full(300, 1 / 300), 4000)[:, person_indices]
    replicates = (weights * is_detected).sum(axis=1) / (weights * has_event).sum(axis=1)
    contributions = compute_ratio_contributions(is_detected, has_event)
    assert compute_standard_error(contributions, person_indices) == pytest.approx(replicates.std(), rel=0.04)


def test_paired_interval_detects_a_difference_smaller_than_the_spread_between_patients():
    rng = np.random.default_rng(0)
    cost, noise = rng.exponential(100, 400), stats.zscore(rng.normal(size=400))
    [row] = compare_policies({"cost": cost + 0.5 + noise}, {"cost": cost, "draws": 1.0}, np.arange(400))
    assert [row[key] for key in ("value", "difference", "low", "high")] == pytest.approx(
        [cost.mean(), 0.5, 0.402, 0.598], abs=1e-3
    )
