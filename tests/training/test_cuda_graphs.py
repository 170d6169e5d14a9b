"""Graph capture and replay, emulated on the CPU. tests/test_gpu.py runs them on a GPU."""

import contextlib
import re

import pytest
import torch
from builders import PATIENT_MODEL_OVERRIDES
from exports import RULES, create_visits, write_definition
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

from ras.config.compose import compose_train_settings
from ras.training import cuda_graphs
from ras.workflows.train import train

SYNCHRONISING_OPERATIONS = re.compile(
    "scalar_dense|item|nonzero|masked_select|interleave|unique|multinomial|equal|lift_fresh"
)


class FakeCUDAGraph(TorchDispatchMode):
    """As with a CUDA graph, capture has no side effect, and a replay runs the operations without Python."""

    capture_count = 0

    def __enter__(self):
        self.calls, self.snapshots, self.rng_state = [], [], torch.get_rng_state()
        FakeCUDAGraph.capture_count += 1
        return super().__enter__()

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        assert not SYNCHRONISING_OPERATIONS.search(operation.name()), f"{operation} synchronises with a GPU"
        if "index" in operation.name() and isinstance(args[1], list | tuple):
            has_mask = any(index is not None and index.dtype == torch.bool for index in args[1])
            assert not has_mask, f"{operation} with a boolean mask synchronises with a GPU"
        for parameter, argument in zip(operation._schema.arguments, args, strict=False):
            if parameter.alias_info and parameter.alias_info.is_write:
                self.snapshots += [(tensor, tensor.clone()) for tensor in tree_leaves(argument)]
        result = operation(*args, **kwargs or {})
        self.calls.append((operation, args, kwargs or {}, result))
        return result

    def __exit__(self, *exception_info):
        super().__exit__(*exception_info)
        for tensor, snapshot in reversed(self.snapshots):
            if tensor.shape == snapshot.shape:
                tensor.data.copy_(snapshot)
        torch.set_rng_state(self.rng_state)

    @torch.no_grad()
    def replay(self):
        for operation, args, kwargs, captured_result in self.calls:
            result = operation(*tree_map_only(torch.Tensor, torch.Tensor.detach, args), **kwargs)
            for target, source in zip(tree_leaves(captured_result), tree_leaves(result), strict=True):
                if (
                    isinstance(target, torch.Tensor)
                    and target.untyped_storage().data_ptr() != source.untyped_storage().data_ptr()
                ):
                    target.data.copy_(source)


@pytest.mark.parametrize(("method", "capture_count"), [("ras", 5), ("asac", 3)])
def test_replayed_updates_give_the_same_weights_as_eager_updates(
    method, capture_count, tmp_path, monkeypatch
):
    create_visits().to_csv(tmp_path / "visits.csv")
    tests = {name: test | {"turnaround": 13} for name, test in RULES["tests"].items()}
    overrides = write_definition(tmp_path, tests=tests, cap=40) if method == "ras" else ["env.patients=200"]
    overrides += ["reference.updates=6", "predictor.updates=48", "policy.updates=6", "policy.patients=8"]
    overrides += [f"method={method}", "device=cpu", "static_shapes=true", "fallback=false"]
    overrides += PATIENT_MODEL_OVERRIDES
    eager = train(compose_train_settings([*overrides, f"out={tmp_path / 'eager'}"]))

    monkeypatch.setattr(cuda_graphs, "can_capture", lambda device, static_shapes: static_shapes)
    for name in ("Stream", "synchronize", "stream", "device"):
        monkeypatch.setattr(torch.cuda, name, contextlib.nullcontext)
    monkeypatch.setattr(torch.cuda, "CUDAGraph", FakeCUDAGraph)
    monkeypatch.setattr(torch.cuda, "graph", lambda graph, stream: graph)
    monkeypatch.setattr(FakeCUDAGraph, "capture_count", 0)
    replayed = train(compose_train_settings([*overrides, f"out={tmp_path / 'replayed'}"]))
    assert FakeCUDAGraph.capture_count == capture_count
    assert len({(run.directory / "weights.safetensors").read_bytes() for run in (eager, replayed)}) == 1
