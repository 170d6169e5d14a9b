"""Running policies on one cohort of test patients, with one run's predictor."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ras.arrays import Array
from ras.config.rules import Rules
from ras.config.train import ResultSource
from ras.data.cohort import Cohort, interpolate_paths
from ras.data.records import add_tolerance
from ras.envs.batched_env import BatchedSensingEnv
from ras.envs.cohort_tensors import build_cohort_tensors, compute_free_features, compute_time_weights
from ras.envs.divergence import compute_divergence
from ras.envs.drawn_cohort import build_task_tensors, compute_marginal_final_risk
from ras.envs.risk_grid import RiskGrid
from ras.envs.visit_simulator import Results
from ras.errors import InputError
from ras.metrics.auroc_correction import FinalReferenceRisks
from ras.metrics.evaluation_results import ExampleTimeline
from ras.metrics.policy_metrics import EpisodeResults
from ras.models.fitted_models import FittedModels, TaskModels
from ras.policies.fixed_schedules import make_no_visit_policy
from ras.policies.policy import PolicySet
from ras.rollouts.collection import run_policy_set

BATCH_SIZE = 4096
SUBDIVISION_COUNT = 7  # a simulated patient's risk is evaluated this many times per interval between labels
CPU = torch.device("cpu")
EXAMPLE_QUANTILES = {"A typical patient": 0.5, "90th risk percentile": 0.9, "97th": 0.97, "99.5th": 0.995}


class _PatientBatch(NamedTuple):
    env: BatchedSensingEnv
    grid: RiskGrid
    target: Tensor  # [cell, class]
    time_weights: Tensor  # [cell]

    def compute_mean_divergence(self, risk: Tensor) -> Tensor:
        """Return [patient], from `risk` [1, cell, class]."""
        return self.grid.scatter(compute_divergence(self.target, risk) * self.time_weights)[:, 0].sum(dim=1)


class FoldEvaluator:
    """Compares risks with `target` [patient, time, class]: the true risk, or else the reference."""

    def __init__(
        self,
        rules: Rules,
        models: FittedModels,
        cohort: Cohort,
        shared_models: TaskModels,
        result_source: ResultSource = "auto",
    ) -> None:
        """`models` has the predictor, and `shared_models` the results and reference that all methods share.

        `result_source="auto"` answers orders as in training; `self.result_source` says how they are answered.

        Raises:
            InputError: `result_source` is "model", and there is no patient model.
        """
        if result_source == "model" and shared_models.patient_model is None:
            raise InputError(
                "result_source=model: this run has no patient model; train with result_source=model"
            )
        if result_source == "replay":
            shared_models = replace(shared_models, patient_model=None)
        self.result_source = (
            "simulator" if cohort.simulated else "model" if shared_models.patient_model else "replay"
        )
        self.rules, self.cohort, self._predictor = rules, cohort, models.predictor
        label_index = np.arange(len(cohort.times))
        fine_times = np.interp(
            np.arange(label_index[-1] * SUBDIVISION_COUNT + 1) / SUBDIVISION_COUNT, label_index, cohort.times
        )
        self.times = np.union1d(fine_times if cohort.simulated else cohort.times, rules.checkpoints)
        self._ticks = np.searchsorted(rules.ticks, add_tolerance(self.times), side="right") - 1
        if cohort.true_risk is None:
            self._patients = build_task_tensors(cohort, rules, shared_models)
            self.target = self._patients.reference.numpy()[:, self._ticks]
        else:
            tick_target, self.target = (
                interpolate_paths(cohort.true_risk, cohort.times, times)
                for times in (rules.ticks, self.times)
            )
            self._patients = build_cohort_tensors(cohort, rules, models.scaler, tick_target, CPU)
        self.final_references = self._compute_final_references(shared_models)
        self._free_features = compute_free_features(cohort, rules, models.scaler, self.times, CPU)
        self._time_weights = torch.from_numpy(compute_time_weights(cohort.follow_up, self.times)).float()
        # All policies run on the same patients, so their free values are encoded once.
        self._batches = [
            self._build_batch(indices) for indices in torch.split(torch.arange(len(cohort)), BATCH_SIZE)
        ]

    def run_policy(self, policy: PolicySet) -> EpisodeResults:
        """Run a set of one policy on every patient."""
        chunks, risks = [], []
        for batch in self._batches:
            rollout = run_policy_set(batch.env, policy)
            risk = rollout.compute_log_risk(batch.grid).exp()
            counts = zip(
                self._count_results(rollout.get_visit_results()),
                self._count_results(rollout.get_admission_results()),
                strict=True,
            )
            totals = (rollout.sum_per_episode(per_visit)[:, 0] + at_start for per_visit, at_start in counts)
            chunks.append(
                (
                    rollout.tabulate_orders(),
                    batch.compute_mean_divergence(risk),
                    rollout.compute_cost()[:, 0],
                    *totals,
                )
            )
            risks.append(batch.grid.scatter(risk)[:, 0].movedim(-1, 0).numpy())
        risk_by_class = np.empty((len(risks[0]), len(self.cohort), len(self.times)), np.float32)
        np.concatenate(risks, axis=1, out=risk_by_class)  # metrics read one class at a time
        return EpisodeResults(
            np.moveaxis(risk_by_class, 0, -1),
            *(torch.cat(field).numpy() for field in zip(*chunks, strict=True)),
        )

    def run_time_only_baseline(self, time_only_risk: Array) -> EpisodeResults:
        """Give every patient `time_only_risk` [tick, class], at no cost."""
        untested = self.run_policy(make_no_visit_policy())
        risk = torch.tensor(time_only_risk[self._ticks]).expand(len(self.cohort), -1, -1)
        divergence = torch.cat(
            [batch.compute_mean_divergence(risk[:1, batch.grid.time_index]) for batch in self._batches]
        )
        return replace(untested, risk=risk.numpy(), divergence=divergence.numpy(), cost=0 * untested.cost)

    def build_example_timelines(self, policy: PolicySet) -> list[ExampleTimeline]:
        """Select patients by their target risk alone, never by how well the policy did."""
        is_followed = self.cohort.is_followed(self.times)
        by_risk = np.average(self.target[..., -1], axis=1, weights=is_followed).argsort()
        patient_indices = torch.tensor(
            [by_risk[int(quantile * len(by_risk))] for quantile in EXAMPLE_QUANTILES.values()]
        )
        env, grid, _, _ = self._build_batch(patient_indices)
        rollout = run_policy_set(env, policy)
        risk = grid.scatter(rollout.compute_log_risk(grid).exp())[:, 0].numpy()
        cost, orders = rollout.compute_cost(), rollout.tabulate_orders().numpy()
        timelines = []
        for index, (title, patient) in enumerate(
            zip(EXAMPLE_QUANTILES, patient_indices.tolist(), strict=True)
        ):
            mask, has_order = is_followed[patient], orders[index].any(axis=1)
            curves = self.times[mask], self.target[patient, mask, -1], risk[index, mask, -1]
            visits = self.rules.ticks[has_order], orders[index, has_order]
            timelines.append(ExampleTimeline(title, float(cost[index, 0]), *curves, *visits))
        return timelines

    def _compute_final_references(self, models: TaskModels) -> FinalReferenceRisks | None:
        """Return None unless the reference depends on the draws."""
        if models.patient_model is None or models.path_reference is None:
            return None
        last_index = self.cohort.is_followed(self.times).sum(axis=1) - 1
        drawn = self.target[np.arange(len(self.cohort)), last_index, -1]
        return FinalReferenceRisks(drawn, compute_marginal_final_risk(self.cohort, self.rules, models))

    def _count_results(self, results: Results) -> tuple[Tensor, Tensor, Tensor]:
        """Return per visit whether it has tests, and the number of values ordered and returned."""
        ordered, values = (tensor[:, self.rules.priced_variable_columns] for tensor in results)
        return ordered.any(dim=1), ordered.sum(dim=1), values.isfinite().sum(dim=1)

    def _build_batch(self, patient_indices: Tensor) -> _PatientBatch:
        times = torch.tensor(self.times / self.rules.horizon, dtype=torch.float32)
        grid = RiskGrid(times, self._free_features, patient_indices, self._predictor)
        target, time_weights = (
            grid.gather(tensor[patient_indices])
            for tensor in (torch.from_numpy(self.target), self._time_weights)
        )
        return _PatientBatch(
            BatchedSensingEnv(self._patients, self._predictor, patient_indices), grid, target, time_weights
        )
