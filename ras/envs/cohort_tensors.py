"""A cohort as tensors on the device: everything that the environment needs of its patients."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from ras.arrays import Array
from ras.config.rules import Rules
from ras.data.cohort import Cohort, interpolate_paths
from ras.data.features import iterate_features
from ras.data.scaling import Scaler
from ras.envs.divergence import compute_divergence, compute_log_loss
from ras.envs.result_providers import ResultProvider, TabulatedResults
from ras.envs.risk_grid import RaggedFeatures
from ras.envs.visit_simulator import VisitSimulator
from ras.models.risk_model import RiskModel


@dataclass(frozen=True)
class CohortTensors:
    loss_function: Callable[[Tensor, Tensor], Tensor]  # of `reference` and a risk
    simulator: VisitSimulator
    times: Tensor  # [tick], as fractions of the horizon
    midpoints: Tensor  # [tick]: where the risk is evaluated for the interval up to the next tick
    free_features: RaggedFeatures  # at the ticks within follow-up
    reference: Tensor  # [patient, tick, class]
    time_weights: Tensor  # [patient, tick]: the fraction of the follow-up between this tick and the next
    median_tick_count: int  # within follow-up
    draw_count: int = 1  # each patient has so many rows; see `build_task_tensors`
    static_shapes: bool = False  # see `ActiveRows`

    def __len__(self) -> int:
        return len(self.time_weights)

    @property
    def patient_count(self) -> int:
        return len(self) // self.draw_count

    @property
    def rules(self) -> Rules:
        return self.simulator.rules

    @property
    def device(self) -> torch.device:
        return self.times.device

    def compute_mean_risk(self) -> Tensor:
        """Return the reference risk [class], averaged over patients and ticks."""
        return self.reference.mean(dim=(0, 1)).clamp(min=1e-6)

    def compute_risk_deviation(self) -> Tensor:
        """Return [patient, tick]: the L1 distance of each risk from the mean, used as a sampling priority."""
        return (self.reference - self.compute_mean_risk()).abs().sum(dim=2) + 1e-6

    def get_indices(self, max_count: int | None = None) -> Tensor:
        """Return the indices of all patients, or of the first `max_count`."""
        return torch.arange(min(max_count or len(self), len(self)), device=self.device)


def build_cohort_tensors(
    cohort: Cohort,
    rules: Rules,
    scaler: Scaler,
    reference: Array,
    device: torch.device,
    provider: ResultProvider | None = None,
    draw_count: int = 1,
) -> CohortTensors:
    """Scale and summarise `cohort`, and move it to `device`.

    Args:
        reference: The risk that the predictor is compared with, shape [patient, tick, class].
        provider: Answers the orders; by default the cohort's simulated paths or replayed records.
        draw_count: How often the cohort is repeated; `provider` has results for every repeat.
    """
    if provider is None:
        priced_columns = np.arange(rules.free_column_count, len(rules.columns))
        provider = TabulatedResults(scaler.scale(cohort.results(rules), priced_columns), device)

    def to_tensor(array: Array) -> Tensor:
        return torch.as_tensor(array, dtype=torch.float32, device=device)

    features, counts, offsets = compute_free_features(cohort, rules, scaler, rules.ticks, device)
    return CohortTensors(
        loss_function=compute_divergence,
        simulator=VisitSimulator(rules, provider, np.tile(cohort.follow_up, draw_count), device),
        times=to_tensor(rules.ticks / rules.horizon),
        midpoints=to_tensor(_compute_midpoints(rules) / rules.horizon),
        free_features=RaggedFeatures(features, counts.repeat(draw_count), offsets.repeat(draw_count)),
        reference=_repeat_rows(to_tensor(reference), draw_count),
        time_weights=to_tensor(compute_time_weights(cohort.follow_up, rules.ticks)).repeat(draw_count, 1),
        median_tick_count=int(counts.median()),
        draw_count=draw_count,
    )


def compute_free_features(
    cohort: Cohort, rules: Rules, scaler: Scaler, times: Array, device: torch.device
) -> RaggedFeatures:
    """Return the features of the free variables at those of `times` that lie within each follow-up."""
    is_followed = cohort.is_followed(times)
    blocks = iterate_features(cohort, rules, scaler, times, rules.free_column_count, is_followed)
    features, counts = np.concatenate(list(blocks)), is_followed.sum(axis=1)
    return RaggedFeatures.from_counts(
        torch.as_tensor(features, device=device), torch.as_tensor(counts, device=device)
    )


def with_label_target(patients: CohortTensors, cohort: Cohort) -> CohortTensors:
    """Return `patients` with the log loss on the labels of `cohort` in place of the divergence."""
    one_hot = np.eye(len(patients.rules.classes), dtype=np.float32)[cohort.labels]
    if not cohort.simulated:  # simulated labels are all known
        one_hot *= cohort.weights[..., None]
    labels = interpolate_paths(one_hot, cohort.times, _compute_midpoints(patients.rules))
    return replace(
        patients,
        reference=_repeat_rows(torch.as_tensor(labels, device=patients.device), patients.draw_count),
        loss_function=compute_log_loss,
    )


def compute_reference_risk(cohort: Cohort, rules: Rules, risk_model: RiskModel) -> Array:
    """Return [patient, tick, class], from the records up to each tick or a simulated path up to its midpoint.

    A simulated path is piecewise linear, so the values so far determine its next point, and interpolating
    the risk looks no further ahead than the path itself.
    """
    times = cohort.times if cohort.simulated else rules.ticks
    mask = cohort.is_followed(times) | cohort.simulated
    # Cells after follow-up have weight 0, and repeat the last risk.
    risk: Array = risk_model.predict_risk(cohort, times, mask)[mask.cumsum().reshape(mask.shape) - 1]
    return interpolate_paths(risk, times, _compute_midpoints(rules)) if cohort.simulated else risk


def mark_last_interval(time_weights: Tensor) -> Tensor:
    """Return [patient, tick]: 1 at the tick whose interval ends the follow-up, else 0."""
    is_followed = time_weights.sign()
    return is_followed - functional.pad(is_followed[:, 1:], (0, 1))


def compute_time_weights(follow_up: Array, times: Array) -> Array:
    """Return [patient, time]: weights for the mean over each follow-up.

    Length 0 puts all weight on time 0.
    """
    edges = np.minimum(np.append(times, times[-1]), follow_up[:, None].clip(min=1e-9 * times[-1]))
    weights: Array = np.diff(edges) / edges[:, -1:]
    return weights


def _repeat_rows(values: Tensor, count: int) -> Tensor:
    """A count of 1 makes no copy, whose memory layout would change the round-off of later sums."""
    return values if count == 1 else torch.cat([values] * count)


def _compute_midpoints(rules: Rules) -> Array:
    """Results arrive at the ticks, so evaluating the risk there would be optimistic."""
    return np.append((rules.ticks[:-1] + rules.ticks[1:]) / 2, rules.horizon)
