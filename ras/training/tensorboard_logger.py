"""Logging to TensorBoard. docs/training.md explains each tag."""

from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.backends.backend_agg import FigureCanvasAgg
from torch.utils.tensorboard import SummaryWriter

from ras.arrays import Array
from ras.config.train import TrainSettings
from ras.metrics.pareto_front import FrontPoint
from ras.reporting.front_figures import plot_validation_front
from ras.training.checkpoint import Checkpoint
from ras.training.logger import TrainingLogger

PER_LEVEL_METRICS = ("cost", "divergence", "deficiency", "deficiency_cvar")


class TensorBoardLogger(TrainingLogger):
    def __init__(self, run_directory: Path, transient: bool, checkpoint: Checkpoint) -> None:
        super().__init__(transient, checkpoint)
        self._writer: Any = SummaryWriter(str(run_directory))

    def log_scalars(self, scalars: Mapping[str, float], step: int) -> None:
        for tag, value in scalars.items():
            self._writer.add_scalar(tag, value, step)

    def log_validation(self, table: pd.DataFrame, deficiency: Array, step: int) -> None:
        for row, level in enumerate(table["level"]):
            self.log_scalars(
                {f"{name}/level_{level:.2f}": table[name].iloc[row] for name in PER_LEVEL_METRICS}, step
            )
            self._writer.add_histogram(f"deficiency_histogram/level_{level:.2f}", deficiency[row], step)
        canvas: Any = FigureCanvasAgg(plot_validation_front(table))
        canvas.draw()
        self._writer.add_image("validation/front", np.asarray(canvas.buffer_rgba()), step, dataformats="HWC")

    def log_hyperparameters(self, settings: TrainSettings, knee: FrontPoint) -> None:
        items = pd.json_normalize(asdict(settings)).iloc[0].items()
        values = {key: value.item() if isinstance(value, np.generic) else value for key, value in items}
        scalars = {key: value for key, value in values.items() if isinstance(value, int | float | str)}
        # The name "." stores them with the run's curves instead of in a separate run.
        self._writer.add_hparams(
            scalars, {"knee/cost": knee.cost, "knee/divergence": knee.divergence}, run_name="."
        )

    def flush(self) -> None:
        self._writer.flush()

    def close(self) -> None:
        self._writer.close()
