"""From simulated courses of illness to a cohort with labels."""

from typing import NamedTuple

import numpy as np

from ras.arrays import Array
from ras.config.environments import SimulatedEnv
from ras.data.cohort import Cohort
from ras.data.records import Records
from ras.errors import InputError


class Courses(NamedTuple):
    """Points are evenly spaced from 0 to the horizon, so another horizon only changes the unit of time."""

    paths: dict[str, Array]  # [patient, point]; a single point stands for a value that is recorded once
    risk: Array  # [patient, point], of the event
    followed: Array | None = None  # [patient]: the fraction of the horizon; by default all of it


def build_simulated_cohort(courses: Courses, env: SimulatedEnv, rng: np.random.Generator) -> Cohort:
    """Each label is drawn from the true risk."""
    if unknown := set(env.variables) - set(courses.paths):
        raise InputError(f"the {env.name} task has no variable {', '.join(sorted(unknown))}")
    if env.categories:
        raise InputError(f"env.categories: the {env.name} variables are numbers")
    paths = [np.asarray(courses.paths[name], dtype=float) for name in env.columns]
    followed = np.ones(len(courses.risk)) if courses.followed is None else courses.followed
    _validate_courses(courses.risk, dict(zip(env.columns, paths, strict=True)), followed)
    column = np.concatenate([np.full(path.shape[1], index) for index, path in enumerate(paths)])
    point = np.concatenate([np.arange(path.shape[1]) for path in paths])
    values, times = np.hstack(paths), np.linspace(0, env.horizon, courses.risk.shape[1])
    patient, cell = np.indices(values.shape).reshape(2, -1)
    return Cohort(
        ids=np.arange(len(values)),
        records=Records(patient, column[cell], times[point[cell]], values.ravel()),
        follow_up=followed * env.horizon,
        times=times,
        labels=(rng.random(courses.risk.shape) < courses.risk).astype(int),
        true_risk=np.stack([1 - courses.risk, courses.risk], axis=-1).astype(np.float32),
    )


def _validate_courses(risk: Array, paths: dict[str, Array], followed: Array) -> None:
    if risk.ndim != 2 or risk.shape[1] < 2 or not ((risk >= 0) & (risk <= 1)).all():
        raise InputError("the simulator's risk must be [patient, point], from 0 to 1, at two points or more")
    if followed.shape != risk.shape[:1] or not ((followed >= 0) & (followed <= 1)).all():
        raise InputError("the simulator's `followed` must be [patient], from 0 to 1")
    for name, path in paths.items():
        if path.shape not in (risk.shape, (len(risk), 1)) or not np.isfinite(path).all():
            raise InputError(f"the simulator's {name} must be finite, and {risk.shape} or ({len(risk)}, 1)")
