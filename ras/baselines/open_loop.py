"""Search spaces of the baselines that ignore every result: regular, random and free-form schedules."""

from collections.abc import Iterable, Sequence
from functools import partial
from itertools import groupby, pairwise
from random import Random

import torch

from ras.baselines.local_search import SearchSpace
from ras.config.rules import Rules
from ras.envs.batched_env import BatchedSensingEnv
from ras.policies.fixed_schedules import (
    EMPTY_PLAN,
    FixedSchedulePolicy,
    Plan,
    RegularSchedule,
    list_regular_timings,
    make_plan_policies,
)
from ras.policies.policy import Policy, PolicySet
from ras.torch_state import use_seed


def build_regular_space(rules: Rules) -> SearchSpace[RegularSchedule]:
    """An interval, a first visit and one set of tests."""
    return SearchSpace(
        list_initial_schedules(rules),
        partial(mutate_schedule, rules),
        lambda schedules: make_plan_policies([schedule.to_plan(rules) for schedule in schedules]),
        partial(describe_schedule, rules),
    )


def build_random_visit_space(rules: Rules) -> SearchSpace[RegularSchedule]:
    """One set of tests at random visits that are `interval` apart on average; `first` is unused."""

    def make_policies(schedules: Sequence[RegularSchedule]) -> PolicySet:
        def build_policy(env: BatchedSensingEnv) -> Policy:
            with use_seed(int(env.patient_indices[0]), env.device):  # common random numbers across designs
                uniform = torch.rand(len(env.patient_indices), 1, len(rules.ticks), 1, device=env.device)
            rates = [
                [(test in tests) / interval for test in range(len(rules.tests))]
                for _, interval, tests in schedules
            ]
            orders = (uniform < torch.tensor(rates, device=env.device)[:, None]).flatten(0, 1)
            return FixedSchedulePolicy(rules, orders, torch.arange(len(orders), device=env.device))

        return PolicySet(len(schedules), build_policy)

    return SearchSpace(
        [schedule._replace(first=0) for schedule in list_initial_schedules(rules)],
        lambda schedule, rng: mutate_schedule(rules, schedule, rng)._replace(first=0),
        make_policies,
        lambda schedule: (
            f"{_format_tests(rules, schedule.tests)} about every {schedule.interval * rules.wait.step:g}"
        ),
    )


def build_plan_space(rules: Rules, initial_schedules: Iterable[RegularSchedule]) -> SearchSpace[Plan]:
    """Any tests at any ticks."""
    return SearchSpace(
        [EMPTY_PLAN, *(schedule.to_plan(rules) for schedule in initial_schedules)],
        partial(_mutate_plan, rules),
        make_plan_policies,
        partial(describe_plan, rules),
    )


def list_initial_schedules(rules: Rules) -> list[RegularSchedule]:
    all_tests = tuple(range(len(rules.tests)))
    test_sets = [(), *((test,) for test in all_tests), all_tests]
    timings = list_regular_timings(rules, rules.waits)
    return [
        RegularSchedule(*timing, tests)
        for tests in test_sets
        for timing in (timings[::3] if tests else timings[:1])
    ]


def mutate_schedule(rules: Rules, schedule: RegularSchedule, rng: Random) -> RegularSchedule:
    first, interval, tests = schedule
    while True:  # sometimes several mutations, because one alone often exceeds the budget
        mutation = rng.randrange(3)
        if mutation == 0:
            first = perturb_ticks(rules, first, rng)
        elif mutation == 1:
            interval = perturb_ticks(rules, interval, rng)
        else:
            tests = tuple(sorted({*tests} ^ {rng.randrange(len(rules.tests))}))
        if rng.random() < 0.5:
            return RegularSchedule(first, interval, tests)


def perturb_ticks(rules: Rules, ticks: int, rng: Random) -> int:
    change = rng.choice((-1, 1)) * (1 + int(rng.expovariate(20 / len(rules.ticks))))
    return min(max(ticks + change, rules.waits.start), len(rules.ticks) - 1)


def describe_schedule(rules: Rules, schedule: RegularSchedule) -> str:
    first, interval = (ticks * rules.wait.step for ticks in schedule[:2])
    return (
        f"{_format_tests(rules, schedule.tests)} every {interval:g} from {first:g}"
        if schedule.tests
        else "nothing"
    )


def describe_plan(rules: Rules, plan: Iterable[tuple[int, int]]) -> str:
    visits = groupby(sorted(plan), key=lambda order: order[0])
    descriptions = (
        f"{rules.ticks[tick]:g}: {_format_tests(rules, (test for _, test in orders))}"
        for tick, orders in visits
    )
    return "; ".join(descriptions) or "nothing"


def _format_tests(rules: Rules, tests: Iterable[int]) -> str:
    return " + ".join(list(rules.tests)[test] for test in tests) or "nothing"


def _mutate_plan(rules: Rules, plan: Plan, rng: Random) -> Plan:
    """Add an order at an existing or a new visit, drop an order, or shift one visit or all later ones."""
    original = plan
    while True:
        orders = sorted(plan)
        tick, test = rng.choice(orders) if orders else (0, rng.randrange(len(rules.tests)))
        mutation = rng.randrange(5) if orders else 1
        if mutation == 0:
            plan ^= {(tick, rng.randrange(len(rules.tests)))}
        elif mutation == 1:
            plan |= {(rng.randrange(rules.waits.start, len(rules.ticks) - 1), test)}
        elif mutation == 2:
            plan -= {(tick, test)}
        else:
            shift, last_tick = (
                perturb_ticks(rules, tick, rng) - tick,
                tick if mutation == 3 else len(rules.ticks),
            )
            plan = Plan(
                (order_tick + shift * (tick <= order_tick <= last_tick), order_test)
                for order_tick, order_test in plan
            )
        if rng.random() < 0.55:
            visits = sorted({0, *(tick for tick, _ in plan)})
            is_spaced = all(later - earlier >= rules.waits.start for earlier, later in pairwise(visits))
            return plan if is_spaced and visits[-1] < len(rules.ticks) - 1 else original
