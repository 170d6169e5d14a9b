"""Real patients' histories as an `EnvState`, so that serving runs the same policies as training."""

import numpy as np
import torch
from torch import Tensor

from ras.config.rules import Rules
from ras.data.features import compute_features
from ras.data.records import Records, mark_group_starts
from ras.envs.active_rows import get_chunk_size
from ras.envs.order_limits import OrderLimits, OrderState
from ras.envs.state import EnvState
from ras.ingest.history import HistoryQueries
from ras.models.fitted_models import FittedModels


class HistoryEnv:
    """An `ObservationSource` with one episode per query.

    Unlike simulated ones, its times may fall between ticks.
    """

    def __init__(
        self, rules: Rules, models: FittedModels, limits: OrderLimits, queries: HistoryQueries
    ) -> None:
        self._rules, self._predictor, self._limits = rules, models.predictor, limits
        self._absolute_time = torch.tensor(queries.time)
        self._time = torch.tensor(queries.time / rules.horizon, dtype=torch.float32)
        records = models.scaler.scale_records(queries.records)
        features = compute_features(records, queries.patient, queries.time, rules.free_column_count, rules)
        self._free = self._predictor.encode_free(torch.from_numpy(features))
        visits, self._hidden = self._encode_visits(records.where(records.column >= rules.free_column_count))
        self._visit_index = torch.from_numpy(visits.latest(queries.patient, queries.time, 1)[:, 0])
        chunks = torch.split(self._hidden, get_chunk_size(self._hidden))
        self._forecast = torch.cat([self._predictor.compute_forecast(chunk) for chunk in chunks])[
            self._visit_index
        ]

    def build_state(self, order_state: OrderState) -> EnvState:
        """Return the state at each query; its `tick` is the nearest before the horizon."""
        tick = (
            (self._absolute_time / self._rules.wait.step).round().long().clamp(max=len(self._rules.ticks) - 2)
        )
        episode = torch.arange(len(tick))
        return EnvState(episode, episode, tick, self._hidden[self._visit_index], self._forecast, order_state)

    def get_time(self, state: EnvState) -> Tensor:
        return self._time

    def get_observation(self, state: EnvState) -> Tensor:
        limit_features = self._limits.compute_features(state.order_state, self._absolute_time)
        return self._predictor.build_observation(
            state.hidden, state.forecast, self._free, self._time, limit_features
        )

    def compute_risk(self) -> Tensor:
        """Return [query, class], in float64."""
        return self._predictor.forward(self._forecast, self._free, self._time).double().softmax(dim=1)

    def _encode_visits(self, results: Records) -> tuple[Records, Tensor]:
        """Return the visits of `results`, and the hidden state after each, then the initial state."""
        rules, tracker = self._rules, self._predictor.tracker
        results = results.where(np.lexsort((results.time, results.patient)))
        is_new_visit = mark_group_starts(results.patient, results.time)
        visits = Records(results.patient, np.zeros_like(results.column), results.time, results.value).where(
            is_new_visit
        )
        cells = np.cumsum(is_new_visit) - 1, results.column - rules.free_column_count
        values = np.full((len(visits), rules.priced_column_count), np.nan, dtype=np.float32)
        ordered = np.zeros(values.shape, dtype=bool)
        values[cells], ordered[cells] = results.value, True
        inputs = [
            torch.from_numpy(array)
            for array in ((visits.time / rules.horizon).astype(np.float32), ordered, values)
        ]

        hidden = tracker.create_initial_state(len(visits) + 1)
        is_first_visit = torch.from_numpy(np.append(mark_group_starts(visits.patient), True))
        for rows in torch.split(is_first_visit[:-1].nonzero()[:, 0], get_chunk_size(hidden)):
            previous = tracker.create_initial_state(len(rows))
            while len(rows):
                hidden[rows] = tracker(previous, *(tensor[rows] for tensor in inputs))
                rows = rows[~is_first_visit[rows + 1]] + 1
                previous = hidden[rows - 1]
        return visits, hidden
