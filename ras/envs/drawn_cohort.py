"""Cohort tensors whose orders are answered by the patient model, with several draws per patient."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from ras.arrays import Array
from ras.config.rules import Rules
from ras.data.cohort import Cohort
from ras.envs.active_rows import get_chunk_size
from ras.envs.cohort_tensors import CohortTensors, build_cohort_tensors, compute_reference_risk
from ras.envs.result_providers import TabulatedResults
from ras.envs.risk_grid import RaggedFeatures
from ras.models.fitted_models import TaskModels
from ras.models.path_reference import build_averaging_weights, compute_path_features
from ras.models.result_sampler import ResultSampler

MARGINAL_DRAW_COUNT = 4


def build_task_tensors(
    cohort: Cohort,
    rules: Rules,
    models: TaskModels,
    draw_count: int = 1,
    failure_rate: float = 0.0,
    seed: int = 0,
) -> CohortTensors:
    """Return the cohort's tensors, with the results and the reference of `models`, on their device.

    The last three arguments apply only with a patient model.

    Args:
        draw_count: Row `draw * len(cohort) + patient` of the result is that draw of that patient.
        failure_rate: The probability that an order comes back empty.
        seed: Of the draws and the failures.
    """
    risk, device = compute_reference_risk(cohort, rules, models.get_risk_model(rules)), models.device
    if models.patient_model is None or models.result_source is None:
        return build_cohort_tensors(cohort, rules, models.scaler, risk, device)
    paths = sample_paths(cohort, rules, models, draw_count, seed)
    provider = TabulatedResults(paths.flatten(0, 1), device)
    patients = build_cohort_tensors(cohort, rules, models.scaler, risk, device, provider, draw_count)
    if models.path_reference is not None:
        path_risk = _compute_path_risk(paths.flatten(0, 1), patients.free_features, patients.times, models)
        patients = replace(patients, reference=patients.reference.lerp(path_risk, models.result_source.trust))
    rng, test_columns = (
        np.random.default_rng(seed),
        torch.tensor(rules.test_column_mask, dtype=torch.float32, device=device),
    )
    for draw in paths if failure_rate else ():  # in place, after the reference has read the complete paths
        has_failed = rng.random((*draw.shape[:2], len(rules.tests)), dtype=np.float32) < failure_rate
        draw.masked_fill_(
            torch.tensor(has_failed, dtype=torch.float32, device=device) @ test_columns > 0, torch.nan
        )
    return patients


def compute_marginal_final_risk(cohort: Cohort, rules: Rules, models: TaskModels) -> Array:
    """Return [patient]: the event's reference risk at the end of follow-up, averaged over further draws."""
    risks = []
    for seed, block in enumerate(cohort.blocks(len(rules.ticks)), start=1):
        patients = build_task_tensors(block, rules, models, MARGINAL_DRAW_COUNT, seed=seed)
        final_risk = patients.reference[patients.get_indices(), patients.free_features.counts - 1, -1]
        risks.append(final_risk.view(MARGINAL_DRAW_COUNT, -1).mean(dim=0))
    return torch.cat(risks).cpu().numpy()


def sample_paths(cohort: Cohort, rules: Rules, models: TaskModels, draw_count: int, seed: int) -> Tensor:
    """Return scaled results [draw, patient, tick, priced column], on the device of `models`."""
    assert models.patient_model is not None
    assert models.result_source is not None
    replayed = tuple(name for name, quality in models.result_source.variables.items() if quality.is_replayed)
    sampler = ResultSampler(rules, models.scaler, models.patient_model)
    return torch.as_tensor(sampler.sample_results(cohort, draw_count, seed, replayed), device=models.device)


@torch.no_grad()
def _compute_path_risk(
    paths: Tensor, free_features: RaggedFeatures, times: Tensor, models: TaskModels
) -> Tensor:
    """Return [row, tick, class] from `paths` [row, tick, priced column]."""
    assert models.path_reference is not None
    weights, ticks = build_averaging_weights(times), torch.arange(len(times), device=times.device)
    chunk_size, risks = get_chunk_size(models.path_reference.input_weight[0], len(times)) * 4, []
    for rows in torch.split(torch.arange(len(paths), device=times.device), chunk_size):
        free = free_features.get_rows(rows.repeat_interleave(len(ticks)), ticks.repeat(len(rows)))
        features = compute_path_features(
            weights, paths[rows], torch.unflatten(free, 0, (len(rows), len(ticks)))
        )
        risks.append(
            models.path_reference(features.flatten(0, 1), times.repeat(len(rows))).reshape(
                len(rows), len(ticks), -1
            )
        )
    return torch.cat(risks)
