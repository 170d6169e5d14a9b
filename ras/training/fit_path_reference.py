"""Training the reference on drawn paths, for outcomes with one label per patient.

The draws never see a label, so regressing the label on one draw would understate what a complete path tells.
Instead, an outcome model maximises the marginal likelihood of the label: its risk, averaged over a patient's
draws. The path reference then learns the outcome model's risk from the path up to each tick.
"""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from ras.arrays import Array
from ras.config.rules import Rules
from ras.config.train import ReferenceSettings
from ras.data.cohort import Cohort
from ras.envs.cohort_tensors import compute_free_features
from ras.envs.drawn_cohort import sample_paths
from ras.models.fitted_models import TaskModels
from ras.models.path_reference import (
    build_averaging_weights,
    build_path_reference,
    compute_path_features,
    count_path_features,
)
from ras.models.reference import ReferenceEnsemble
from ras.training.fit_reference import list_penalties
from ras.training.logger import TrainingLogger
from ras.training.optimizer import ScheduledAdamW, compute_sparsity_penalty
from ras.training.update_loop import choose_update_count, run_logged_updates

PATIENTS_PER_BATCH = 128
DRAWS_PER_PATIENT = 8  # in a batch
PATHS_PER_CHUNK = 4096


class DrawnPatients:
    """Several drawn paths of each patient, with the one label."""

    def __init__(self, cohort: Cohort, rules: Rules, models: TaskModels, draw_count: int, seed: int) -> None:
        device = models.device
        self.paths = sample_paths(cohort, rules, models, draw_count, seed)
        self.times = torch.tensor(rules.ticks / rules.horizon, dtype=torch.float32, device=device)
        self.labels = torch.tensor(cohort.labels[:, 0], dtype=torch.long, device=device)
        self._free_features = compute_free_features(cohort, rules, models.scaler, rules.ticks, device)
        self._weights = build_averaging_weights(self.times)
        self.last_tick = self._free_features.counts - 1

    def compute_features(self, draw: Tensor, patient: Tensor, tick: Tensor) -> Tensor:
        """Return [row, feature]; each argument is [row]."""
        free = self._free_features.get_rows(patient, tick)
        return compute_path_features(self._weights[tick, None], self.paths[draw, patient], free[:, None])[
            :, 0
        ]

    def compute_final_log_risk(self, model: ReferenceEnsemble, draw: Tensor, patient: Tensor) -> Tensor:
        """Return [member, class, draw, patient] at the end of follow-up; `draw` is [draw, patient or 1]."""
        draw, patient = draw.expand(-1, len(patient)), patient.expand(len(draw), -1)
        tick = self.last_tick[patient.flatten()]
        logits = model.compute_member_logits(
            self.compute_features(draw.flatten(), patient.flatten(), tick), self.times[tick]
        )
        return torch.unflatten(logits.log_softmax(dim=1), 2, draw.shape)

    @torch.no_grad()
    def compute_all_final_log_risks(self, model: ReferenceEnsemble) -> Tensor:
        """Return `compute_final_log_risk` for every draw of every patient."""
        draws, patients = (torch.arange(count, device=self.labels.device) for count in self.paths.shape[:2])
        chunks = [
            self.compute_final_log_risk(model, draws[:, None], chunk)
            for chunk in torch.split(patients, max(1, PATHS_PER_CHUNK // len(draws)))
        ]
        return torch.cat(chunks, dim=3)


@dataclass(frozen=True)
class OutcomeRisks:
    """The outcome model's risk at the end of each drawn path, with shapes [class, draw, patient]."""

    training: Tensor
    validation: Tensor


def fit_outcome_model(
    training: DrawnPatients,
    validation: DrawnPatients,
    rules: Rules,
    settings: ReferenceSettings,
    logger: TrainingLogger,
    static_shapes: bool,
) -> OutcomeRisks:
    """Train a candidate per sparsity penalty, and return the risks of the ensemble of the best."""
    (draw_count, patient_count), device = training.paths.shape[:2], training.labels.device
    with device:
        candidates = ReferenceEnsemble(
            rules, settings.resolved_width, settings.candidates, count_path_features(rules)
        )
    candidates.set_class_prior(training.labels)
    update_count = choose_update_count(settings.updates, patient_count / 10, minimum=200, maximum=3000)
    optimizer = ScheduledAdamW(candidates, settings.learning_rate, update_count)
    penalties = list_penalties(settings, device) / patient_count
    draw_offsets = torch.arange(min(DRAWS_PER_PATIENT, draw_count), device=device)[:, None]

    def run_update() -> dict[str, Tensor]:
        patient = torch.randint(patient_count, (PATIENTS_PER_BATCH,), device=device)
        draw = (torch.randint_like(patient, draw_count) + draw_offsets) % draw_count
        losses = _compute_marginal_losses(
            training.compute_final_log_risk(candidates, draw, patient), training.labels[patient]
        )
        penalty = penalties * compute_sparsity_penalty(candidates.input_weight.norm(dim=1))
        optimizer.step((losses + penalty).sum(), clip_gradient=False)
        return {"outcome_model/loss": losses.detach().mean()}

    run_logged_updates(
        "outcome reference", run_update, update_count, optimizer.get_state(), logger, static_shapes
    )
    training_risks, validation_risks = (
        patients.compute_all_final_log_risks(candidates) for patients in (training, validation)
    )
    members = _compute_marginal_losses(validation_risks, validation.labels).argsort()[: settings.members]
    return OutcomeRisks(
        *(log_risks[members].mean(dim=0).softmax(dim=0) for log_risks in (training_risks, validation_risks))
    )


def fit_path_reference(
    training: DrawnPatients,
    outcome_risk: Tensor,
    rules: Rules,
    settings: ReferenceSettings,
    logger: TrainingLogger,
    static_shapes: bool,
) -> ReferenceEnsemble:
    """Return a frozen network that predicts `outcome_risk` [class, draw, patient] at every tick."""
    (draw_count, patient_count), device = training.paths.shape[:2], training.labels.device
    with device:
        reference = build_path_reference(rules)
    reference.set_class_prior(training.labels)
    update_count = settings.updates or 1200
    optimizer = ScheduledAdamW(reference, 0.01, update_count, weight_decay=0.02)

    def run_update() -> dict[str, Tensor]:
        patient = torch.randint(patient_count, (settings.batch_size,), device=device)
        draw = torch.randint_like(patient, draw_count)
        tick = (
            (torch.rand(len(patient), device=device) * (training.last_tick[patient] + 1))
            .long()
            .minimum(training.last_tick[patient])
        )
        logits = reference.compute_member_logits(
            training.compute_features(draw, patient, tick), training.times[tick]
        )
        losses = -(logits.log_softmax(dim=1) * outcome_risk[:, draw, patient]).sum(dim=1).mean(dim=1)
        penalty = compute_sparsity_penalty(reference.input_weight.norm(dim=1)) / (2 * patient_count)
        optimizer.step((losses + penalty).sum(), clip_gradient=False)
        return {"path_reference/loss": losses.detach().mean()}

    run_logged_updates(
        "path reference", run_update, update_count, optimizer.get_state(), logger, static_shapes
    )
    return reference.requires_grad_(False)


def choose_trust(drawn_likelihood: Array, recorded_likelihood: Array, standard_errors: float) -> float:
    """Return the highest weight on the draws whose log loss is not significantly above the best weight's.

    Args:
        drawn_likelihood: Per validation patient, the probability of the real label under the outcome model.
        recorded_likelihood: The same under the reference on the records.
        standard_errors: The paired difference that counts as significant.
    """
    weights = np.linspace(0, 1, 5)
    losses = -np.log(
        (weights[:, None] * drawn_likelihood + (1 - weights[:, None]) * recorded_likelihood).clip(min=1e-9)
    )
    excess = losses - losses[losses.mean(axis=1).argmin()]
    is_acceptable = excess.mean(axis=1) <= standard_errors * excess.std(axis=1) / math.sqrt(excess.shape[1])
    return float(weights[is_acceptable].max())


def _compute_marginal_losses(log_risks: Tensor, labels: Tensor) -> Tensor:
    """Return [member] from `log_risks` [member, class, draw, patient] and `labels` [patient]."""
    log_marginal = log_risks.logsumexp(dim=2) - math.log(log_risks.shape[2])
    return -log_marginal.gather(1, labels.expand(len(log_marginal), 1, -1)).mean(dim=(1, 2))
