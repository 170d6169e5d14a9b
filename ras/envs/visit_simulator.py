"""What a visit costs and returns. The simulator is stateless, so patients can be replayed."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ras.arrays import Array
from ras.config.rules import TIME_TOLERANCE, Rules
from ras.envs.order_limits import OrderLimits, OrderState
from ras.envs.result_providers import ResultProvider


class Results(NamedTuple):
    """Both tensors are [episode, priced column]."""

    ordered: Tensor
    values: Tensor  # NaN unless ordered and answered


class Visit(NamedTuple):
    happened: Tensor  # [episode]: false once follow-up has ended or the cap is spent
    cost: Tensor  # [episode]
    bought: Tensor  # [episode, test]
    results: Results  # those that become available at this very time
    order_state: OrderState


class VisitSimulator:
    """`patient` arguments are indices into the cohort, with shape [episode]."""

    def __init__(
        self, rules: Rules, provider: ResultProvider, follow_up: Array, device: torch.device
    ) -> None:
        """`follow_up` [patient] is the end of each follow-up, in the environment's unit."""
        last_visit_tick = (
            np.searchsorted(rules.ticks[:-1], follow_up + TIME_TOLERANCE * rules.horizon, side="right") - 1
        )
        self.rules, self.limits, self._provider = rules, OrderLimits(rules, device), provider
        self.horizon_tick = len(rules.ticks) - 1
        self.tick_times = torch.tensor(rules.ticks, device=device)
        self._last_visit_tick = torch.tensor(last_visit_tick, device=device)
        self._prices = torch.tensor(rules.prices, device=device)
        self._fees = self._prices.new_tensor([rules.empty_visit_fee, rules.visit_fee])
        self._test_column_mask = torch.tensor(rules.test_column_mask, dtype=torch.float32, device=device)
        self._at_start = torch.tensor(rules.taken_at_start, device=device)
        self._turnarounds = self.tick_times.new_tensor([test.turnaround for test in rules.tests.values()])
        self._time_epsilon = 1e-9 * rules.horizon

    def simulate_admission(self, patient: Tensor) -> Visit:
        """Take and charge the `at_start` tests, at time 0."""
        initial_state = self.limits.create_initial_state(len(patient))
        tests = self._at_start.expand(len(patient), -1)
        visit = self.simulate_visit(patient, torch.zeros_like(patient), tests, initial_state)
        return (
            visit if self.rules.at_start else visit._replace(cost=0 * visit.cost, order_state=initial_state)
        )

    def simulate_visit(self, patient: Tensor, tick: Tensor, tests: Tensor, order_state: OrderState) -> Visit:
        """Order `tests` [episode, test] at `tick` [episode], which may lie beyond the horizon."""
        in_follow_up = tick <= self._last_visit_tick.index_select(0, patient)
        tick = tick.clamp(max=self.horizon_tick)
        time = self.tick_times.index_select(0, tick)
        happened, bought, next_state = self.limits.place_order(order_state, time, tests, in_follow_up)
        if self.rules.delayed_test_count:
            ordered_at = torch.where(self._turnarounds > 0, order_state.ordered_at, next_state.ordered_at)
            is_due = (ordered_at + self._turnarounds - time[:, None]).abs() <= self._time_epsilon
            results = self._get_earlier_results(patient, ordered_at, is_due & happened[:, None])
        else:
            results = self.get_results(patient, tick, bought)
        fee = self._fees.index_select(0, bought.any(dim=1).long())
        return Visit(
            happened, (fee * happened).addmv(bought.float(), self._prices), bought, results, next_state
        )

    def get_results(self, patient: Tensor, tick: Tensor, bought: Tensor) -> Results:
        """Return the results of the tests `bought` [episode, test] at `tick`, ignoring turnaround."""
        order_count = bought.float() @ self._test_column_mask
        # 0 / 0 is NaN, which a CPU computes many times faster than a masked fill.
        return Results(
            order_count > 0, self._provider.get_values(patient, tick) * (order_count / order_count)
        )

    def iterate_arrivals(
        self, patient: Tensor, order_state: OrderState, tick: Tensor, next_tick: Tensor
    ) -> Iterator[tuple[Tensor, Results]]:
        """Yield the times [episode] and results that arrive strictly between two visits, in time order.

        There is one item per test with a turnaround. Once an item is empty, so are all later ones.
        """
        due_time = order_state.ordered_at + self._turnarounds
        end_time = self.tick_times[next_tick] + self._time_epsilon * torch.where(
            next_tick == self.horizon_tick, 1, -1
        )
        is_pending = (due_time > self.tick_times[tick, None] + self._time_epsilon) & (
            due_time < end_time[:, None]
        )
        for _ in range(self.rules.delayed_test_count):
            time = due_time.masked_fill(~is_pending, self.rules.horizon).amin(dim=1)
            is_arriving = is_pending & (due_time <= time[:, None] + self._time_epsilon)
            yield time, self._get_earlier_results(patient, order_state.ordered_at, is_arriving)
            is_pending = is_pending & ~is_arriving

    def _get_earlier_results(self, patient: Tensor, ordered_at: Tensor, tests: Tensor) -> Results:
        """Return the results of `tests` as of their order times; two values of one variable are averaged."""
        ticks = torch.searchsorted(self.tick_times, ordered_at.contiguous())
        is_returned = tests[..., None] & (self._test_column_mask > 0)
        values = self._provider.get_values(patient[:, None], ticks).masked_fill(~is_returned, torch.nan)
        return Results(is_returned.any(dim=1), values.nanmean(dim=1))
