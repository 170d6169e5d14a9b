"""The `ResultProvider` protocol: what an order returns."""

from typing import Protocol

import torch
from torch import Tensor

from ras.arrays import Array


class ResultProvider(Protocol):
    """Maps (patient, tick) to the value of every priced variable. The simulator hides those not bought.

    The same arguments must give the same values, because patients are replayed. No call may read a value
    back from the device.
    """

    def get_values(self, patient: Tensor, tick: Tensor) -> Tensor:
        """Return scaled values [..., priced column], NaN for an empty result.

        Args:
            patient: Indices into the cohort; broadcasts with `tick`.
            tick: The ticks of the orders.
        """


class TabulatedResults:
    """Results that are computed in advance: simulated paths, replayed records, or a patient model's draws."""

    def __init__(self, values: Array | Tensor, device: torch.device) -> None:
        """`values` are scaled, with shape [patient, tick, priced column]. A float32 tensor is not copied."""
        self._tick_count = values.shape[1]
        self._values = torch.as_tensor(values, dtype=torch.float32, device=device).flatten(0, 1)

    def get_values(self, patient: Tensor, tick: Tensor) -> Tensor:
        return torch.embedding(self._values, tick.add(patient, alpha=self._tick_count))
