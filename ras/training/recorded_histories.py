"""The visits of open-loop schedules, recorded for the predictor's training.

Such schedules ignore their results, so many are simulated at once without the networks, which then encode a
whole batch of visits in one pass.
"""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from ras.data.records import subtract_tolerance
from ras.envs.active_rows import ActiveRows
from ras.envs.batched_env import BatchedSensingEnv
from ras.envs.cohort_tensors import CohortTensors
from ras.models.hidden_state import update_statistics
from ras.models.predictor import Predictor
from ras.policies.policy import Policy
from ras.rollouts.collection import run_episodes


@dataclass(frozen=True)
class RecordedHistories:
    statistics: Tensor  # [row, statistic], with a row per arrival of results; see `update_statistics`
    visit_features: Tensor  # [row, feature]
    rows: Tensor  # [episode, arrival], in time order
    times: Tensor  # [episode, arrival]; infinite after the episode's last arrival
    static_shapes: bool

    def compute_forecasts(self, predictor: Predictor, episodes: slice, query_times: Tensor) -> Tensor:
        """Return the forecasts [episode, query, feature] that apply at `query_times` [episode, query]."""
        times = self.times[episodes]
        order = times.isfinite().sum(dim=1).argsort(descending=True, stable=True)
        has_arrival = times.index_select(0, order).T.isfinite()
        arrivals = ActiveRows(has_arrival.flatten(), self.static_shapes)
        batch_sizes = (
            [len(times)] * len(has_arrival) if self.static_shapes else has_arrival.sum(dim=1).tolist()
        )
        rows = arrivals.select(self.rows[episodes].index_select(0, order).T.flatten())
        hidden = predictor.tracker.unroll(
            self.statistics.index_select(0, rows),
            self.visit_features.index_select(0, rows),
            [*filter(None, batch_sizes)] or [0],
        )
        row_numbers = torch.arange(1, len(hidden), device=rows.device)
        hidden_index = arrivals.scatter(rows.new_zeros(has_arrival.numel()), row_numbers).view(
            has_arrival.shape
        )
        # Index 0 is the initial state, which applies until the first results arrive.
        hidden_index = functional.pad(hidden_index.T.index_select(0, order.argsort()), (1, 0))
        latest = hidden_index.gather(1, torch.searchsorted(times, query_times, right=True))
        return (
            predictor.compute_forecast(hidden).index_select(0, latest.flatten()).view(*query_times.shape, -1)
        )


def record_histories(
    patients: CohortTensors, predictor: Predictor, patient_indices: Tensor, policy: Policy
) -> RecordedHistories:
    """Run one episode of the open-loop `policy` per entry of `patient_indices`."""
    recorder = _HistoryRecorder(patients, predictor, patient_indices)
    run_episodes(recorder, policy)
    return recorder.build_histories()


class _HistoryRecorder(BatchedSensingEnv):
    """An environment that updates the running statistics only, and skips the networks."""

    def __init__(self, patients: CohortTensors, predictor: Predictor, patient_indices: Tensor) -> None:
        super().__init__(patients, predictor, patient_indices)
        self._arrival_counts, self._chunks = torch.zeros_like(patient_indices), list[tuple[Tensor, ...]]()
        no_values = self.times.new_empty(0, self.rules.priced_column_count)  # in case that no episode orders
        self._encode_results(
            patient_indices[:0],
            self._encode_empty_history()[0][:0],
            self.times[:0],
            no_values.bool(),
            no_values,
        )

    def build_histories(self) -> RecordedHistories:
        episode, arrival, has_result, time, statistics, features = map(
            torch.cat, zip(*self._chunks, strict=True)
        )
        discard_column = len(self._chunks)  # receives the rows without results
        shape = len(self.patient_indices), discard_column + 1
        slot = episode * shape[1] + arrival.where(has_result, discard_column)
        rows = slot.new_zeros(shape).flatten().scatter(0, slot, torch.arange(len(slot), device=slot.device))
        times = time.new_full(shape, torch.inf).flatten().scatter(0, slot, subtract_tolerance(time))
        rows, times = (table.view(shape)[:, :discard_column].contiguous() for table in (rows, times))
        return RecordedHistories(statistics, features, rows, times, self.static_shapes)

    def _encode_empty_history(self) -> tuple[Tensor, Tensor]:
        return self.times.new_zeros(1, self.predictor.tracker.statistic_count), self.times.new_zeros(1, 0)

    def _encode_results(
        self, episode: Tensor, hidden: Tensor, time: Tensor, ordered: Tensor, values: Tensor
    ) -> tuple[Tensor, Tensor]:
        statistics, features = update_statistics(hidden, time, ordered, values)
        has_result = ordered.any(dim=1)
        self._chunks.append((episode, self._arrival_counts[episode], has_result, time, statistics, features))
        self._arrival_counts = self._arrival_counts.index_add(0, episode, has_result.long())
        return statistics, statistics[:, :0]
