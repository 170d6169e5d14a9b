"""The synthetic patients of Qin, van der Schaar and Lee (NeurIPS 2023)."""

import numpy as np

from ras.envs.simulation import Courses

HORIZON = 2.0  # the published horizon
POINT_COUNT = 20
NOISE_SD = {"x0": 0.01, "x1": 0.1, "x2": 0.1, "x3": 0.1}


def simulate_courses(patient_count: int, rng: np.random.Generator) -> Courses:
    times, shape = np.linspace(0, HORIZON, POINT_COUNT), (patient_count, 1)
    onset = rng.exponential(1.0, shape)
    speed = rng.normal(0.3, 0.1, shape) + 0.4 * (rng.random(shape) < 0.1)
    phase = rng.normal(0, 1, shape)
    progress = speed * (times - onset).clip(min=0)
    signals = {
        "x0": (np.exp(progress) - progress - 1).clip(max=1),
        "x1": progress,
        "x2": np.sin(3 * times + phase),
        "x3": np.cos(3 * times + phase),
    }
    paths = {name: rng.normal(signal, NOISE_SD[name]) for name, signal in signals.items()}
    return Courses(paths, np.exp(-3 * (1 - paths["x0"]) ** 2))
