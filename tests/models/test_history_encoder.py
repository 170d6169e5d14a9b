"""A custom `HistoryEncoder`, in the step-by-step path of rollouts and the unrolled path of training."""

import pytest
import torch
from builders import (
    IRON,
    build_cohort,
    build_env,
    build_rules,
    build_unscaled_tensors,
    build_untrained_networks,
)

from ras.models.action_distribution import Action
from ras.training.recorded_histories import record_histories

RULES = build_rules()
IRON_FEATURE = 2  # visit features start with the values of the priced columns


class DiscountedIronSum(torch.nn.Module):
    """The state is `discount * state + iron`. Its size differs from the predictor's width."""

    state_size = 1

    def __init__(self, feature_count, width):
        super().__init__()
        self.discount = torch.nn.Parameter(torch.tensor(0.5))

    def embed_results(self, visit_features):
        return visit_features[:, IRON_FEATURE, None]

    def update_state(self, state, embedding):
        return self.discount * state + embedding


def order_iron_every_third_day(state):
    return Action(torch.full_like(state.tick, 3), torch.tensor([False, True]).expand(len(state.tick), -1))


@pytest.fixture
def env():
    """Patient 0 has iron values 4, 2 and 1 at its visits; patient 1 has one visit, with the value 6."""
    rows = [(0, IRON, 3, 4), (0, IRON, 6, 2), (0, IRON, 9, 1), (1, IRON, 3, 6)]
    patients = build_unscaled_tensors(RULES, build_cohort(RULES, rows, [10, 4]))
    return build_env(patients, build_untrained_networks(RULES, DiscountedIronSum)[0])


def test_env_step_updates_the_custom_state_only_at_visits(env):
    state, encoder_states = env.reset(torch.arange(2))[0], []
    for _ in range(3):
        state, _ = env.step(state, order_iron_every_third_day(state))
        encoder_states.append(state.hidden[:, 0].tolist())
    assert encoder_states == [pytest.approx(expected) for expected in ([4, 6], [4, 6], [3, 6])]
    assert env.get_observation(state).shape == (2, env.predictor.observation_size)


def test_unroll_gives_the_same_custom_states_and_their_gradient(env):
    histories = record_histories(env.patients, env.predictor, env.patient_indices, order_iron_every_third_day)
    tracker = env.predictor.tracker
    hidden = tracker.unroll(histories.statistics, histories.visit_features, batch_sizes=[2, 1, 1])
    assert hidden[:, 0].tolist() == pytest.approx([0, 4, 6, 4, 3])
    # The last state is 4 * discount**2 + 2 * discount + 1.
    [gradient] = torch.autograd.grad(hidden[-1, 0], tracker.encoder.discount)
    assert gradient.item() == pytest.approx(8 * 0.5 + 2)
