import pytest
import torch
from builders import build_rules, generate_random_rows, run_on_rows

from ras.policies.fixed_schedules import RegularSchedule, make_plan_policies
from ras.rollouts.buffer import Transitions
from ras.training.advantages import compute_gae, compute_returns


def test_returns_sum_to_the_deficiency_and_the_baseline_is_the_other_replay():
    rules, divergence_price = build_rules(), torch.tensor([50.0])
    plans = [RegularSchedule(1, 1, (0,)).to_plan(rules), RegularSchedule(4, 4, (1,)).to_plan(rules)]
    rollout = run_on_rows(rules, generate_random_rows(1), [7], make_plan_policies(plans))
    returns = compute_returns(rollout, divergence_price, terminal_weight=0)
    deficiency = rollout.compute_cost() + 50 * rollout.compute_divergence().sum(dim=2)
    torch.testing.assert_close(returns.deficiency, deficiency)
    torch.testing.assert_close(returns.cost_to_go[:2], deficiency[0])
    torch.testing.assert_close(returns.baseline[:2], deficiency[0].flip(0))
    terminal_divergence = rollout.compute_divergence()[..., 6] * 7
    returns = compute_returns(rollout, divergence_price, terminal_weight=0.2)
    torch.testing.assert_close(returns.deficiency, deficiency + 50 * 0.2 * terminal_divergence)


@pytest.mark.parametrize(
    ("gae_lambda", "expected"), [(1.0, [2, -1, 3]), (0.0, [-1, -1, 3]), (0.5, [0.5, -1, 3])]
)
def test_gae_matches_known_values(gae_lambda, expected):
    # Episode 0 has two steps, which cost 6 and 4; episode 1 has one.
    transitions = Transitions(torch.tensor([0, 1, 0]), torch.tensor([0, 0, 1]), *[None] * 6)
    cost_to_go, value = torch.tensor([[10.0, 5, 4], [12.0, 4, 7]])
    advantage = compute_gae(transitions, value - cost_to_go, shape=(2, 2), gae_lambda=gae_lambda)
    assert advantage.tolist() == pytest.approx(expected)
