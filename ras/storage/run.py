"""A trained run in memory."""

from dataclasses import dataclass, field
from pathlib import Path

import torch

from ras.arrays import Array
from ras.config.environments import SimulatedEnv
from ras.config.train import TrainSettings
from ras.errors import InputError
from ras.metrics.alert_calibration import AlertCalibration, AlertThreshold
from ras.metrics.pareto_front import FrontPoint, ParetoFront
from ras.metrics.skill import SkillCheck
from ras.models.actor_critic import Actor
from ras.models.fitted_models import FittedModels
from ras.policies.actor_policy import make_actor_policies
from ras.policies.fixed_schedules import Plan, make_plan_policies
from ras.policies.policy import PolicySet


@dataclass(frozen=True)
class DataProvenance:
    """Identifies the training data without disclosing a patient."""

    fingerprint: str
    training_patients: int
    validation_patients: int


@dataclass(frozen=True)
class Run:
    directory: Path
    settings: TrainSettings
    data: DataProvenance
    models: FittedModels
    actor: Actor
    front: ParetoFront
    time_only_risk: Array  # [time, class]
    plausible_ranges: dict[str, tuple[float, float]]  # per numeric variable; empty in runs of format 4
    skill: SkillCheck | None = None  # None if it was not checked, as in runs of format 4
    alerts: AlertCalibration = field(default_factory=AlertCalibration)  # per point of `front`

    def get_alert_threshold(self, point: FrontPoint, max_miss_rate: float) -> AlertThreshold:
        """Return the threshold at which the miss rate of `point` is at most `max_miss_rate`.

        Raises:
            InputError: The run has too few calibration events, or `max_miss_rate` is out of range.
        """
        calibration = self.settings.calibration
        if isinstance(self.settings.env, SimulatedEnv):
            raise InputError(
                "max_miss_rate needs a recorded cohort: a simulated task has no calibration patients"
            )
        if not calibration.share:
            raise InputError(
                f"max_miss_rate needs calibration patients, and {self.directory} has none: it is from an "
                "earlier release, or was trained with calibration.share=0; train it again"
            )
        try:
            return self.alerts.get_threshold(self.front.points.index(point), max_miss_rate)
        except InputError as error:
            if self.alerts.event_count:
                raise
            raise InputError(
                f"{error}. Training sets calibration patients aside only if they include "
                f"calibration.min_events={calibration.min_events} events, which takes a cohort with about "
                f"{12 * calibration.min_events} events"
            ) from None

    def get_level_policy(self, level: float) -> PolicySet:
        return make_actor_policies(self.actor, torch.tensor([level]))

    def get_point_policy(self, point: FrontPoint) -> PolicySet:
        """Return the policy of a point of `front`: the actor at its level, or its fixed plan."""
        if point.level is None:
            return make_plan_policies([Plan(point.plan or ())])
        return self.get_level_policy(point.level)
