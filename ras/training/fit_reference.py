"""Training the reference ensemble on the labels."""

from typing import NamedTuple

import numpy as np
import torch
from scipy.optimize import minimize
from torch import Tensor

from ras.arrays import Array
from ras.config.rules import Rules
from ras.config.train import ReferenceSettings
from ras.data.cohort import Cohort
from ras.data.features import iterate_features
from ras.data.scaling import Scaler
from ras.data.splits import DevelopmentSplit
from ras.models.reference import ReferenceEnsemble
from ras.training.linear_members import fit_ridge, set_linear_members
from ras.training.logger import TrainingLogger
from ras.training.optimizer import ScheduledAdamW, compute_sparsity_penalty
from ras.training.sampling import sample_indices
from ras.training.update_loop import choose_update_count, is_validation_due, require_finite, run_updates

LOGGED_VALIDATION_COUNT = 8  # only the last one selects the members
MAX_CALIBRATION_EVALUATIONS = 30


class LabelledRows(NamedTuple):
    """One row per labelled (patient, time)."""

    features: Tensor
    time: Tensor
    label: Tensor
    weight: Tensor

    def select(self, rows: Tensor) -> "LabelledRows":
        return LabelledRows(*(field.index_select(0, rows) for field in self))


def fit_reference(
    split: DevelopmentSplit,
    rules: Rules,
    scaler: Scaler,
    settings: ReferenceSettings,
    device: torch.device,
    logger: TrainingLogger,
    static_shapes: bool,
) -> ReferenceEnsemble:
    """Train one candidate per sparsity penalty, and return the best on validation as a frozen ensemble."""
    training, validation = (_build_labelled_rows(cohort, rules, scaler, device) for cohort in split)
    label_count = count_independent_labels(split.training)
    update_count = choose_update_count(settings.updates, label_count / 8, minimum=200, maximum=4000)
    class_counts = torch.bincount(training.label, minlength=len(rules.classes)) + 1
    penalties, learning_rate = list_penalties(settings, device) / label_count, settings.learning_rate
    # Later times are more informative. The time is an input, so oversampling them adds no bias.
    sampling_weights, weighted_rows = training.time.double() + 0.25, training
    if class_counts.max() > (1 - settings.rare_fraction) * class_counts.sum():
        # Rare events make batches noisy, and their small log loss would not outweigh the full penalty.
        sampling_weights = (
            1 + (settings.rare_oversampling - 1) * (training.label != class_counts.argmax()).double()
        )
        importance = (sampling_weights.mean() / sampling_weights).float()
        weighted_rows = training._replace(weight=training.weight * importance)
        learning_rate, penalties = learning_rate / 3, penalties / 3
    cumulative_weights = sampling_weights.cumsum(dim=0)

    with device:
        candidates = ReferenceEnsemble(rules, settings.resolved_width, settings.candidates)
        reference = ReferenceEnsemble(rules, settings.resolved_width, settings.members)
    candidates.set_class_prior(training.label)
    optimizer = ScheduledAdamW(candidates, learning_rate, update_count)

    def run_update() -> dict[str, Tensor]:
        batch = weighted_rows.select(sample_indices(cumulative_weights, (settings.batch_size,)))
        losses = _compute_log_losses(candidates.compute_member_logits(batch.features, batch.time), batch)
        penalty = penalties * compute_sparsity_penalty(candidates.input_weight.norm(dim=1))
        optimizer.step((losses + penalty).sum(), clip_gradient=False)
        return {"reference/loss": losses.detach().mean()}

    validation_losses = torch.zeros_like(penalties)
    state = [*optimizer.get_state(), validation_losses]
    for index, metrics in run_updates("reference", run_update, update_count, state, logger, static_shapes):
        if is_validation_due(index, update_count, LOGGED_VALIDATION_COUNT):
            logits = candidates.apply_spline(
                _compute_raw_logits(candidates, validation), candidates.spline_slopes
            )
            validation_losses.copy_(_compute_log_losses(logits, validation).detach())
            require_finite(float(validation_losses.mean()), "reference")
            logger.log_scalars(metrics | {"reference/validation_loss": float(validation_losses.min())}, index)

    best_candidates = validation_losses.argsort()[: settings.members]
    reference.load_state_dict(
        {name: value[best_candidates] for name, value in candidates.state_dict().items()}
    )
    reference.requires_grad_(False)
    is_small = not split.training.simulated and len(split.training) < settings.ridge_patients
    if is_small and settings.resolved_width >= 2 * (class_count := len(rules.classes)):
        inputs = reference.build_inputs(training.features, training.time)
        coefficients = fit_ridge(
            inputs, training.label, training.weight, class_count, label_count, settings.ridge_variance
        )
        set_linear_members(reference, coefficients, (settings.members + 1) // 2)
    if label_count >= settings.calibration_min_labels:
        _calibrate_ensemble(reference, training, label_count, settings.calibration_prior)
    return reference


def list_penalties(settings: ReferenceSettings, device: torch.device) -> Tensor:
    """Return each candidate's sparsity penalty [candidate], for a single label."""
    return torch.tensor(
        np.geomspace(settings.min_penalty, settings.max_penalty, settings.candidates).tolist(), device=device
    )


def count_independent_labels(cohort: Cohort) -> int:
    """Count each patient once, plus each change of label: a label that repeats over time adds no evidence."""
    is_known = cohort.labelled
    is_change = (np.diff(cohort.labels) != 0) & is_known[:, 1:] & is_known[:, :-1]
    return len(cohort) + int(is_change.sum())


def _calibrate_ensemble(
    reference: ReferenceEnsemble, training: LabelledRows, label_count: int, prior: float
) -> None:
    """Refit the output scale, bias and spline on all rows; minibatches hold too few high risks for that."""
    logits, initial_slopes = _compute_raw_logits(reference, training), reference.spline_slopes.clone()
    shapes = [logits[:, :1, :1].shape, reference.output_bias.shape, initial_slopes.shape]

    def unpack_parameters(vector: Tensor) -> list[Tensor]:
        chunks = vector.split_with_sizes([shape.numel() for shape in shapes])
        return [chunk.view(shape) for chunk, shape in zip(chunks, shapes, strict=True)]

    def compute_loss_and_gradient(values: Array) -> tuple[float, Array]:
        vector = logits.new_tensor(values).requires_grad_()
        scale, shift, slopes = unpack_parameters(vector)
        adjusted = logits * (1 + scale) + (shift - shift.mean(dim=1, keepdim=True))
        log_losses = _compute_log_losses(reference.apply_spline(adjusted, initial_slopes + slopes), training)
        loss = label_count * log_losses.sum() + prior * vector @ vector
        return loss.item(), torch.autograd.grad(loss, vector)[0].cpu().double().numpy()

    start = np.zeros(sum(shape.numel() for shape in shapes))
    options = {"maxfun": MAX_CALIBRATION_EVALUATIONS}
    result = minimize(compute_loss_and_gradient, start, jac=True, method="L-BFGS-B", options=options)
    scale, shift, slopes = unpack_parameters(logits.new_tensor(result.x))
    reference.output_weight.mul_(1 + scale)
    reference.output_bias.mul_(1 + scale).add_(shift)
    reference.spline_slopes.add_(slopes)


def _build_labelled_rows(cohort: Cohort, rules: Rules, scaler: Scaler, device: torch.device) -> LabelledRows:
    is_known = cohort.labelled
    features = np.concatenate(
        list(iterate_features(cohort, rules, scaler, cohort.times, len(rules.columns), is_known))
    )
    time = np.broadcast_to(cohort.times / rules.horizon, is_known.shape)[is_known].astype(np.float32)
    weights = cohort.weights[is_known] / float(cohort.weights[is_known].mean(dtype=float))
    return LabelledRows(
        *(
            torch.as_tensor(array, device=device)
            for array in (features, time, cohort.labels[is_known], weights)
        )
    )


@torch.no_grad()
def _compute_raw_logits(ensemble: ReferenceEnsemble, rows: LabelledRows) -> Tensor:
    chunks = map(ensemble.compute_raw_logits, torch.split(rows.features, 1024), torch.split(rows.time, 1024))
    return torch.cat(list(chunks), dim=2)


def _compute_log_losses(logits: Tensor, rows: LabelledRows) -> Tensor:
    """Return [member] from `logits` [member, class, row]."""
    log_likelihood = logits.log_softmax(dim=1).gather(1, rows.label.expand(len(logits), 1, -1)).squeeze(1)
    return log_likelihood @ rows.weight / -len(rows.weight)
