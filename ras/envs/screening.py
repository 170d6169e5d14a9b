"""A simulated screening clinic: a lesion that is slow in most patients and fast in a few. Times are years."""

import numpy as np
import scipy  # loads scipy.special on first use

from ras.envs.simulation import Courses

YEARS = 6.0
POINT_COUNT = 25
CARRIER_FRACTION = 0.04  # of patients with the fast course
DROPOUT_RATE = 0.06  # per year


def simulate_courses(patient_count: int, rng: np.random.Generator) -> Courses:
    times, shape = np.linspace(0, YEARS, POINT_COUNT), (patient_count, 1)
    age, sex, carrier = (
        rng.integers(45, 76, shape),
        rng.integers(2, size=shape),
        rng.random(shape) < CARRIER_FRACTION,
    )
    hazard = np.where(carrier, 0.3, 0.025 * np.exp(0.04 * (age - 60) + 0.4 * (sex - 0.5)))
    onset = rng.exponential(1 / hazard)
    growth = np.where(carrier, 1.2, 0.3) * rng.lognormal(0, 0.25, shape)
    size = (growth * (times - onset)).clip(0, 1.5)
    paths = {
        "age": age.astype(float),
        "sex": sex.astype(float),
        "screen": rng.normal(size, 0.2),
        "scan": rng.normal(size, 0.01),
        "marker": rng.normal(carrier, 0.2).repeat(POINT_COUNT, axis=1),  # a second test tells no more
    }
    followed = (rng.exponential(1 / DROPOUT_RATE, patient_count) / YEARS).clip(max=1)
    return Courses(paths, scipy.special.expit(8 * (size - 0.6)), followed)
