import pytest
import torch
from builders import (
    IRON,
    PULSE,
    build_rules,
    build_untrained_networks,
    generate_random_rows,
    run_on_rows,
    tabulate_log_risk,
)

from ras.policies.actor_policy import make_actor_policies
from ras.policies.fixed_schedules import RegularSchedule, make_no_visit_policy, make_plan_policies

RULES = build_rules()
PREDICTOR, ACTOR = build_untrained_networks(RULES)
ACTOR_POLICY = make_actor_policies(ACTOR, torch.tensor([0.5]))


def collect_rollout(rows, follow_up, policies=ACTOR_POLICY):
    return run_on_rows(RULES, rows, follow_up, policies, PREDICTOR)


def test_longer_episodes_in_the_batch_change_no_outcome_or_gradient():
    def evaluate_first_patient(rows, follow_up):
        rollout = collect_rollout(rows, follow_up)
        loss = rollout.compute_divergence()[0].sum()
        [gradient] = torch.autograd.grad(loss, PREDICTOR.tracker.encoder.embedding.weight)
        return {"cost": rollout.compute_cost()[0], "loss": loss, "gradient": gradient}

    rows = generate_random_rows(4)
    expected = evaluate_first_patient([row for row in rows if row[0] == 0], [6])
    assert expected["gradient"].any()
    torch.testing.assert_close(evaluate_first_patient(rows, [6, 10, 10, 10]), expected)


def test_later_values_and_follow_up_length_change_no_earlier_risk_or_action():
    rows = generate_random_rows(20)
    altered_rows = [(patient, column, time, value + 3 * (time > 5)) for patient, column, time, value in rows]
    rollouts = collect_rollout(rows, [10] * 20), collect_rollout(altered_rows, [8] * 20)
    original_risk, altered_risk = map(tabulate_log_risk, rollouts)
    torch.testing.assert_close(original_risk[:, :, :6], altered_risk[:, :, :6])
    assert not torch.allclose(original_risk[:, :, 6], altered_risk[:, :, 6])
    for field in ("wait", "tests"):
        original, altered = (
            getattr(rollout.transitions, field)[rollout.transitions.tick <= 5] for rollout in rollouts
        )
        assert len(original.unique(dim=0)) > 1
        assert torch.equal(original, altered)


@pytest.mark.parametrize(("tests", "is_unchanged"), [((0,), True), ((0, 1), False)])
def test_value_changes_the_risk_only_if_bought(tests, is_unchanged):
    policies = make_plan_policies([RegularSchedule(2, 2, tests).to_plan(RULES)])
    rollouts = [collect_rollout([(0, PULSE, 0, 1), (0, IRON, 1, iron)], [10], policies) for iron in (-2, 2)]
    assert torch.equal(*map(tabulate_log_risk, rollouts)) == is_unchanged


def test_empty_visits_change_no_risk():
    rows, empty_visits = (
        generate_random_rows(3),
        make_plan_policies([RegularSchedule(1, 1, ()).to_plan(RULES)]),
    )
    rollouts = [
        collect_rollout(rows, [10] * 3, policies) for policies in (empty_visits, make_no_visit_policy())
    ]
    torch.testing.assert_close(*map(tabulate_log_risk, rollouts))


def test_patient_without_records_or_follow_up_has_finite_outcomes():
    rollout = collect_rollout([(1, PULSE, 0, 1)], [10, 0])
    assert rollout.compute_divergence().isfinite().all()
    assert rollout.compute_divergence()[1].sum() > 0
    assert rollout.compute_cost()[1] == 0
