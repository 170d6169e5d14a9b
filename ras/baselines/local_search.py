"""Tuning a baseline: an evolutionary search on training patients, then a front on validation patients."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from random import Random
from typing import NamedTuple

import pandas as pd
import torch

from ras.metrics.pareto_front import find_improving_indices, select_efficient
from ras.policies.fixed_schedules import make_no_visit_policy
from ras.policies.policy import PolicySet
from ras.rollouts.outcomes import evaluate_policies
from ras.training.context import TrainingContext
from ras.training.cvar_objective import CVaRObjective

SAMPLE_SIZE = 768  # training patients
MAX_VALIDATION_PATIENTS = 4096
GENERATION_SIZE = 32
ATTEMPTS_PER_DESIGN = 20  # mutations, before a small search space counts as exhausted

type DesignScores[Design] = dict[Design, tuple[float, float]]  # the cost and the loss


class Candidate(NamedTuple):
    """One policy of a method."""

    budget: float  # the lowest that it serves
    setting: str  # its description in reports
    policy: PolicySet


@dataclass(frozen=True)
class SearchSpace[Design: Hashable]:
    """A design is the parameters of one baseline policy."""

    initial_designs: Iterable[Design]
    mutate: Callable[[Design, Random], Design]
    make_policies: Callable[[Sequence[Design]], PolicySet]
    describe: Callable[[Design], str]


class LocalSearch:
    """Searches for the best design within each budget, under the objective that RAS is trained on."""

    def __init__(
        self,
        context: TrainingContext,
        objective: CVaRObjective,
        budgets: Sequence[float],
        generation_count: int,
        seed: int,
    ) -> None:
        self.patients, self.predictor, self.rules = (
            context.training,
            context.models.predictor,
            context.training.rules,
        )
        self._context, self._objective = context, objective
        self._budgets, self._generation_count, self.rng = budgets, generation_count, Random(seed)
        # Importance sampling, because the patients for whom tests matter are few.
        untested = evaluate_policies(
            self.patients, self.predictor, self.patients.get_indices(), make_no_visit_policy()
        )
        weight = 1 + untested.divergence[0] / untested.divergence.mean().clamp(min=1e-12)
        sample = torch.tensor(
            self.rng.choices(range(len(weight)), weight.tolist(), k=SAMPLE_SIZE), device=weight.device
        )
        self._patient_indices, repeat_count = torch.unique(sample, return_counts=True)
        self._importance = repeat_count / weight[self._patient_indices]

    def find_efficient[Design: Hashable](
        self, space: SearchSpace[Design], terminal_weight: float = 0.0
    ) -> list[Design]:
        """Return the non-dominated designs. Each generation mutates the best design at random budgets."""
        scores: DesignScores[Design] = {}
        generation = list(dict.fromkeys(space.initial_designs))
        for _ in range(self._generation_count + 1):
            scores |= self._score_designs(space, generation, terminal_weight)
            front = _find_non_dominated(scores)
            parents = [_find_best_within(front, scores, budget) for budget in self._budgets]
            attempts = range(GENERATION_SIZE * ATTEMPTS_PER_DESIGN)
            mutants = (space.mutate(self.rng.choice(parents), self.rng) for _ in attempts)
            if not (generation := _take_unscored(mutants, scores)):
                break
        return [design for design in front if scores[design][0] <= max(self._budgets)] or front[:1]

    def tune[Design: Hashable](self, space: SearchSpace[Design]) -> list[Candidate]:
        return select_candidates(space, self.find_efficient(space), self._context, self._objective)

    def _score_designs[Design: Hashable](
        self, space: SearchSpace[Design], designs: list[Design], terminal_weight: float
    ) -> DesignScores[Design]:
        policies = space.make_policies(designs)
        cost, divergence = evaluate_policies(
            self.patients, self.predictor, self._patient_indices, policies, terminal_weight
        )
        # Round-off must not put a plan that costs exactly the budget beyond it.
        costs = [float(f"{mean:.5g}") for mean in (cost @ self._importance / self._importance.sum()).tolist()]
        losses = self._objective(divergence, self._importance).tolist()
        return dict(zip(designs, zip(costs, losses, strict=True), strict=True))


def select_candidates[Design: Hashable](
    space: SearchSpace[Design], designs: Sequence[Design], context: TrainingContext, objective: CVaRObjective
) -> list[Candidate]:
    """Return the validation front among `designs`, whose budgets have the same margin as a run's."""
    patient_indices = context.validation.get_indices(MAX_VALIDATION_PATIENTS)
    outcomes = evaluate_policies(
        context.validation, context.models.predictor, patient_indices, space.make_policies(designs)
    )
    front = select_efficient(outcomes.to_frame(objective).assign(design=pd.Series(designs, dtype=object)))
    return [
        Candidate(budget, space.describe(design), space.make_policies([design]))
        for budget, design in zip(front["budget"], front["design"], strict=True)
    ]


def _find_non_dominated[Design: Hashable](scores: DesignScores[Design]) -> list[Design]:
    """Return them cheapest first."""
    designs = sorted(scores, key=scores.__getitem__)
    return [designs[index] for index in find_improving_indices([scores[design][1] for design in designs])]


def _find_best_within[Design: Hashable](
    front: list[Design], scores: DesignScores[Design], budget: float
) -> Design:
    return next((design for design in reversed(front) if scores[design][0] <= budget), front[0])


def _take_unscored[Design: Hashable](mutants: Iterable[Design], scores: DesignScores[Design]) -> list[Design]:
    generation: list[Design] = []
    for design in mutants:
        if design not in scores and design not in generation:
            generation.append(design)
        if len(generation) == GENERATION_SIZE:
            break
    return generation
