"""The environment step, for a batch of episodes. Training, evaluation and Gymnasium all use it."""

from collections.abc import Iterator
from functools import cached_property

import torch
from torch import Tensor

from ras.data.records import subtract_tolerance
from ras.envs.active_rows import ActiveRows, get_chunk_size
from ras.envs.cohort_tensors import CohortTensors
from ras.envs.risk_grid import RiskGrid
from ras.envs.state import EnvState, Forecasts
from ras.envs.visit_simulator import Results, Visit
from ras.models.action_distribution import Action
from ras.models.predictor import Predictor


class BatchedSensingEnv:
    """The visit simulator combined with the predictor. It is stateless: each call takes an `EnvState`."""

    def __init__(self, patients: CohortTensors, predictor: Predictor, patient_indices: Tensor) -> None:
        """`patient_indices` [patient] selects from `patients`; each may start any number of episodes."""
        self.patients, self.predictor, self.patient_indices = patients, predictor, patient_indices
        self.rules, self.device, self.static_shapes = patients.rules, patients.device, patients.static_shapes
        self.simulator, self.times = patients.simulator, patients.times
        self.reference = patients.reference.index_select(0, patient_indices)
        self.time_weights = patients.time_weights.index_select(0, patient_indices)

    @cached_property
    def risk_grid(self) -> RiskGrid:
        patients = self.patients
        return RiskGrid(
            patients.midpoints,
            patients.free_features,
            self.patient_indices,
            self.predictor,
            self.static_shapes,
        )

    def reset(self, patient: Tensor) -> tuple[EnvState, Visit]:
        """Start one episode per entry of `patient`, an index into `patient_indices`.

        Returns:
            The state at time 0, and the visit for the `at_start` tests.
        """
        visit, episode_count = self.simulator.simulate_admission(self.patient_indices[patient]), len(patient)
        episode, tick = torch.arange(episode_count, device=patient.device), torch.zeros_like(patient)
        hidden, forecast = (tensor.expand(episode_count, -1) for tensor in self._encode_empty_history())
        state = EnvState(episode, patient, tick, hidden, forecast, visit.order_state)
        return (self.update_hidden_state(state, visit.results) if self.rules.at_start else state), visit

    def step(self, state: EnvState, action: Action) -> tuple[EnvState, Visit]:
        """Wait, make the visit and take in its results.

        An episode has ended where `visit.happened` is false.
        """
        state, visit, _ = self.advance_to_visit(state, action)
        return self.update_hidden_state(state, visit.results), visit

    def advance_to_visit(self, state: EnvState, action: Action) -> tuple[EnvState, Visit, list[Forecasts]]:
        """The first half of `step`: the visit's own results are not yet in the hidden state.

        Returns:
            The state, the visit, and the forecasts after each delayed result that arrived during the wait.
        """
        tick, forecasts = state.tick + action.wait, []
        patient = self.patient_indices.index_select(0, state.patient)
        visit = self.simulator.simulate_visit(patient, tick, action.tests, state.order_state)
        tick = tick.where(visit.happened, self.simulator.horizon_tick)
        for time, updated_state in self._iterate_arrivals(state, tick):
            state = updated_state
            forecasts.append(Forecasts(state.episode, time, state.forecast))
        return state._replace(tick=tick, order_state=visit.order_state), visit, forecasts

    def update_hidden_state(self, state: EnvState, results: Results, time: Tensor | None = None) -> EnvState:
        """The second half of `step`: encode `results` that arrive at `time`, by default the state's."""
        rows = ActiveRows(results.ordered.any(dim=1), self.static_shapes)
        if not rows.count:
            return state
        arguments = state.episode, state.hidden, self.get_time(state) if time is None else time, *results
        hidden, forecast = self._encode_results(*map(rows.select, arguments))
        return state._replace(
            hidden=rows.scatter(state.hidden, hidden), forecast=rows.scatter(state.forecast, forecast)
        )

    def get_time(self, state: EnvState) -> Tensor:
        return self.times.index_select(0, state.tick)

    def get_observation(self, state: EnvState) -> Tensor:
        free = self.risk_grid.free.get_rows(state.patient, state.tick)
        absolute_time = self.simulator.tick_times.index_select(0, state.tick)
        limit_features = self.simulator.limits.compute_features(state.order_state, absolute_time)
        return self.predictor.build_observation(
            state.hidden, state.forecast, free, self.get_time(state), limit_features
        )

    def compute_risk(self, state: EnvState) -> Tensor:
        """Return [episode, class], at the state's tick."""
        free = self.risk_grid.free.get_rows(state.patient, state.tick)
        return self.predictor.forward(state.forecast, free, self.get_time(state)).exp()

    def compute_divergence(self, state: EnvState, end_tick: Tensor) -> Tensor:
        """Return [episode]: the part of the mean divergence between the state's tick and `end_tick`."""
        ticks = torch.arange(len(self.times), device=self.device)
        is_included = (
            (ticks >= state.tick[:, None])
            & (ticks < end_tick[:, None])
            & (self.time_weights[state.patient] > 0)
        )
        arrivals = list(self._iterate_arrivals(state, end_tick))
        divergence = self.time_weights.new_zeros(is_included.shape)
        for cells in torch.split(is_included.nonzero(), get_chunk_size(state.forecast)):
            row, tick = cells.unbind(1)
            patient, time = state.patient[row], self.patients.midpoints[tick]
            forecast = state.forecast.index_select(0, row)
            for arrival_time, updated_state in arrivals:
                has_arrived = subtract_tolerance(arrival_time[row]) <= time
                forecast = torch.where(has_arrived[:, None], updated_state.forecast[row], forecast)
            risk = self.predictor(forecast, self.risk_grid.free.get_rows(patient, tick), time).exp()
            loss = self.patients.loss_function(self.reference[patient, tick], risk)
            divergence[row, tick] = loss * self.time_weights[patient, tick]
        return divergence.sum(dim=1)

    def _iterate_arrivals(self, state: EnvState, end_tick: Tensor) -> Iterator[tuple[Tensor, EnvState]]:
        """Yield the time and state after each delayed result; the time is infinite where none arrives."""
        if not self.rules.delayed_test_count:
            return
        patient = self.patient_indices[state.patient]
        for absolute_time, results in self.simulator.iterate_arrivals(
            patient, state.order_state, state.tick, end_tick
        ):
            has_result, time = results.ordered.any(dim=1), (absolute_time / self.rules.horizon).float()
            if not ActiveRows(has_result, self.static_shapes).count:
                return
            state = self.update_hidden_state(state, results, time)
            yield time.where(has_result, torch.inf), state

    def _encode_empty_history(self) -> tuple[Tensor, Tensor]:
        """Return one episode's hidden state and forecast before any result."""
        hidden = self.predictor.tracker.create_initial_state(1)
        return hidden, self.predictor.compute_forecast(hidden)

    def _encode_results(
        self, episode: Tensor, hidden: Tensor, time: Tensor, ordered: Tensor, values: Tensor
    ) -> tuple[Tensor, Tensor]:
        hidden = self.predictor.tracker(hidden, time, ordered, values)
        return hidden, self.predictor.compute_forecast(hidden)
