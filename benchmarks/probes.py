"""The probes that speed.py runs in subprocesses. Each prints JSON lines: [name, seconds, peak KiB]."""

import json
import os
import resource
import sys
import time
import timeit
from collections.abc import Callable, Mapping
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any

import gymnasium
import numpy as np
import pandas as pd
import torch

import ras
from ras.cli.main import main
from ras.training.logger import TrainingLogger


class ThroughputLogger(TrainingLogger):
    """Sums the environment steps and the time of the PPO iterations."""

    step_count = seconds = iteration_count = 0.0

    def log_scalars(self, scalars: Mapping[str, float], step: int) -> None:
        super().log_scalars(scalars, step)
        if "policy/steps" in scalars:
            self.step_count += scalars["policy/steps"]
            self.seconds += scalars["policy/steps"] / scalars["policy/steps_per_second"]
            self.iteration_count += 1


def print_measurement(name: str, seconds: float) -> None:
    peak_kib = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    print(json.dumps([name, seconds, peak_kib]), file=sys.__stdout__, flush=True)


def instrument_function(module: ModuleType, function_name: str, measurement_name: str) -> None:
    """Patch a function of `module` to print a measurement after each call."""
    function = getattr(module, function_name)

    def call_and_measure(*arguments: Any, **options: Any) -> Any:
        start_time = time.perf_counter()
        result = function(*arguments, **options)
        print_measurement(measurement_name, time.perf_counter() - start_time)
        return result

    setattr(module, function_name, call_and_measure)


def run_command(*arguments: str) -> None:
    with Path(os.devnull).open("w") as null_file, redirect_stdout(null_file):
        if status := main(arguments):
            raise SystemExit(status)


def probe_train(*overrides: str) -> None:
    from ras.workflows import train

    class ReportingLogger(ThroughputLogger, train.TensorBoardLogger):
        def close(self) -> None:
            print_measurement("… per million steps", 1e6 * self.seconds / self.step_count)
            super().close()

    train.TensorBoardLogger = ReportingLogger
    instrument_function(train, "build_training_context", "… reference and predictor")
    instrument_function(train, "fit_policy", "… policy and front")
    run_command("train", *overrides)


def probe_evaluate(*overrides: str) -> None:
    from ras.workflows import evaluate

    instrument_function(evaluate, "_evaluate_runs", "… scoring")
    instrument_function(evaluate, "write_report", "… report")
    run_command("evaluate", *overrides)


def build_recommend_call(run_directory: str, patient_count: int) -> Callable[[], object]:
    """Each patient has every variable at three visits."""
    policy, patients = ras.load(run_directory), range(patient_count)
    rules = policy.rules
    times = rules.wait.min * np.arange(1, 4)
    rows = pd.MultiIndex.from_product([patients, times, rules.variables])
    history = rows.to_frame(index=False, name=["patient", "time", "variable"])
    values = {variable: rules.categories.get(variable, [1.0])[0] for variable in rules.variables}
    history["value"] = history["variable"].map(values)
    return partial(policy.recommend, history, pd.Series(times[-1], patients))


def build_step_call(run_directory: str, env_count: int) -> Callable[[], object]:
    """Step a vector environment, or a single one if `env_count` is 0. The time includes resets."""
    env = (
        gymnasium.make_vec("ras/Records-v0", env_count, run=run_directory)
        if env_count
        else gymnasium.make("ras/Records-v0", run=run_directory)
    )
    env.reset(seed=0)
    action = np.ones(env.action_space.shape, dtype=int)
    return lambda: env.step(action)[2] is True and env.reset()


def probe_recommend(run_directory: str, name: str, patient_count: str) -> None:
    call = build_recommend_call(run_directory, int(patient_count))
    repeat_count = 50 if int(patient_count) < 1000 else 3
    print_measurement(name, float(np.median(timeit.repeat(call, number=1, repeat=repeat_count))))


def probe_step(run_directory: str, name: str, env_count: str = "0") -> None:
    call, step_count = build_step_call(run_directory, int(env_count)), 1000 if int(env_count) else 5000
    print_measurement(name, timeit.timeit(call, number=step_count) / step_count)


def probe_scaling(run_directory: str) -> None:
    """Time calls at two sizes, interleaved so that machine load affects both equally."""
    for name, build_call, patient_count, call_count in (
        ("`recommend`", build_recommend_call, 10_000, 1),
        ("a vector step", build_step_call, 1024, 11),
    ):
        calls = build_call(run_directory, patient_count), build_call(run_directory, 10 * patient_count)
        seconds = [[timeit.timeit(call, number=call_count) for call in calls] for _ in range(25)]
        base_seconds, scaled_seconds = np.median(seconds, axis=0)
        ratio = scaled_seconds / base_seconds
        print(f"\nInterleaved, {name} takes {ratio:.1f} times as long for 10 × {patient_count:,} patients.")


PROBES = {
    "train": probe_train,
    "evaluate": probe_evaluate,
    "recommend": probe_recommend,
    "step": probe_step,
    "scaling": probe_scaling,
}

if __name__ == "__main__":
    torch.set_num_threads(1)
    PROBES[sys.argv[1]](*sys.argv[2:])
