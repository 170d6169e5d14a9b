"""The policy's training loop, and its Pareto front on the validation patients."""

import time

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn

from ras.config.train import TrainSettings
from ras.metrics.pareto_front import ParetoFront, smooth_linearly
from ras.models.actor_critic import Actor
from ras.policies.actor_policy import make_actor_policies
from ras.rollouts.outcomes import evaluate_policies
from ras.torch_state import use_seed
from ras.training.context import TrainingContext
from ras.training.cvar_objective import CVaRObjective, compute_cvar
from ras.training.fit_predictor import JointPredictorTrainer
from ras.training.imitation import imitate_plans
from ras.training.logger import TrainingLogger
from ras.training.ppo import CVaRPPO
from ras.training.schedule_grid_search import ScheduleGridSearch, search_schedule_grid
from ras.training.update_loop import BestWeightsTracker, choose_update_count, is_validation_due, run_updates

LEVELS_PER_ROLLOUT = 6


def fit_policy(
    context: TrainingContext, settings: TrainSettings, logger: TrainingLogger
) -> tuple[Actor, ParetoFront]:
    """Train one actor for every level of lambda, and return it frozen, with its validation front."""
    rules, device, predictor = settings.env, context.training.device, context.models.predictor
    with use_seed(settings.seed, device):
        with device:
            actor = Actor(
                rules,
                settings.method.get_waits(rules),
                predictor.observation_size,
                settings.policy.resolved_width,
            )
        if settings.method.orders == "all":
            actor.set_full_observation()
            levels = torch.ones(1, device=device)
            weights = rules.weight * levels
        else:
            grid_search = _train_actor(actor, context, settings, logger)
            levels = torch.linspace(0, 1, settings.front.levels, device=device)
            weights = grid_search.get_divergence_price(levels) / rules.horizon
    nn.ModuleList([actor, predictor]).requires_grad_(False)
    table = _measure_levels(actor, levels, context, settings, logger)
    return actor, ParetoFront.from_frame(table.assign(level=levels.tolist(), weight=weights.tolist()))


def _train_actor(
    actor: Actor, context: TrainingContext, settings: TrainSettings, logger: TrainingLogger
) -> ScheduleGridSearch:
    training, validation = context.with_target(settings.method.target)
    predictor, objective = context.models.predictor, CVaRObjective(settings.alpha, settings.mix)
    iteration_count = choose_update_count(
        settings.policy.updates, len(context.split.training) / 4, minimum=200, maximum=300
    )
    grid_search = search_schedule_grid(training, predictor, settings, logger)
    imitate_plans(actor, training, predictor, grid_search, settings.imitation, logger)
    ppo = CVaRPPO(actor, predictor, training, grid_search, objective, settings.policy, iteration_count)
    joint_trainer = None
    if settings.method.own_predictor:
        joint_trainer = JointPredictorTrainer(training, predictor, actor, settings.predictor, iteration_count)
    best = BestWeightsTracker(nn.ModuleList([actor, predictor]), "policy")
    state = [
        *ppo.get_state(),
        *best.get_state(),
        *(joint_trainer.optimizer.get_state() if joint_trainer else ()),
    ]
    levels = torch.linspace(0, 1, settings.policy.validation_levels, device=training.device)
    validation_indices = validation.get_indices(settings.policy.validation_patients)

    def run_iteration() -> dict[str, Tensor]:
        metrics = ppo.update(ppo.collect_rollouts())
        if joint_trainer:
            joint_trainer.step()
        return metrics

    def validate_actor(step: int) -> None:
        outcomes = evaluate_policies(
            validation, predictor, validation_indices, make_actor_policies(actor, levels)
        )
        deficiency = outcomes.compute_deficiency(grid_search.get_divergence_price(levels))
        best.record_loss(float(objective(deficiency).clamp(min=1e-30).log().mean()))  # levels count equally
        table = outcomes.to_frame(objective).assign(
            level=levels.tolist(),
            deficiency=deficiency.mean(dim=1).tolist(),
            deficiency_cvar=compute_cvar(deficiency, settings.alpha).tolist(),
        )
        logger.log_validation(table, deficiency.cpu().numpy(), step)

    start_time = time.perf_counter()
    for index, metrics in run_updates(
        "policy", run_iteration, iteration_count, state, logger, training.static_shapes
    ):
        steps_per_second = metrics["policy/steps"] / (time.perf_counter() - start_time)
        logger.log_scalars(metrics | {"policy/steps_per_second": steps_per_second}, index)
        if is_validation_due(index, iteration_count, settings.policy.validations):
            validate_actor(index)
        start_time = time.perf_counter()
    best.restore_weights()
    return grid_search


def _measure_levels(
    actor: Actor, levels: Tensor, context: TrainingContext, settings: TrainSettings, logger: TrainingLogger
) -> pd.DataFrame:
    """Return a row per level. Every method is measured against the reference, whatever it was trained on."""
    patients, objective = context.validation, CVaRObjective(settings.alpha, settings.mix)
    patient_indices, chunks = (
        patients.get_indices(settings.front.patients),
        torch.split(levels, LEVELS_PER_ROLLOUT),
    )
    tables = []
    for index in logger.track_stage("front", len(chunks)):
        policies = make_actor_policies(actor, chunks[index])
        tables.append(
            evaluate_policies(patients, context.models.predictor, patient_indices, policies).to_frame(
                objective
            )
        )
    table = pd.concat(tables, ignore_index=True)
    if len(table) > 1:
        # Noise ranks neighbouring levels, and a cheap level that wins by chance would leave budget unspent.
        log_divergence = np.log(table["averse_divergence"].clip(lower=1e-12)).to_numpy()
        table["averse_divergence"] = np.exp(
            smooth_linearly(log_divergence, min(settings.front.smoothing, len(table)))
        )
    return table
