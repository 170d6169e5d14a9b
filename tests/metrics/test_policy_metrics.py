import numpy as np
import pandas as pd
import pytest
from builders import build_cohort, build_rules

from ras import InputError
from ras.metrics import policy_metrics
from ras.metrics.auroc_correction import FinalReferenceRisks
from ras.metrics.pareto_front import ParetoFront, smooth_linearly


def make_binary_risk(event):
    return np.stack([1 - np.array(event), np.array(event)], axis=-1)


def make_front(costs, divergences, error=0.0):
    table = pd.DataFrame({"cost": costs, "divergence": divergences, "averse_divergence": divergences})
    return ParetoFront.from_frame(
        table.assign(level=np.linspace(0, 1, len(costs)), weight=1.0, cost_error=error)
    )


def test_roc_and_prc_are_macro_averages():
    scores = policy_metrics.compute_macro_aucs(np.array([0, 1, 0, 0]), make_binary_risk([0.1, 0.3, 0.2, 0.4]))
    assert policy_metrics.average_scores(scores) == pytest.approx(
        {"roc": 2 / 3, "prc": (1 / 2 + (1 + 1 + 3 / 4) / 3) / 2}
    )


def test_crossing_metrics_match_a_manual_calculation():
    late, early, missed, false_alarm, true_negative = (
        ([0, 1, 1], [0, 0, 1]),
        ([0, 0, 1], [1, 1, 1]),
        ([0, 0, 1], [0] * 3),
        ([0] * 3, [0, 1, 0]),
        ([0] * 3, [0] * 3),
    )
    target, risk = np.array(
        [late, early, missed, false_alarm, true_negative, true_negative, true_negative]
    ).transpose(1, 0, 2)
    scores = policy_metrics.compute_crossing_metrics(
        np.array([0, 2.0, 4]), np.ones((7, 3), bool), target, risk, 0.5
    )
    assert policy_metrics.average_scores(scores) == pytest.approx(
        {"delay_0.5": (2 + 4 + (6 - 4)) / 3, "missed_0.5": 1 / 3, "false_alarms_0.5": 1 / 4}
    )


def test_crossings_after_follow_up_are_ignored():
    curve, followed = np.array([[0, 0, 1]]), np.array([[True, True, False]])
    scores = policy_metrics.compute_crossing_metrics(np.arange(3.0), followed, curve, curve, 0.5)
    assert scores["delay_0.5"] == "undefined: no patient reaches 0.5"
    assert scores["false_alarms_0.5"] == 0


def test_metrics_of_a_single_class_are_undefined_with_a_reason():
    rules = build_rules(checkpoints=[5, 10])
    risk = make_binary_risk(np.full((3, 11), 0.2))
    scores = policy_metrics.compute_macro_aucs(np.zeros(3, int), risk[:, 0])
    scores |= policy_metrics.compute_checkpoint_metrics(
        build_cohort(rules, [], [10] * 3), rules, rules.ticks, risk
    )
    assert list(scores) == [
        "roc",
        "prc",
        "auroc_mean",
        "auroc_5d",
        "auroc_10d",
        "auprc_10d",
        "log_loss_mean",
    ]
    assert set(scores.values()) == {"undefined: the test patients show 1 of 2 classes"}


@pytest.mark.parametrize(
    ("labels", "measured", "correction"), [([1, 0, 0, 1], 0.5, 0.25), ([0, 0, 1, 1], 1, 0)]
)
def test_checkpoint_auroc_is_corrected_for_draws_among_followed_patients_up_to_1(
    labels, measured, correction
):
    rules = build_rules(checkpoints=[5])
    cohort = build_cohort(rules, [], [10, 10, 10, 10, 2], np.array([*labels, 1])[:, None])
    risk = make_binary_risk(np.tile([[0.1], [0.2], [0.3], [0.4], [0.0]], 11))
    # The first four patients' expected AUROC is 0.75 on the draws, and 0.5 on the records.
    references = FinalReferenceRisks(np.array([0.0, 1, 0, 1, 1]), np.full(5, 0.5))
    scores = policy_metrics.average_scores(
        policy_metrics.compute_checkpoint_metrics(cohort, rules, rules.ticks, risk, references)
    )
    assert [scores[name] for name in ("auroc_5d", "auroc_mean", "auroc_mean_correction")] == pytest.approx(
        [measured + correction, measured + correction, correction]
    )


def test_cost_and_deficiency_metrics_match_a_manual_calculation():
    ones = np.ones(20)
    episodes = policy_metrics.EpisodeResults(
        None,
        None,
        ones / 100,
        cost=np.arange(20.0),
        test_visit_count=2 * ones,
        ordered_value_count=4 * ones,
        answered_value_count=3 * ones,
    )
    assert policy_metrics.average_scores(policy_metrics.compute_cost_metrics(episodes)) == pytest.approx(
        {"cost": 9.5, "cost_sd": 35**0.5, "cost_q10": 1, "cost_q90": 17, "draws": 2, "unanswered": 0.25}
    )
    scores = policy_metrics.average_scores(
        policy_metrics.compute_deficiency_metrics(episodes, divergence_price=100)
    )
    assert [scores[f"deficiency{suffix}"] for suffix in ("", "_q90", "_cvar")] == pytest.approx(
        [10.5, 18.1, 19.5]
    )


def test_linear_smoothing_preserves_a_line_and_spreads_an_impulse():
    assert smooth_linearly(np.arange(6.0), 3) == pytest.approx(np.arange(6))
    assert smooth_linearly(np.array([0, 0, 3.0, 0, 0]), 3) == pytest.approx([-0.5, 1, 1, 1, -0.5])


def test_select_point_returns_the_best_policy_within_the_budget():
    candidates = make_front([1, 2, 3, 4, 10], [0.9, 0.2, 0.3, 0.15, 0.1])
    assert [candidates.select_point(budget).cost for budget in (1, 1.99, 2, 3.5, 4, 99)] == [
        1,
        1,
        2,
        2,
        4,
        10,
    ]
    assert candidates.select_point(None).cost == 2


@pytest.mark.parametrize("budget", [0.5, -1, np.nan])
def test_infeasible_budget_error_states_the_range(budget):
    with pytest.raises(InputError, match="from 1 to 10"):
        make_front([1, 10], [0.9, 0.1]).select_point(budget)


def test_cost_standard_error_raises_the_required_budget():
    assert [point.budget for point in make_front([10, 100], [0.9, 0.1], error=2).points] == [13.7, 100]
