from dataclasses import replace

import numpy as np
import pytest
from builders import build_cohort, build_rules, build_train_settings
from hypothesis import given
from hypothesis import strategies as st

from ras.data.censoring import CENSORED, COMPETING, EVENT, Censoring
from ras.metrics.event_metrics import choose_default_thresholds, convert_to_scores, estimate_alert_metrics
from ras.metrics.event_outcomes import compute_event_outcomes
from ras.metrics.policy_metrics import average_scores

RULES = build_rules()  # ticks at 0, 1, ..., 10
WINDOW = 2


def build_event_cohort(times, kinds):
    times, kinds = np.array(times, dtype=float), np.array(kinds)
    censoring = Censoring(times, kinds == CENSORED, WINDOW, kinds == COMPETING)
    return replace(build_cohort(RULES, [], times.clip(max=RULES.horizon)), censoring=censoring)


def score_alerts(cohort, is_alerted_from, threshold=0.2, rules=RULES):
    """Score a risk that steps from 0 to 1 at each patient's time in `is_alerted_from`."""
    risk = (cohort.times >= np.array(is_alerted_from)[:, None]).astype(float)
    estimates = estimate_alert_metrics(compute_event_outcomes(cohort, rules), cohort.times, risk, threshold)
    return average_scores(convert_to_scores(estimates, np.arange(len(cohort))))


def test_alert_metrics_match_a_manual_calculation():
    # Detected 3 days early, alerted only at the event, falsely alerted, competing and alerted, never alerted.
    cohort = build_event_cohort([5, 4, 20, 3, 20], [EVENT, EVENT, CENSORED, COMPETING, CENSORED])
    scores = score_alerts(cohort, [2, 4, 9, 1, np.inf])
    expected = {
        "sensitivity": 1 / 2,
        "ppv": 1 / 3,
        "false_alerts_per_100": 40,
        "lead_time": 3,
        "net_benefit": (1 - 2 * 0.2 / 0.8) / 5,
    }
    assert {name: scores[name] for name in expected} == pytest.approx(expected)


def test_event_after_the_horizon_counts_only_within_the_window():
    outcomes = compute_event_outcomes(build_event_cohort([12, 12.5], [EVENT, EVENT]), RULES)
    assert (outcomes.has_event.tolist(), outcomes.weight.tolist()) == ([True, False], [1, 1])


def test_censored_patient_passes_its_weight_to_those_followed_longer():
    cohort = build_event_cohort([1, 2, 3, 4, 20], [EVENT, CENSORED, COMPETING, EVENT, CENSORED])
    assert compute_event_outcomes(cohort, RULES).weight == pytest.approx([1, 0, 4 / 3, 4 / 3, 4 / 3])


def test_evaluation_ends_before_nearly_everyone_is_censored():
    cohort = build_event_cohort([2, *[6] * 19, 8], [EVENT, *[CENSORED] * 19, EVENT])
    outcomes = compute_event_outcomes(cohort, RULES)
    assert (outcomes.end_time, outcomes.has_event.sum(), outcomes.weight.tolist()) == (6, 1, [1] * 21)
    assert not outcomes.can_alert[:, 7:].any()


@given(st.lists(st.tuples(st.integers(1, 14), st.sampled_from([CENSORED, EVENT, COMPETING])), min_size=1))
def test_weighted_event_rate_is_the_aalen_johansen_estimate(endings):
    times, kinds = map(np.array, zip(*endings, strict=True))
    outcomes = compute_event_outcomes(build_event_cohort(times, kinds), RULES)
    incidence, survival = 0.0, 1.0
    for time in np.unique(times[times <= outcomes.end_time]):
        ending_kinds, at_risk_count = kinds[times == time], (times >= time).sum()
        incidence += survival * (ending_kinds == EVENT).sum() / at_risk_count
        survival *= 1 - (ending_kinds != CENSORED).sum() / at_risk_count
    assert np.average(outcomes.has_event, weights=outcomes.weight) == pytest.approx(incidence)


def test_metrics_under_censoring_recover_those_without_it():
    rng = np.random.default_rng(0)
    event_times, censoring_times = rng.exponential(15, 40_000), rng.exponential(10, 40_000)
    alert_times = rng.exponential(8, 40_000)
    complete = score_alerts(build_event_cohort(event_times, [EVENT] * 40_000), alert_times)
    kinds = np.where(event_times < censoring_times, EVENT, CENSORED)
    censored = score_alerts(build_event_cohort(np.minimum(event_times, censoring_times), kinds), alert_times)
    for name in ("sensitivity", "ppv", "false_alerts_per_100", "lead_time", "net_benefit"):
        assert censored[name] == pytest.approx(complete[name], rel=0.04), name


def test_changing_state_has_its_event_at_the_first_label_and_excludes_prevalent_cases():
    labels = RULES.ticks >= np.array([[4], [0], [99], [8]])
    cohort = build_cohort(RULES, [], [10, 10, 10, 6], labels)
    outcomes = compute_event_outcomes(cohort, RULES)
    assert outcomes.weight.tolist() == [1, 0, 1, 1]
    assert outcomes.has_event.tolist() == [True, True, False, False]  # the last one's is after follow-up
    scores = score_alerts(cohort, [1, 0, np.inf, 7])
    assert (scores["sensitivity"], scores["lead_time"], scores["false_alerts_per_100"]) == (1, 3, 0)


def test_one_label_per_patient_can_be_alerted_throughout_follow_up():
    env = build_train_settings(RULES).env
    env = replace(env, outcome=replace(env.outcome, per="patient"))
    scores = score_alerts(build_cohort(RULES, [], [10, 6, 6], labels=1), [10, 2, 7], rules=env)
    assert (scores["sensitivity"], scores["lead_time"]) == pytest.approx((2 / 3, (0 + 4) / 2))


def test_metrics_without_events_or_alerts_are_undefined_with_a_reason():
    scores = score_alerts(build_event_cohort([20, 20], [CENSORED] * 2), [np.inf] * 2)
    assert scores["sensitivity"] == scores["sensitivity_low"] == "undefined: no test patient has the event"
    assert (scores["ppv"], scores["net_benefit"]) == ("undefined: no patient is alerted", 0)


@pytest.mark.parametrize(
    ("event_rate", "expected"),
    [(0.02, (0.02, 0.04, 0.08)), (0.14, (0.15, 0.25, 0.4)), (0.9, (0.3, 0.5, 0.6))],
)
def test_default_thresholds_follow_the_event_rate(event_rate, expected):
    assert choose_default_thresholds(np.tile([1 - event_rate, event_rate], (20, 1))) == expected
