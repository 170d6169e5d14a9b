"""The (patient, time) cells at which risks are evaluated. Cells after follow-up are skipped."""

from typing import NamedTuple, Self

import torch
from torch import Tensor

from ras.envs.active_rows import ActiveRows
from ras.models.predictor import Predictor


class RaggedFeatures(NamedTuple):
    """Features at each patient's first `counts` times, stored without padding."""

    features: Tensor  # [cell, feature]
    counts: Tensor  # [patient]
    offsets: Tensor  # [patient]: the cell at time 0

    @classmethod
    def from_counts(cls, features: Tensor, counts: Tensor) -> Self:
        return cls(features, counts, counts.cumsum(dim=0) - counts)

    def get_rows(self, patient: Tensor, time_index: Tensor) -> Tensor:
        """Return [row, feature]; after follow-up, the patient's last features."""
        if not self.features.shape[1]:
            return self.features.new_empty(len(patient), 0)
        last_index = self.counts.index_select(0, patient) - 1
        return self.features.index_select(
            0, self.offsets.index_select(0, patient) + time_index.minimum(last_index)
        )


class RiskGrid:
    """The cells of some patients, sorted by patient and time, with their encoded free variables."""

    def __init__(
        self,
        times: Tensor,
        free_features: RaggedFeatures,
        patient_indices: Tensor,
        predictor: Predictor,
        static_shapes: bool = False,
    ) -> None:
        """`times` [time] are fractions of the horizon; `free_features` covers the whole cohort."""
        self.times, self.patient_count = times, len(patient_indices)
        counts = free_features.counts[patient_indices]
        is_followed = torch.arange(len(times), device=times.device) < counts[:, None]
        self._cells = ActiveRows(is_followed.flatten(), static_shapes)
        cell = self._cells.select(torch.arange(is_followed.numel(), device=times.device))
        self.patient, self.time_index = cell // len(times), cell % len(times)
        encoded = predictor.encode_free(
            free_features.get_rows(patient_indices[self.patient], self.time_index)
        )
        offsets = torch.searchsorted(self.patient, torch.arange(self.patient_count, device=times.device))
        self.free = RaggedFeatures(encoded, counts, offsets)

    def gather(self, values: Tensor) -> Tensor:
        """Map [patient, time, ...] to [cell, ...], with the cells innermost in memory, as in risks."""
        return self._cells.select(values.flatten(0, 1)).movedim(0, -1).contiguous().movedim(-1, 0)

    def scatter(self, values: Tensor) -> Tensor:
        """Map [replay, cell, ...] to [patient, replay, time, ...], with zeros after follow-up."""
        values = values.transpose(0, 1)
        table = self._cells.scatter(
            values.new_zeros(self.patient_count * len(self.times), *values.shape[1:]), values
        )
        return torch.unflatten(table, 0, (self.patient_count, -1)).transpose(1, 2)
