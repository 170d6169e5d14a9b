import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import beta, binomtest

from ras.errors import InputError
from ras.metrics.alert_calibration import AlertCalibration, count_required_events


def fit_calibration(case_risks, control_risks=(0.1,), control_weights=None):
    weights = np.ones(len(control_risks)) if control_weights is None else np.array(control_weights)
    return AlertCalibration.fit(np.array([case_risks]), np.array([control_risks]), weights)


@pytest.mark.parametrize(("max_miss_rate", "expected"), [(0.2, 14), (0.1, 29), (0.05, 59), (0.01, 299)])
def test_required_event_count_is_the_first_that_gives_a_threshold(max_miss_rate, expected):
    assert count_required_events(max_miss_rate) == expected
    risks = np.linspace(0.2345, 0.9, expected)
    assert fit_calibration(risks).get_threshold(0, max_miss_rate).threshold == 0.234
    with pytest.raises(InputError, match=f"at least {expected} .* has {expected - 1}$"):
        fit_calibration(risks[1:]).get_threshold(0, max_miss_rate)


@given(st.integers(60, 400), st.sampled_from([0.05, 0.075, 0.1, 0.3]))
def test_threshold_misses_the_most_cases_that_the_clopper_pearson_bound_allows(event_count, max_miss_rate):
    risks = 0.1005 + 0.002 * np.arange(event_count)
    miss_count = int((risks < fit_calibration(risks).get_threshold(0, max_miss_rate).threshold).sum())
    allowed, next_higher = (
        binomtest(count, event_count, alternative="less").proportion_ci(0.95).high
        for count in (miss_count, miss_count + 1)
    )
    assert allowed <= max_miss_rate < next_higher


@pytest.mark.parametrize("event_count", [30, 130, 218])
def test_guarantee_fails_in_at_most_5_percent_of_calibration_sets(event_count):
    population, set_count = beta(2, 3), 4000
    case_risks = population.rvs((set_count, event_count), random_state=0)
    calibration = AlertCalibration.fit(case_risks, np.zeros((set_count, 1)), np.ones(1))
    miss_rates = population.cdf([calibration.get_threshold(row, 0.1).threshold for row in range(set_count)])
    assert 0.02 < (miss_rates > 0.1).mean() <= 0.05


def test_false_alert_rate_is_weighted():
    calibration = fit_calibration([0.5] * 29, [0.2, 0.6, 0.9], control_weights=[2, 1, 5])
    assert calibration.get_threshold(0, 0.1) == (0.499, 0.75, 29)


def test_rate_between_grid_points_uses_the_lower_one():
    calibration = fit_calibration(np.linspace(0.1, 0.9, 2000))
    lower, between, higher = (calibration.get_threshold(0, rate).threshold for rate in (0.1, 0.1049, 0.105))
    assert lower == between < higher


@pytest.mark.parametrize("max_miss_rate", [0, -0.1, 1, 10, np.nan])
def test_rate_outside_the_unit_interval_is_refused(max_miss_rate):
    with pytest.raises(InputError, match="must be a fraction"):
        fit_calibration([0.5] * 50).get_threshold(0, max_miss_rate)
