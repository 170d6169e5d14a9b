"""Fixed plans: open-loop policies that ignore every result."""

import math
from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from ras.config.rules import Rules
from ras.envs.batched_env import BatchedSensingEnv
from ras.envs.state import EnvState
from ras.models.action_distribution import Action
from ras.policies.policy import Policy, PolicySet

Plan = frozenset[tuple[int, int]]  # orders, as (tick, test index)
EMPTY_PLAN = Plan()

# The grid of regular timings:
VISIT_COUNTS = (1, 2, 3, 4, 6, 9, 14)
DENSITY_FACTORS = (
    2,
    3,
    4,
    6,
)  # times the largest count, if the median follow-up is that much below the horizon
PHASES = (0.15, 0.5, 0.8)  # the first visit, as a fraction of the interval


class RegularSchedule(NamedTuple):
    """The same tests at ticks `first`, `first + interval`, and so on."""

    first: int
    interval: int
    tests: tuple[int, ...]

    def to_plan(self, rules: Rules) -> Plan:
        return Plan(product(range(self.first, len(rules.ticks) - 1, self.interval), self.tests))


class FixedSchedulePolicy:
    """Follows tabulated plans within the allowed waits.

    An order that is due before the shortest wait is delayed. A gap beyond the longest wait is filled with the
    cheapest possible visits.
    """

    def __init__(self, rules: Rules, orders: Tensor, plan_index: Tensor, waits: range | None = None) -> None:
        """Episode i follows `orders[plan_index[i]]`.

        Args:
            orders: Boolean, shape [plan, tick, test].
            plan_index: Shape [episode].
            waits: A subset of `rules.waits` to keep to.
        """
        device = plan_index.device
        self._filler_tests = get_filler_tests(rules, device)
        self._waits, self._horizon_tick = waits or rules.waits, len(rules.ticks) - 1
        self._orders, self._plan_index = orders, plan_index
        visit_ticks = torch.arange(self._horizon_tick + 1, device=device).where(
            orders.any(dim=2), self._horizon_tick
        )
        later_ticks = functional.pad(visit_ticks[:, 1:], (0, 1), value=self._horizon_tick)
        self._next_visit_tick = later_ticks.flip(1).cummin(dim=1).values.flip(1)

    def __call__(self, state: EnvState) -> Action:
        plan = self._plan_index[state.episode]
        due_tick = self._next_visit_tick[plan, state.tick]
        return self.step_towards(state.tick, due_tick, self._orders[plan, due_tick])

    def step_towards(self, tick: Tensor, due_tick: Tensor, tests: Tensor) -> Action:
        """Return the next action on the way from `tick` to ordering `tests` at `due_tick`."""
        shortest, longest, gap = self._waits[0], self._waits[-1], due_tick - tick
        wait = torch.where(gap > longest, gap - shortest, gap).clamp(shortest, longest)
        wait = wait.masked_fill(due_tick >= self._horizon_tick, longest)
        tests = torch.where((wait >= gap)[:, None], tests, self._filler_tests)
        return Action(wait, tests & (tick + wait < self._horizon_tick)[:, None])


def make_plan_policies(plans: Sequence[Plan], waits: range | None = None) -> PolicySet:
    def build_policy(env: BatchedSensingEnv) -> Policy:
        plan_index = torch.arange(len(plans), device=env.device).repeat(len(env.patient_indices))
        return FixedSchedulePolicy(env.rules, tabulate_plans(env.rules, plans, env.device), plan_index, waits)

    return PolicySet(len(plans), build_policy)


def make_no_visit_policy() -> PolicySet:
    """Return a policy without any visit, even where the rules demand one."""

    def build_policy(env: BatchedSensingEnv) -> Policy:
        return lambda state: Action(
            torch.full_like(state.tick, len(env.rules.ticks)),
            state.tick.new_zeros(len(state.tick), len(env.rules.tests)).bool(),
        )

    return PolicySet(1, build_policy)


def build_full_plan(rules: Rules) -> Plan:
    """Return the plan that orders every test at the shortest wait."""
    return RegularSchedule(rules.waits.start, rules.waits.start, tuple(range(len(rules.tests)))).to_plan(
        rules
    )


def tabulate_plans(rules: Rules, plans: Sequence[Plan], device: torch.device) -> Tensor:
    """Return the orders of `plans` as a boolean tensor [plan, tick, test]."""
    table = np.zeros((len(plans), len(rules.ticks), len(rules.tests)), dtype=bool)
    for orders, plan in zip(table, plans, strict=True):
        for order in plan:
            orders[order] = True
    return torch.as_tensor(table, device=device)


def get_filler_tests(rules: Rules, device: torch.device) -> Tensor:
    """Return [test]: the cheapest order for a forced visit. It is empty unless an empty visit costs more."""
    is_cheapest = torch.arange(len(rules.tests), device=device) == rules.prices.index(min(rules.prices))
    return is_cheapest & (not rules.is_empty_visit_cheaper)


def list_regular_timings(
    rules: Rules, waits: range, median_tick_count: float = math.inf
) -> list[tuple[int, int]]:
    """Return (first, interval) pairs in ticks, from the sparsest to the densest."""
    step_count, shortest = math.ceil((len(rules.ticks) - 1) / waits.step), waits.start // waits.step
    dense_counts = [
        VISIT_COUNTS[-1] * factor
        for factor in DENSITY_FACTORS
        if factor * median_tick_count <= len(rules.ticks)
    ]
    intervals = [max(math.ceil(step_count / count), shortest) for count in (*VISIT_COUNTS, *dense_counts)]
    pairs = [(max(round(phase * interval), shortest), interval) for interval in intervals for phase in PHASES]
    return [(first * waits.step, interval * waits.step) for first, interval in dict.fromkeys(pairs)]
