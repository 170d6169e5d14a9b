"""The interface through which training reports its progress."""

from collections.abc import Iterable, Mapping

import pandas as pd

from ras.arrays import Array
from ras.progress import track_progress
from ras.training.checkpoint import Checkpoint


class TrainingLogger:
    """Shows progress bars and discards the metrics; `TensorBoardLogger` records them."""

    def __init__(self, transient: bool = False, checkpoint: Checkpoint | None = None) -> None:
        """A `transient` bar shows on terminals only, and is cleared when complete."""
        self._transient, self.checkpoint = transient, checkpoint

    def track_stage(self, name: str, update_count: int, start: int = 0) -> Iterable[int]:
        return track_progress(name, update_count, self._transient, start)

    def flush(self) -> None:
        pass

    def log_scalars(self, scalars: Mapping[str, float], step: int) -> None:
        pass

    def log_validation(self, table: pd.DataFrame, deficiency: Array, step: int) -> None:
        """`table` has a row per level, and `deficiency` is [level, patient]."""
