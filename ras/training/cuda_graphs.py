"""Replaying an update as one CUDA graph. The networks are tiny, so kernel launches dominate GPU time."""

from collections.abc import Callable, Iterator

import torch
from torch import Tensor

WARMUP_COUNT = 3  # eager calls, in which CUDA's libraries initialise

type UpdateFunction = Callable[[], dict[str, Tensor]]


def can_capture(device: torch.device, static_shapes: bool) -> bool:
    return static_shapes and device.type == "cuda"


def replay_updates(update: UpdateFunction, device: torch.device) -> Iterator[dict[str, Tensor]]:
    """Yield the outputs of one `update` after another; each overwrites the previous ones.

    Python runs only for the warm-up and the capture, so `update` must change tensors in place, keep its
    shapes, and never read a value back from the device.
    """
    stream, graph = torch.cuda.Stream(device), torch.cuda.CUDAGraph()  # type: ignore[no-untyped-call]
    for _ in range(WARMUP_COUNT):
        torch.cuda.synchronize(device)
        with torch.cuda.stream(stream):
            outputs = update()
        torch.cuda.synchronize(device)
        yield outputs
    with torch.cuda.device(device), torch.cuda.graph(graph, stream=stream):
        outputs = update()
    while True:
        graph.replay()
        yield outputs
