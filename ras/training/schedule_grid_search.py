"""A grid search over regular plans.

It finds the useful range of lambda, and a plan to imitate at each level.
"""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from ras.arrays import Array
from ras.config.train import GridSearchSettings, TrainSettings
from ras.envs.cohort_tensors import CohortTensors
from ras.models.predictor import Predictor
from ras.policies.fixed_schedules import (
    EMPTY_PLAN,
    Plan,
    RegularSchedule,
    list_regular_timings,
    make_plan_policies,
)
from ras.rollouts.outcomes import evaluate_policies
from ras.training.cvar_objective import CVaRObjective
from ras.training.logger import TrainingLogger

PRICE_RATIO_BOUNDS = (30.0, 1e5)  # of lambda at level 1 to lambda at level 0


@dataclass(frozen=True)
class ScheduleGridSearch:
    plans: list[Plan]
    cost: Tensor  # [plan]
    divergence: Tensor  # [plan], under the objective
    min_price: float  # lambda * horizon at level 0
    max_price: float  # and at level 1

    def get_divergence_price(self, level: Tensor) -> Tensor:
        """Return lambda * horizon, which is log-linear in `level`."""
        return self.min_price * (level * math.log(self.max_price / self.min_price)).exp()

    def select_best_plan(self, level: Tensor) -> Tensor:
        """Return the index of the plan with the lowest deficiency at each `level`."""
        return (self.cost + self.get_divergence_price(level)[:, None] * self.divergence).argmin(dim=1)


def search_schedule_grid(
    patients: CohortTensors, predictor: Predictor, settings: TrainSettings, logger: TrainingLogger
) -> ScheduleGridSearch:
    """Grow a set of tests by forward selection on gain per price, and score each set at every timing."""
    rules, objective = patients.rules, CVaRObjective(settings.alpha, settings.mix)
    waits = settings.method.get_waits(rules)
    patient_indices = torch.randperm(len(patients), device=patients.device)[: settings.grid_search.patients]
    scores: dict[Plan, tuple[float, float]] = {}

    def score_plans(plans: list[Plan]) -> Tensor:
        """Return [plan, 2]: the cost and the divergence."""
        outcomes = evaluate_policies(patients, predictor, patient_indices, make_plan_policies(plans, waits))
        pairs = torch.stack([outcomes.cost.mean(dim=1), objective(outcomes.divergence)], dim=1)
        scores.update(zip(plans, map(tuple, pairs.tolist()), strict=True))
        return pairs

    timings = list_regular_timings(rules, waits, patients.median_tick_count)
    probe_index, selected = len(timings) // 3, tuple[int, ...]()
    current, remaining = score_plans([EMPTY_PLAN])[0], list(range(len(rules.tests)))
    tests_per_round = math.ceil(len(remaining) / settings.grid_search.test_sets)
    for _ in logger.track_stage("regular plans", math.ceil(len(remaining) / tests_per_round)):
        extended = score_plans(
            [RegularSchedule(*timings[probe_index], (*selected, test)).to_plan(rules) for test in remaining]
        )
        extra_cost = (extended[:, 0] - current[0]).clamp(min=1e-6 * rules.full_visit_cost)
        ranking = ((current[1] - extended[:, 1]) / extra_cost).argsort(descending=True)
        selected += tuple(remaining[index] for index in ranking[:tests_per_round].tolist())
        remaining = [test for test in remaining if test not in selected]
        current = score_plans([RegularSchedule(*timing, selected).to_plan(rules) for timing in timings])[
            probe_index
        ]

    cost, divergence = torch.tensor(list(scores.values()), device=patients.device).T
    price_range = find_price_range(
        np.array(cost.tolist()), np.array(divergence.tolist()), rules.full_visit_cost, settings.grid_search
    )
    prices = [*price_range, *(weight * rules.horizon for weight in settings.policy.cover)]
    return ScheduleGridSearch(list(scores), cost, divergence, min(prices), max(prices))


def find_price_range(
    cost: Array, divergence: Array, full_visit_cost: float, settings: GridSearchSettings
) -> tuple[float, float]:
    """Return the divergence prices below the first purchase, and above nearly all of the gain.

    `cost` and `divergence` are [plan], with the empty plan first.
    """
    extra_cost, gain = cost - cost[0], divergence[0] - divergence
    is_useful = (gain > 1e-6) & (extra_cost > 1e-6 * full_visit_cost)
    if not is_useful.any():
        return full_visit_cost, full_visit_cost * PRICE_RATIO_BOUNDS[0]
    min_price = settings.min_price_factor * float((extra_cost[is_useful] / gain[is_useful]).min())
    prices = min_price * np.geomspace(*PRICE_RATIO_BOUNDS, 100)
    best_plan = (cost + prices[:, None] * divergence).argmin(axis=1)
    is_sufficient = gain[best_plan] >= (1 - settings.gain_tolerance) * gain[best_plan].max()
    return min_price, float(prices[is_sufficient.argmax()])
