"""Running a trained run's policies on held-out patients, for the skill check and the alert thresholds."""

from collections.abc import Sequence
from itertools import batched, groupby

import numpy as np
import torch

from ras.arrays import Array
from ras.data.cohort import Cohort
from ras.envs.batched_env import BatchedSensingEnv
from ras.envs.cohort_tensors import compute_free_features
from ras.envs.drawn_cohort import build_task_tensors
from ras.envs.risk_grid import RiskGrid
from ras.metrics.alert_calibration import AlertCalibration
from ras.metrics.event_outcomes import compute_event_outcomes
from ras.metrics.pareto_front import FrontPoint
from ras.metrics.skill import SkillCheck, check_skill
from ras.policies.actor_policy import make_actor_policies
from ras.policies.fixed_schedules import Plan, make_plan_policies
from ras.rollouts.collection import run_policy_set
from ras.rollouts.outcomes import MAX_EPISODE_COUNT
from ras.storage.run import Run
from ras.training.calibration_split import select_independent_cases
from ras.training.fit_policy import LEVELS_PER_ROLLOUT
from ras.training.logger import TrainingLogger

BATCH_SIZE = MAX_EPISODE_COUNT // LEVELS_PER_ROLLOUT


class HeldOutRisks:
    """The risks that the policies of `run` give to the patients of `cohort`, at `cohort.times`."""

    def __init__(self, run: Run, cohort: Cohort) -> None:
        rules, models = run.settings.env, run.models
        patients = build_task_tensors(cohort, rules, models)
        self._run, self._device = run, patients.device
        times = torch.tensor(cohort.times / rules.horizon, dtype=torch.float32, device=self._device)
        free_features = compute_free_features(cohort, rules, models.scaler, cohort.times, self._device)
        # All policies run on the same patients, so their free values are encoded once.
        self._batches = [
            (
                BatchedSensingEnv(patients, models.predictor, indices),
                RiskGrid(times, free_features, indices, models.predictor),
            )
            for indices in torch.split(patients.get_indices(), BATCH_SIZE)
        ]

    @torch.no_grad()
    def compute_risk(self, points: Sequence[FrontPoint]) -> Array:
        """Return shape [patient, point, time, class], with zeros after follow-up.

        Args:
            points: Either all levels of the actor, or all fixed plans.
        """
        if points[0].level is None:
            policies = make_plan_policies([Plan(point.plan or ()) for point in points])
        else:
            levels = torch.tensor([point.level for point in points], device=self._device)
            policies = make_actor_policies(self._run.actor, levels)
        risks = [
            grid.scatter(run_policy_set(env, policies).compute_log_risk(grid).exp())
            for env, grid in self._batches
        ]
        return torch.cat(risks).cpu().numpy()


def check_run_skill(run: Run, cohort: Cohort) -> SkillCheck | None:
    """Test the costliest policy of `run` on `cohort`; return None if `skill_significance` is null."""
    if (significance := run.settings.skill_significance) is None:
        return None
    risk = HeldOutRisks(run, cohort).compute_risk(run.front.points[-1:])[:, 0]
    return check_skill(cohort, risk, run.time_only_risk, significance)


def calibrate_alerts(run: Run, cohort: Cohort, logger: TrainingLogger) -> AlertCalibration:
    """Return the thresholds of each point of the run's front, from the calibration patients `cohort`."""
    rules, points, risks = run.settings.env, run.front.points, HeldOutRisks(run, cohort)
    outcomes = compute_event_outcomes(cohort, rules)
    groups = groupby(points, key=lambda point: point.level is None)
    chunks = [chunk for _, group in groups for chunk in batched(group, LEVELS_PER_ROLLOUT)]
    can_alert = outcomes.can_alert[:, None]
    peak_risks = np.hstack(
        [
            risks.compute_risk(chunks[index])[..., -1].max(axis=2, where=can_alert, initial=0)
            for index in logger.track_stage("alerts", len(chunks))
        ]
    ).T
    is_control = ~outcomes.has_event
    return AlertCalibration.fit(
        peak_risks[:, select_independent_cases(cohort, rules)],
        peak_risks[:, is_control],
        outcomes.weight[is_control],
    )
