"""Static against dynamic shapes: the only place where the CPU and GPU code paths differ."""

from torch import Tensor

from ras.config.rules import Rules

CPU_CHUNK_ELEMENTS = 200_000  # fits the cache
GPU_CHUNK_ELEMENTS = 100_000_000


class ActiveRows:
    """The rows of a batch that still need work.

    A CPU gains by dropping the others. A GPU would have to synchronise to count them, so with static shapes
    all rows stay, and the caller's computation must leave inactive rows unchanged.
    """

    def __init__(self, is_active: Tensor, static_shapes: bool) -> None:
        self.count, self._index = len(is_active), None
        if not static_shapes and len(index := is_active.nonzero()[:, 0]) < self.count:
            self.count, self._index = len(index), index

    def select(self, values: Tensor) -> Tensor:
        return values if self._index is None else values.index_select(0, self._index)

    def scatter(self, values: Tensor, selected: Tensor) -> Tensor:
        """Return `values` with the active rows replaced by `selected`."""
        return selected if self._index is None else values.index_copy(0, self._index, selected)


def get_chunk_size(table: Tensor, replay_count: int = 1) -> int:
    """Return how many rows like those of `table` [row, feature] a network should process at once."""
    element_count = CPU_CHUNK_ELEMENTS if table.is_cpu else GPU_CHUNK_ELEMENTS
    return max(1, element_count // (replay_count * table.shape[1]))


def count_static_rows(rules: Rules) -> int:
    """Return the forecasts per episode with static shapes, which determine time and memory."""
    return rules.max_decision_count * (1 + rules.delayed_test_count)
