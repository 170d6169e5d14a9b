"""Training the predictor: on random schedules and, for ASAC, jointly with the actor."""

import math
from dataclasses import replace

import torch
from torch import Tensor

from ras.config.train import PredictorSettings
from ras.envs.batched_env import BatchedSensingEnv
from ras.envs.cohort_tensors import CohortTensors
from ras.envs.divergence import compute_kl
from ras.models.actor_critic import Actor
from ras.models.predictor import Predictor
from ras.policies.actor_policy import ActorPolicy
from ras.rollouts.collection import run_episodes
from ras.torch_state import use_seed
from ras.training.logger import TrainingLogger
from ras.training.optimizer import ScheduledAdamW, compute_sparsity_penalty
from ras.training.predictor_batches import PredictorBatchSampler, add_horizon_weight
from ras.training.update_loop import BestWeightsTracker, choose_update_count, is_validation_due, run_updates

BATCHES_PER_SIMULATION = 8
VALIDATION_BATCH_COUNT = 16


def fit_predictor(
    training: CohortTensors,
    validation: CohortTensors,
    settings: PredictorSettings,
    logger: TrainingLogger,
    has_noisy_target: bool = False,
) -> Predictor:
    """Return the frozen predictor with the lowest validation loss.

    A noisy target, such as labels, is memorised early, so then a shorter, more regularised fit competes too.
    """
    update_count = choose_update_count(
        settings.updates, training.patient_count / 4, minimum=600, maximum=2400
    )
    settings = replace(settings, updates=update_count)
    samplers = PredictorBatchSampler(training, settings), PredictorBatchSampler(validation, settings)
    candidates = [_train_candidate("predictor", *samplers, settings, logger)]
    if has_noisy_target:
        regularised = replace(
            settings,
            updates=math.ceil(update_count * 3 / 8),
            learning_rate=settings.learning_rate / 2,
            weight_decay=5 * _get_weight_decay(settings),
        )
        candidates.append(_train_candidate("regularised predictor", *samplers, regularised, logger))
    return min(candidates, key=lambda candidate: candidate[0])[1]


class JointPredictorTrainer:
    """Continues training the predictor, on the schedules that the actor samples."""

    def __init__(
        self,
        patients: CohortTensors,
        predictor: Predictor,
        actor: Actor,
        settings: PredictorSettings,
        step_count: int,
    ) -> None:
        self._patients, self._predictor, self._actor = patients, predictor.requires_grad_(True), actor
        self._settings = settings
        learning_rate = settings.learning_rate / settings.joint_slowdown
        self.optimizer = ScheduledAdamW(predictor, learning_rate, step_count, _get_weight_decay(settings))

    def step(self) -> None:
        patients, batch_size = self._patients, self._settings.batch_size
        patient_indices = torch.randint(len(patients), (batch_size,), device=patients.device)
        env = BatchedSensingEnv(patients, self._predictor, patient_indices)
        grid = env.risk_grid  # built here, with gradients
        policy = ActorPolicy(self._actor, env, torch.rand(batch_size, device=patients.device), explore=True)
        log_risk = run_episodes(env, torch.no_grad()(policy.__call__)).compute_log_risk(grid)[0]
        kl = compute_kl(grid.gather(env.reference), log_risk)
        weights = grid.gather(add_horizon_weight(env.time_weights, self._settings.horizon_weight))
        self.optimizer.step(kl @ weights / batch_size)


def _train_candidate(
    stage: str,
    training: PredictorBatchSampler,
    validation: PredictorBatchSampler,
    settings: PredictorSettings,
    logger: TrainingLogger,
) -> tuple[float, Predictor]:
    """Return the best validation loss and its predictor."""
    assert settings.updates is not None
    patients, batch_count = training.patients, min(BATCHES_PER_SIMULATION, settings.updates)
    with patients.device:
        predictor = Predictor(patients.rules, settings.resolved_width)
    predictor.output.bias.data[:-1] = log_mean_risk = patients.compute_mean_risk().log()
    # Errors are relative to that of a constant risk, so that their scale is similar in every task.
    constant_risk_kl = compute_kl(patients.reference, log_mean_risk).mean().clamp(min=1e-6)
    simulation_count = math.ceil(settings.updates / batch_count)
    optimizer = ScheduledAdamW(
        predictor, settings.learning_rate, simulation_count * batch_count, _get_weight_decay(settings)
    )
    best = BestWeightsTracker(predictor, stage)

    def run_update() -> dict[str, Tensor]:
        for kl, log_error, weight in training.iterate_errors(predictor, batch_count):
            penalty = compute_sparsity_penalty(predictor.free_weight.norm(dim=1)) / patients.patient_count
            losses = _compute_heteroscedastic_loss(
                kl / constant_risk_kl, log_error, settings.error_head_weight
            )
            optimizer.step(losses @ weight + penalty)
        return {"predictor/loss": kl.detach() @ weight}

    state = optimizer.get_state() + best.get_state()
    for index, metrics in run_updates(
        stage, run_update, simulation_count, state, logger, patients.static_shapes
    ):
        if is_validation_due(index, simulation_count, settings.validations):
            with torch.no_grad(), use_seed(0, patients.device):  # the same schedules at every validation
                batches = validation.iterate_errors(predictor, VALIDATION_BATCH_COUNT)
                loss = float(sum(batch.kl @ batch.weight for batch in batches)) / VALIDATION_BATCH_COUNT
            best.record_loss(loss)
            logger.log_scalars(metrics | {"predictor/validation_loss": loss}, (index + 1) * batch_count - 1)
    best.restore_weights()
    return best.loss, predictor.requires_grad_(False)


def _get_weight_decay(settings: PredictorSettings) -> float:
    assert settings.weight_decay is not None
    return settings.weight_decay


def _compute_heteroscedastic_loss(
    error: Tensor, log_predicted_error: Tensor, error_head_weight: float
) -> Tensor:
    """Down-weight each `error` by its predicted size, so that irreducible errors do not dominate.

    The weight depends on the inputs alone, so the risk stays calibrated.
    """
    log_predicted_error = log_predicted_error.clamp(-10, 5)
    scale = (log_predicted_error.detach().exp() + 0.01).sqrt()
    gamma_deviance = (error.detach() + 1e-3) / log_predicted_error.exp() + log_predicted_error
    return error / scale + error_head_weight * scale * gamma_deviance
