"""The predictor's training batches: patients on random schedules, each queried at a few times."""

from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor

from ras.config.train import PredictorSettings
from ras.envs.cohort_tensors import CohortTensors, mark_last_interval
from ras.envs.divergence import compute_kl
from ras.models.predictor import Predictor
from ras.policies.random_schedules import RandomSchedulePolicy
from ras.training.recorded_histories import record_histories
from ras.training.sampling import sample_indices


class PredictorErrors(NamedTuple):
    """All tensors are [query]."""

    kl: Tensor  # from the reference
    log_predicted_error: Tensor
    weight: Tensor  # importance weights; their expected sum is about 1


class PredictorBatchSampler:
    """Oversamples unusual risks, and corrects for that with importance weights."""

    def __init__(self, patients: CohortTensors, settings: PredictorSettings) -> None:
        self.patients, self._settings = patients, settings
        deviation = patients.compute_risk_deviation()
        self._oversampling = (1 + deviation / (deviation * patients.time_weights).sum(dim=1).mean()) / 2
        query_weights = (
            add_horizon_weight(patients.time_weights, settings.horizon_weight) * self._oversampling
        )
        self._cumulative_tick_weights = query_weights.cumsum(dim=1)
        self._cumulative_patient_weights = self._cumulative_tick_weights[:, -1].double().cumsum(dim=0)
        self._mean_patient_weight = self._cumulative_tick_weights[:, -1].mean()

    def iterate_errors(self, predictor: Predictor, batch_count: int) -> Iterator[PredictorErrors]:
        """Yield each batch's errors, computed lazily so that the predictor may be updated in between."""
        patients, batch_size, query_count = self.patients, self._settings.batch_size, self._settings.queries
        patient_indices = sample_indices(self._cumulative_patient_weights, (batch_count * batch_size,))
        with torch.no_grad():
            policy = RandomSchedulePolicy(patients, len(patient_indices))
            histories = record_histories(patients, predictor, patient_indices, policy)
        shape = len(patient_indices), query_count
        ticks = sample_indices(self._cumulative_tick_weights[patient_indices], shape, stratified=True)
        patient = patient_indices[:, None].expand_as(ticks)
        times, reference = patients.midpoints[ticks], patients.reference[patient, ticks]
        weights = self._mean_patient_weight / (batch_size * query_count) / self._oversampling[patient, ticks]
        for start in range(0, len(patient_indices), batch_size):
            batch = slice(start, start + batch_size)
            free = predictor.encode_free(
                patients.free_features.get_rows(patient[batch].flatten(), ticks[batch].flatten())
            )
            forecasts = histories.compute_forecasts(predictor, batch, times[batch]).flatten(0, 1)
            log_risk, log_error = predictor.predict_with_error(forecasts, free, times[batch].flatten())
            yield PredictorErrors(
                compute_kl(reference[batch].flatten(0, 1), log_risk), log_error, weights[batch].flatten()
            )


def add_horizon_weight(time_weights: Tensor, horizon_weight: float) -> Tensor:
    """Give weight to the horizon's tick, which spans no time but needs the longest forecasts."""
    return torch.cat(
        [time_weights[:, :-1], horizon_weight * mark_last_interval(time_weights)[:, -2:-1]], dim=1
    )
