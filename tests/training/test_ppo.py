import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from ras.training.ppo import compute_clipped_surrogate

ROWS = st.lists(st.tuples(st.integers(-20, 20), st.integers(-20, 20), st.integers(-5, 5)), min_size=1)


@pytest.mark.parametrize(
    ("ratio", "advantage", "expected"),
    [
        (1.0, 2.0, 2),
        (1.1, 2.0, 2.2),
        (1.3, 2.0, 0),  # clipped above
        (0.5, 2.0, 1),
        (0.9, -2.0, -1.8),
        (0.7, -2.0, 0),  # clipped below
        (1.5, -2.0, -3),
    ],
)
def test_surrogate_and_gradient_are_ratio_times_advantage_unless_clipped(ratio, advantage, expected):
    old_log_prob = torch.tensor([0.4]).log()
    log_prob = torch.tensor([0.4 * ratio]).log().requires_grad_()
    surrogate = compute_clipped_surrogate(log_prob, old_log_prob, torch.tensor([advantage]), clip_range=0.2)
    surrogate.backward()
    assert [surrogate.item(), log_prob.grad.item()] == pytest.approx([expected, expected])


@given(ROWS, st.sampled_from([0.1, 0.2, 0.5]))
def test_gradient_equals_that_of_the_min_clip_objective(rows, clip_range):
    log_prob, old_log_prob, advantage = torch.tensor(rows).double().T / 20
    ratio = (log_prob.requires_grad_() - old_log_prob).exp()
    expected = torch.minimum(ratio * advantage, ratio.clamp(1 - clip_range, 1 + clip_range) * advantage).sum()
    actual = compute_clipped_surrogate(log_prob, old_log_prob, advantage, clip_range)
    torch.testing.assert_close(torch.autograd.grad(actual, log_prob), torch.autograd.grad(expected, log_prob))
