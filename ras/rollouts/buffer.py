"""The rollout buffer: the transitions of a batch of episodes, and the costs and risks derived from them."""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from ras.data.records import subtract_tolerance
from ras.envs.active_rows import get_chunk_size
from ras.envs.batched_env import BatchedSensingEnv
from ras.envs.cohort_tensors import mark_last_interval
from ras.envs.risk_grid import RiskGrid
from ras.envs.state import Forecasts
from ras.envs.visit_simulator import Results


class Transitions(NamedTuple):
    """One row per decision, ordered by step. Static shapes add padding rows, at the horizon's tick."""

    episode: Tensor
    step: Tensor  # the decision's index within its episode
    tick: Tensor
    next_tick: Tensor  # of the chosen visit; the horizon's if it did not happen
    wait: Tensor
    tests: Tensor  # [row, test]: requested
    bought: Tensor  # [row, test]: taken
    cost: Tensor


@dataclass(frozen=True)
class RolloutBuffer:
    """Episode `patient * replay_count + replay` is that replay of that patient of `env`."""

    env: BatchedSensingEnv
    replay_count: int
    step_count: int
    transitions: Transitions
    forecasts: Forecasts
    start_cost: Tensor  # [episode]: of the `at_start` tests

    @property
    def is_valid(self) -> Tensor:
        """[row]: false for padding rows."""
        return self.transitions.tick < self.env.simulator.horizon_tick

    def sum_per_episode(self, values: Tensor) -> Tensor:
        """Map `values` [row] to their sums [patient, replay]."""
        totals = torch.zeros_like(self.start_cost).index_add(0, self.transitions.episode, values.float())
        return totals.view(-1, self.replay_count)

    def compute_cost(self) -> Tensor:
        """Return [patient, replay]."""
        return self.sum_per_episode(self.transitions.cost) + self.start_cost.view(-1, self.replay_count)

    def tabulate_orders(self) -> Tensor:
        """Return [episode, tick, test]: the tests bought after time 0."""
        transitions = self.transitions
        table = transitions.tests.new_zeros(
            len(self.start_cost), len(self.env.times), transitions.tests.shape[1]
        )
        table[transitions.episode, transitions.next_tick] = transitions.bought
        return table

    def get_visit_results(self) -> Results:
        """Return the results of each row's visit."""
        patient = self.env.patient_indices[self.transitions.episode // self.replay_count]
        return self.env.simulator.get_results(patient, self.transitions.next_tick, self.transitions.bought)

    def get_admission_results(self) -> Results:
        """Return the results of each patient's `at_start` tests."""
        patient, simulator = self.env.patient_indices, self.env.simulator
        return simulator.get_results(
            patient, torch.zeros_like(patient), simulator.simulate_admission(patient).bought
        )

    def find_forecast_rows(self, grid: RiskGrid) -> Tensor:
        """Return [replay, cell]: the row of `forecasts` that applies at each cell of `grid`."""
        episode, time, _ = self.forecasts
        episode_count, slot_count = len(self.start_cost), len(grid.times) + 1
        slot = episode * slot_count + torch.searchsorted(grid.times, subtract_tolerance(time))
        row_numbers = torch.arange(len(slot), device=slot.device)
        rows = slot.new_zeros(episode_count * slot_count).scatter_reduce(0, slot, row_numbers, "amax")
        rows = (
            rows.view(episode_count, slot_count).cummax(dim=1).values.view(-1, self.replay_count, slot_count)
        )
        return grid.gather(rows[..., :-1].transpose(1, 2)).T

    def compute_log_risk(self, grid: RiskGrid) -> Tensor:
        """Return [replay, cell, class], with the cells innermost in memory."""
        forecasts = self.forecasts.forecast
        chunk_size = get_chunk_size(forecasts, self.replay_count)
        chunks = zip(
            torch.split(self.find_forecast_rows(grid), chunk_size, dim=1),
            torch.split(grid.free.features, chunk_size),
            torch.split(grid.times.index_select(0, grid.time_index), chunk_size),
            strict=True,
        )
        log_risks = [
            self.env.predictor(forecasts.index_select(0, rows.flatten()).view(*rows.shape, -1), free, time)
            for rows, free, time in chunks
        ]
        return torch.cat([chunk.movedim(-1, 0) for chunk in log_risks], dim=2).movedim(0, -1)

    def compute_divergence(self, terminal_weight: float = 0.0) -> Tensor:
        """Return [patient, replay, tick]: each tick's term of the mean divergence.

        Args:
            terminal_weight: Additional weight on the last interval of follow-up; `policy.closing`.
        """
        env, grid, weights = self.env, self.env.risk_grid, self.env.time_weights
        weights = grid.gather(
            weights + terminal_weight * mark_last_interval(weights) if terminal_weight else weights
        )
        loss = env.patients.loss_function(grid.gather(env.reference), self.compute_log_risk(grid).exp())
        return grid.scatter(loss * weights)
