"""Random open-loop schedules, on which the predictor is trained."""

import torch

from ras.envs.cohort_tensors import CohortTensors
from ras.envs.state import EnvState
from ras.models.action_distribution import Action

MAX_TYPICAL_VISIT_COUNT = 12  # the longest episode determines a rollout's time


class RandomSchedulePolicy:
    """Each episode has its own typical wait and order rate per test, to cover the histories of any policy."""

    def __init__(self, patients: CohortTensors, episode_count: int) -> None:
        rules, device = patients.rules, patients.device
        self._waits, self._median_tick_count = rules.waits, patients.median_tick_count
        self._sparsity = torch.rand(episode_count, device=device)  # 0 is the densest schedule
        min_typical_wait = min(self._median_tick_count / MAX_TYPICAL_VISIT_COUNT, rules.waits[-1])
        self._typical_wait = min_typical_wait * (rules.waits[-1] / min_typical_wait) ** self._sparsity
        test_effects = torch.randn(episode_count, len(rules.tests), device=device)
        self._order_rates = (2.5 * test_effects + torch.randn_like(test_effects[:, :1])).sigmoid()

    def __call__(self, state: EnvState) -> Action:
        order_rates = self._order_rates.index_select(0, state.episode)
        wait = self._typical_wait[state.episode] * (0.5 * torch.randn_like(order_rates[:, 0])).exp()
        # Otherwise the few long follow-ups would determine the rollout's time.
        wait = wait * (state.tick / self._median_tick_count).clamp(min=1)
        # Sparse episodes also skip visits, for gaps beyond the longest wait.
        has_order = torch.rand_like(wait) > 0.6 * self._sparsity[state.episode] ** 2
        return Action(
            wait.round().long().clamp(self._waits[0], self._waits[-1]),
            (torch.rand_like(order_rates) < order_rates) & has_order[:, None],
        )
