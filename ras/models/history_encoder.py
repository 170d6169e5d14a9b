"""The `HistoryEncoder` protocol, and the default GRU."""

from collections.abc import Callable
from typing import Protocol

from torch import Tensor, nn


class HistoryEncoder(Protocol):
    """The learned recurrence over a patient's visits: (state, results) -> state.

    An implementation is an `nn.Module`. The initial state is all zeros. Rows must not influence each other,
    and no method may read a value back from the device, because updates are recorded in CUDA graphs.
    """

    state_size: int

    def embed_results(self, visit_features: Tensor) -> Tensor:
        """Map `visit_features` [visit, feature] to [visit, embedding]. Called on many visits at once."""

    def update_state(self, state: Tensor, embedding: Tensor) -> Tensor:
        """Return the state [episode, state_size] after one visit's `embedding` [episode, embedding]."""


type HistoryEncoderFactory = Callable[[int, int], HistoryEncoder]  # from the feature count and the width


class GRUHistoryEncoder(nn.Module):
    """A ReLU layer followed by a GRU cell."""

    def __init__(self, feature_count: int, width: int) -> None:
        super().__init__()
        self.state_size = width
        self.embedding = nn.Linear(feature_count, width)
        self.cell = nn.GRUCell(width, width)

    def embed_results(self, visit_features: Tensor) -> Tensor:
        embedding: Tensor = self.embedding(visit_features)
        return embedding.relu_()

    def update_state(self, state: Tensor, embedding: Tensor) -> Tensor:
        next_state: Tensor = self.cell(embedding, state)
        return next_state
