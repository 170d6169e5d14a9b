"""The checkpoint from which an interrupted run resumes.

It holds the state of each training stage. The work between stages is fast and deterministic, so a resumed run
repeats it.
"""

import time
from collections.abc import Sequence
from pathlib import Path

import safetensors.torch
import torch
from torch import Tensor

from ras.errors import InputError
from ras.filesystem import write_atomically

SAVE_INTERVAL_SECONDS = 5.0


class Checkpoint:
    def __init__(self, path: Path, data_fingerprint: str) -> None:
        """Load the checkpoint at `path`, if there is one.

        Raises:
            InputError: The file is damaged, or belongs to other data than `data_fingerprint`.
        """
        self.path, self._saved_at = path, time.monotonic()
        self._tensors = {
            "data": torch.tensor(list(data_fingerprint.encode()), dtype=torch.uint8, device="cpu")
        }
        if path.exists():
            try:
                saved = safetensors.torch.load(path.read_bytes())
            except safetensors.SafetensorError as error:
                raise InputError(f"{path} is damaged ({error}); delete it to start again") from None
            if "data" not in saved or not saved["data"].equal(self._tensors["data"]):
                raise InputError(
                    f"{path.parent} was started on other data; restore them, or choose another out="
                )
            self._tensors = saved

    @property
    def is_due(self) -> bool:
        return time.monotonic() - self._saved_at >= SAVE_INTERVAL_SECONDS

    def restore(self, stage: str, state: Sequence[Tensor]) -> int:
        """Load the `stage` into `state` and the random generator, and return its completed update count."""
        if f"{stage}/done" not in self._tensors:
            return 0
        with torch.no_grad():
            for index, tensor in enumerate(state):
                saved = self._tensors.get(f"{stage}/{index}")
                if saved is None or saved.shape != tensor.shape:
                    raise InputError(f"{self.path} is not from this version of ras; delete it to start again")
                tensor.copy_(saved)
        _get_generator(state[0].device).set_state(self._tensors[f"{stage}/random"])
        return int(self._tensors[f"{stage}/done"])

    def save(self, stage: str, state: Sequence[Tensor], completed_count: int) -> None:
        self._tensors |= {
            f"{stage}/{index}": tensor.detach().to("cpu", copy=True) for index, tensor in enumerate(state)
        }
        self._tensors[f"{stage}/random"] = _get_generator(state[0].device).get_state()
        self._tensors[f"{stage}/done"] = torch.tensor(completed_count, device="cpu")
        write_atomically(self.path, safetensors.torch.save(self._tensors))
        self._saved_at = time.monotonic()


def _get_generator(device: torch.device) -> torch.Generator:
    return torch.cuda.default_generators[device.index] if device.type == "cuda" else torch.default_generator
