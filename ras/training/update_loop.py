"""The loop of updates that every training stage runs, with checkpoints and validation."""

import itertools
import math
from collections.abc import Iterator, Sequence

import torch
from torch import Tensor, nn

from ras.errors import InputError
from ras.training import cuda_graphs
from ras.training.logger import TrainingLogger


def run_updates(
    stage: str,
    update: cuda_graphs.UpdateFunction,
    update_count: int,
    state: Sequence[Tensor],
    logger: TrainingLogger,
    static_shapes: bool,
) -> Iterator[tuple[int, dict[str, float]]]:
    """Call `update` repeatedly, resuming from the logger's checkpoint, and yield each index and output.

    Args:
        stage: The name in progress bars and checkpoints. Its last word is the stage's settings key.
        state: Every tensor that the updates, or the caller between them, change.

    Raises:
        InputError: An output or a weight is not finite.
    """
    checkpoint, device = logger.checkpoint, state[0].device
    start = checkpoint.restore(stage, state) if checkpoint else 0
    if cuda_graphs.can_capture(device, static_shapes):
        outputs = cuda_graphs.replay_updates(update, device)
    else:
        outputs = (update() for _ in itertools.count())
    for index in logger.track_stage(stage, update_count, start):
        tensors = next(outputs)
        scalars = dict(zip(tensors, torch.stack(list(tensors.values())).tolist(), strict=True))
        require_finite(sum(scalars.values()), stage)
        yield index, scalars
        if checkpoint and (checkpoint.is_due or index + 1 == update_count):
            # No loss has been computed from the weights of this update yet.
            require_finite(math.nan if any(tensor.isnan().any() for tensor in state) else 0.0, stage)
            logger.flush()
            checkpoint.save(stage, state, index + 1)


def run_logged_updates(
    stage: str,
    update: cuda_graphs.UpdateFunction,
    update_count: int,
    state: Sequence[Tensor],
    logger: TrainingLogger,
    static_shapes: bool,
) -> None:
    """Exhaust `run_updates` and log every output, for a stage without validation between updates."""
    for index, metrics in run_updates(stage, update, update_count, state, logger, static_shapes):
        logger.log_scalars(metrics, index)


class BestWeightsTracker:
    """Keeps a copy of the weights with the lowest validation loss."""

    def __init__(self, module: nn.Module, stage: str) -> None:
        self._weights, self._stage = list(module.state_dict().values()), stage
        self._best_weights = [weight.clone() for weight in self._weights]
        self._loss = self._best_weights[0].new_full((), torch.inf, dtype=torch.double)

    @property
    def loss(self) -> float:
        return float(self._loss)

    def get_state(self) -> list[Tensor]:
        return [self._loss, *self._best_weights]

    def record_loss(self, loss: float) -> None:
        """Copy the current weights if `loss` is the lowest so far."""
        require_finite(loss, self._stage)
        if loss < self.loss:
            self._loss.fill_(loss)
            _copy_tensors(self._weights, self._best_weights)

    def restore_weights(self) -> None:
        _copy_tensors(self._best_weights, self._weights)


def choose_update_count(requested: int | None, suggested: float, minimum: int, maximum: int) -> int:
    """Return `requested`, or else `suggested` within its bounds."""
    return requested or min(max(round(suggested), minimum), maximum)


def is_validation_due(index: int, update_count: int, validation_count: int) -> bool:
    """Return true after `validation_count` evenly spaced updates, including the last."""
    return (index + 1) * validation_count // update_count > index * validation_count // update_count


def require_finite(loss: float, stage: str) -> None:
    if not math.isfinite(loss):
        key = stage.split()[-1]
        raise InputError(
            f"the {key}'s loss is not finite, so training has stopped; "
            f"any checkpoint is from before that. Try a lower {key}.learning_rate, with a new out="
        )


def _copy_tensors(sources: Sequence[Tensor], targets: Sequence[Tensor]) -> None:
    for source, target in zip(sources, targets, strict=True):
        target.copy_(source)
