import itertools
from collections import Counter

import pytest
import torch

from ras.models.action_distribution import Action, ActionDistribution

TEST_SETS = list(itertools.product([False, True], repeat=2))
SAMPLE_COUNT = 40_000


def build_distribution(before_horizon, allows_empty_visit, row_count):
    """Waits of 2, 3 and 4 ticks and two tests, with the same random logits in every row."""
    generator = torch.Generator().manual_seed(1)
    kinds, waits, tests = (torch.randn(*shape, 1, generator=generator) for shape in [(3,), (2, 3), (1, 2)])
    return ActionDistribution(
        kinds.expand(3, row_count),
        waits.expand(2, 3, row_count)[: 1 + allows_empty_visit],
        tests.expand(2, 2, row_count),
        1 - torch.tensor([before_horizon] * row_count).T.float(),
        waits=range(2, 5),
    )


def list_valid_actions(before_horizon, allows_empty_visit):
    visits = [
        (2 + wait_index, tests)
        for wait_index, tests in itertools.product(range(3), TEST_SETS)
        if before_horizon[wait_index] and (allows_empty_visit or any(tests))
    ]
    return visits + ([] if before_horizon[-1] else [(4, (False, False))])


@pytest.mark.parametrize("allows_empty_visit", [True, False])
@pytest.mark.parametrize("before_horizon", [[True] * 3, [True, False, False], [False] * 3])
def test_samples_log_prob_and_entropy_agree_and_exclude_masked_actions(before_horizon, allows_empty_visit):
    support = list_valid_actions(before_horizon, allows_empty_visit)
    actions = Action(*map(torch.tensor, zip(*support, strict=True)))
    distribution = build_distribution(before_horizon, allows_empty_visit, len(support))
    log_prob, entropy = distribution.evaluate_action(actions)
    probability = log_prob.exp()
    assert probability.sum().item() == pytest.approx(1, abs=1e-5)
    assert entropy[0].item() == pytest.approx(-(probability * probability.log()).sum().item(), abs=1e-5)

    torch.manual_seed(0)
    samples = build_distribution(before_horizon, allows_empty_visit, SAMPLE_COUNT).sample()
    counts = Counter(zip(samples.wait.tolist(), map(tuple, samples.tests.tolist()), strict=True))
    assert set(counts) <= set(support)
    frequencies = [counts[action] / SAMPLE_COUNT for action in support]
    assert frequencies == pytest.approx(probability.tolist(), abs=0.01)
    mode = distribution.mode()
    assert (mode.wait[0].item(), tuple(mode.tests[0].tolist())) in support


def test_masked_empty_visit_has_probability_zero():
    empty_visit = Action(torch.tensor([2]), torch.tensor([[False, False]]))
    distribution = build_distribution([True] * 3, allows_empty_visit=False, row_count=1)
    assert distribution.log_prob(empty_visit).exp().item() == 0


def test_order_is_non_empty_and_gradient_is_finite_at_extreme_test_logits():
    test_logits = torch.tensor([[[-500.0], [-5.0]]] * 2, requires_grad=True)
    distribution = ActionDistribution(
        torch.zeros(3, 1), torch.zeros(1, 1, 1), test_logits, torch.zeros(1, 1), range(1, 2)
    )
    action = distribution.mode()
    assert action.tests.tolist() == [[False, True]]
    sum(distribution.evaluate_action(action)).backward()
    assert test_logits.grad.isfinite().all()
