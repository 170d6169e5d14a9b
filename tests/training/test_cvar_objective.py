import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from ras.training.cvar_objective import CVaRObjective, compute_cvar, compute_tail_membership


def test_cvar_matches_known_values():
    values = torch.tensor([1.0, 9, 3, 7])
    assert [compute_cvar(values, alpha).item() for alpha in (0.1, 0.5, 1)] == pytest.approx([9, 8, 5])
    assert compute_cvar(values, 0.375).item() == pytest.approx((9 + 7 / 2) / 1.5)
    assert CVaRObjective(alpha=0.5, mix=0.25)(values).item() == pytest.approx(0.75 * 5 + 0.25 * 8)


def test_tail_membership_uses_the_sample_weights():
    values, sample_weights = torch.tensor([[9.0, 9, 5, 1], [0.5, 0.5, 2, 1]])
    assert compute_tail_membership(values, 0.5, sample_weights).tolist() == [1, 1, 0.5, 0]


@given(st.lists(st.integers(0, 50), min_size=1), st.floats(0.01, 1), st.floats(0, 1))
def test_objective_equals_the_weighted_mean_and_lies_between_mean_and_maximum(losses, alpha, mix):
    values, objective = torch.tensor(losses).double(), CVaRObjective(alpha, mix)
    weights = objective.compute_weights(compute_tail_membership(values, alpha))
    assert weights.mean().item() == pytest.approx(1)
    assert (weights * values).mean().item() == pytest.approx(objective(values).item())
    assert values.mean() - 1e-9 <= objective(values) <= values.max() + 1e-9


def test_tail_is_ranked_by_patient_and_ignores_an_outlier_episode():
    high, outlier, low = [8.0, 8, 8], [0.0, 0, 12], [1.0, 1, 1]
    deficiency = torch.tensor([[high, outlier, low, low]])
    membership = CVaRObjective(alpha=0.25, mix=1).estimate_tail_membership(deficiency, torch.ones(1, 4))
    assert membership[0].tolist() == [[1, 1, 1], [0, 0, 0], [0, 0, 0], [0, 0, 0]]


@pytest.mark.parametrize("alpha", [0.001, 0.02, 0.1, 1])
def test_episode_weights_have_mean_one_at_any_alpha(alpha):
    objective, deficiency = CVaRObjective(alpha, mix=0.5), torch.arange(64.0)[None, :, None].expand(1, 64, 4)
    membership = objective.estimate_tail_membership(deficiency, torch.ones(1, 64))
    assert objective.compute_weights(membership).mean() == pytest.approx(1)
