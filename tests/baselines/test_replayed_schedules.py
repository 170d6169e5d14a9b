import pytest
import torch
from builders import (
    IRON,
    PULSE,
    SALT,
    SUGAR,
    build_cohort,
    build_rules,
    build_untrained_networks,
    generate_random_rows,
    run_on_rows,
)

from ras.baselines.replayed_schedules import make_recorded_care_policy, make_shuffled_policy
from ras.policies.actor_policy import make_actor_policies
from ras.policies.fixed_schedules import RegularSchedule, make_plan_policies


def replay_recorded_care(rules, rows, follow_up):
    policy = make_recorded_care_policy(build_cohort(rules, rows, follow_up), rules)
    return run_on_rows(rules, rows, follow_up, policy)


def test_recorded_care_orders_the_test_of_each_record_at_its_panel_price():
    rows = [(0, SUGAR, 0, 1), (0, SUGAR, 2.5, 1), (0, SALT, 3, 1), (0, IRON, 3, 1), (0, IRON, 9.5, 1)]
    rollout = replay_recorded_care(build_rules(empty_visit_fee=0), [*rows, (1, PULSE, 2, 1)], [10, 10])
    assert rollout.tabulate_orders().nonzero().tolist() == [[0, 1, 0], [0, 3, 0], [0, 3, 1]]
    assert rollout.compute_cost()[:, 0].tolist() == [(1 + 2) + (1 + 2 + 5), 0]


def test_recorded_care_merges_orders_within_the_shortest_wait():
    rules = build_rules(empty_visit_fee=0, wait={"min": 3, "max": 4, "step": 1})
    rows = [(0, SUGAR, 1, 1), (0, IRON, 2, 1), (0, IRON, 4, 1), (0, SALT, 5, 1)]
    orders = replay_recorded_care(rules, rows, [10]).tabulate_orders()
    assert orders[0].nonzero().tolist() == [[3, 0], [3, 1], [6, 0], [6, 1]]


def test_shuffling_assigns_each_schedule_to_another_patient_with_the_same_follow_up():
    rules = build_rules()
    actor_policy = make_actor_policies(build_untrained_networks(rules)[1], torch.tensor([0.5]))
    original, shuffled = (
        run_on_rows(rules, generate_random_rows(60), [10] * 60, policy).tabulate_orders()
        for policy in (actor_policy, make_shuffled_policy(actor_policy))
    )
    assert not torch.equal(original, shuffled)
    assert torch.equal(original.roll(1, dims=0), shuffled)


def test_shuffling_preserves_the_mean_cost_under_dropout():
    rules = build_rules(empty_visit_fee=0)
    daily_policy = make_plan_policies([RegularSchedule(1, 1, (0,)).to_plan(rules)])
    original, shuffled = (
        run_on_rows(rules, [], [2, 10] * 50, policy).compute_cost().mean().item()
        for policy in (daily_policy, make_shuffled_policy(daily_policy))
    )
    assert original == pytest.approx((2 + 9) / 2 * 3)
    assert shuffled == pytest.approx(original, rel=0.02)
