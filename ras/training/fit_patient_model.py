"""Fitting the patient model to the training patients' records."""

import numpy as np
import torch
from scipy.special import ndtr
from torch import Tensor

from ras.arrays import Array
from ras.config.rules import Rules
from ras.config.train import PatientModelSettings
from ras.data.cohort import Cohort, subsample_cohort
from ras.data.scaling import NORMAL_SCORES, Scaler
from ras.models.patient_model import PatientModel
from ras.models.record_statistics import VALUE_KNOTS, compute_gram_matrices, fit_time_knots
from ras.models.result_sampler import ResultSampler
from ras.training.logger import TrainingLogger
from ras.training.optimizer import ScheduledAdamW
from ras.training.update_loop import choose_update_count, run_logged_updates

MAX_GRAM_ELEMENTS = 100_000_000  # a larger cohort is subsampled, which bounds the fit's time and memory
REPLICATE_PATIENTS = 2000
REPLICATE_DRAWS = 8


def fit_patient_model(
    cohort: Cohort,
    rules: Rules,
    scaler: Scaler,
    settings: PatientModelSettings,
    device: torch.device,
    logger: TrainingLogger,
) -> PatientModel:
    """Maximise the marginal likelihood of the records on `device`, and return the frozen model on the CPU."""
    column_count = len(rules.columns)
    cohort = subsample_cohort(
        cohort, MAX_GRAM_ELEMENTS // (column_count * (settings.knots + len(VALUE_KNOTS)) ** 2)
    )
    time_knots = fit_time_knots(cohort.records, column_count, settings.knots).astype(np.float32)
    gram = torch.cat(
        [
            torch.as_tensor(
                compute_gram_matrices(block.records, len(block), scaler, time_knots), device=device
            )
            for block in cohort.blocks(1)
        ]
    )
    with device:
        model = PatientModel(column_count, settings)
    model.time_knots.copy_(torch.from_numpy(time_knots))
    update_count = choose_update_count(settings.updates, len(cohort) / 3.5, minimum=400, maximum=1800)
    optimizer = ScheduledAdamW(model, settings.learning_rate, update_count)

    def run_update() -> dict[str, Tensor]:
        batch = torch.randint(len(gram), (settings.batch_size,), device=device)
        loss = -model.compute_log_likelihood(gram[batch]).mean()
        optimizer.step(loss + model.compute_penalty() / len(gram))
        return {"patient_model/loss": loss.detach()}

    # The Cholesky factorisation synchronises with the device, so this stage is never a CUDA graph.
    run_logged_updates(
        "patient_model", run_update, update_count, optimizer.get_state(), logger, static_shapes=False
    )
    model.requires_grad_(False).cpu()
    quantiles = _compute_replicate_quantiles(
        ResultSampler(rules, scaler, model), subsample_cohort(cohort, REPLICATE_PATIENTS)
    )
    model.replicate_quantiles[rules.free_column_count :] = torch.from_numpy(quantiles)
    return model


def _compute_replicate_quantiles(sampler: ResultSampler, cohort: Cohort) -> Array:
    """Return [priced column, quantile] of the posterior samples at the times of the recorded results."""
    rules, replicates, columns = sampler.rules, [], []
    for block, paths in sampler.iterate_paths(cohort, REPLICATE_DRAWS, seed=0):
        records, tick = sampler.locate_results(block.records)
        columns.append(records.column - rules.free_column_count)
        replicates.append(paths[columns[-1], records.patient, :, tick])
    samples, sample_columns = np.concatenate(replicates), np.concatenate(columns)
    quantiles = np.tile(NORMAL_SCORES, (rules.priced_column_count, 1))
    for column in np.unique(sample_columns):
        quantiles[column] = np.quantile(samples[sample_columns == column], ndtr(NORMAL_SCORES))
    return quantiles
