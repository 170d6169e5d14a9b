"""Serving a fixed plan at the budgets where the learned policy has not been shown to be better."""

from dataclasses import replace

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from ras.baselines.tuner import BaselineTuner
from ras.config.train import TrainSettings
from ras.metrics.pareto_front import FrontPoint, ParetoFront, find_improving_indices, select_efficient
from ras.models.actor_critic import Actor
from ras.policies.actor_policy import make_actor_policies
from ras.policies.fixed_schedules import make_plan_policies
from ras.policies.policy import PolicySet
from ras.rollouts.outcomes import Outcomes, evaluate_policies
from ras.training.context import TrainingContext
from ras.training.cvar_objective import CVaRObjective, compute_tail_membership


def add_fallback_plans(
    front: ParetoFront, actor: Actor, context: TrainingContext, settings: TrainSettings
) -> ParetoFront:
    """Return `front` with fixed plans, searched on the training patients and compared on validation."""
    rules, objective, patients = settings.env, CVaRObjective(settings.alpha, settings.mix), context.validation
    search = settings.fallback_search

    def validate_policies(policies: PolicySet) -> Outcomes:
        return evaluate_policies(
            patients, context.models.predictor, patients.get_indices(settings.front.patients), policies
        )

    min_budget = rules.start_cost + rules.min_visit_cost
    budgets = np.geomspace(min_budget, max(front.points[-1].budget, 4 * min_budget), search.budgets).tolist()
    plans = BaselineTuner(context, settings, budgets, search.effort).search_fixed_plans()
    plan_outcomes = validate_policies(make_plan_policies(plans))
    table = select_efficient(
        plan_outcomes.to_frame(objective).assign(plan=pd.Series([tuple(sorted(plan)) for plan in plans]))
    )
    plan_points = {
        int(index): FrontPoint(None, None, *row)
        for index, *row in table[["budget", "cost", "divergence", "averse_divergence", "plan"]].itertuples()
    }
    levels = torch.tensor([point.level for point in front.points], device=patients.device)
    points = list(plan_points.values())
    for point, divergence in zip(
        front.points, validate_policies(make_actor_policies(actor, levels)).divergence, strict=True
    ):
        affordable = [index for index, plan_point in plan_points.items() if plan_point.budget <= point.budget]
        if not affordable or has_lead(
            divergence, plan_outcomes.divergence[affordable[-1]], objective, search.min_lead
        ):
            points.append(point)
    points.sort(key=lambda point: (point.budget, point.averse_divergence))
    efficient_indices = find_improving_indices([point.averse_divergence for point in points])
    return replace(front, points=tuple(points[index] for index in efficient_indices))


def has_lead(learned: Tensor, fixed: Tensor, objective: CVaRObjective, min_lead: float) -> bool:
    """Return whether `learned` beats `fixed`, divergences [patient], by `min_lead` standard errors."""
    learned_terms, fixed_terms = (
        objective.compute_weights(compute_tail_membership(divergence, objective.alpha)) * divergence
        for divergence in (learned, fixed)
    )
    gain = fixed_terms - learned_terms
    return bool(gain.mean() > min_lead * gain.std() / len(gain) ** 0.5)
