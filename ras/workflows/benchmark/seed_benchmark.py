"""One seed of a benchmark: each method's policies, scored on the pooled test patients of its folds."""

from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np

from ras.arrays import Array
from ras.baselines.local_search import Candidate
from ras.config.benchmark import BenchmarkSettings
from ras.config.environments import SimulatedEnv
from ras.envs.cohort_splits import CohortSplits
from ras.evaluation.pooled_evaluator import PooledEvaluator
from ras.metrics import benchmark_sweeps
from ras.metrics.benchmark_analysis import PATIENT_DEFICIENCY
from ras.metrics.benchmark_sweeps import PUBLISHED_THRESHOLDS, RISK_AVERSION_SWEEP
from ras.metrics.contributions import cluster_contributions
from ras.metrics.evaluation_results import PolicyDescription, get_median_threshold
from ras.metrics.event_metrics import choose_default_thresholds
from ras.metrics.metric_names import is_limit_column
from ras.metrics.policy_metrics import Scores, average_scores
from ras.metrics.subgroups import assign_subgroups
from ras.policies.policy import PolicySet
from ras.storage.method_scores import MethodScores, ScoreRow
from ras.storage.run_directory import get_fold_directory
from ras.workflows.benchmark.method_factory import MethodFactory, describe_setting


class SeedBenchmark:
    """Trains or tunes methods on demand under `directory`. On a simulated task, `seed` draws the patients."""

    def __init__(self, settings: BenchmarkSettings, seed: int, directory: Path, splits: CohortSplits) -> None:
        if isinstance(env := splits.env, SimulatedEnv):
            splits = CohortSplits(replace(env, seed=env.seed + seed), settings.train.split_seed)
        self._settings, self._seed, self._rules = settings, seed, splits.env
        self._folds = [
            MethodFactory(
                settings, seed, directory if fold is splits else get_fold_directory(directory, index), fold
            )
            for index, fold in enumerate(splits.get_folds())
        ]

    def score(self, method: str) -> MethodScores:
        """Score `method` at each lambda of its sweep and each budget. Rows name fold 0's setting."""
        evaluator, method_scores = self._build_evaluator(method), MethodScores([], [])
        alert_thresholds = {f"{self._alert_threshold:g}": self._alert_threshold}

        def score_policies(policies: list[PolicySet], weight: float, macro_aucs: bool) -> Scores:
            episodes = evaluator.run_policies(policies)
            scores = evaluator.compute_scores(
                episodes, weight, PUBLISHED_THRESHOLDS, alert_thresholds, macro_aucs
            )
            return {name: score for name, score in scores.items() if not is_limit_column(name)}

        def append_row(row: ScoreRow, scores: Scores, is_compared: bool) -> None:
            method_scores.rows.append({"method": method, "seed": self._seed} | row | average_scores(scores))
            method_scores.contributions.append(
                _collect_person_contributions(scores, evaluator.person_indices) if is_compared else {}
            )

        for runs in zip(*(fold.get_runs(method) for fold in self._folds), strict=True):
            for multiple, is_published in benchmark_sweeps.get_weight_multiples(method).items():
                weight = multiple * self._rules.weight
                policies = [run.get_level_policy(run.front.get_level(weight)) for run in runs]
                scores = score_policies(policies, weight, macro_aucs=is_published)
                setting = describe_setting(runs[0], weight)
                row = {"multiple": multiple, "published": is_published, "setting": setting}
                append_row(row, scores, is_compared=multiple in RISK_AVERSION_SWEEP)

        fronts = [fold.get_candidates(method) for fold in self._folds]
        cached_scores: dict[tuple[Candidate, ...], Scores] = {}
        for budget in sorted({*self._settings.budgets, *self._settings.ladder}):
            affordable = [
                [candidate for candidate in front if candidate.budget <= budget] for front in fronts
            ]
            if not all(affordable):
                continue
            if (selected := tuple(candidates[-1] for candidates in affordable)) not in cached_scores:
                policies = [candidate.policy for candidate in selected]
                cached_scores[selected] = score_policies(policies, self._rules.weight, macro_aucs=False)
            row = {"budget": budget, "setting": selected[0].setting}
            append_row(row, cached_scores[selected], is_compared=budget in self._settings.budgets)
        return method_scores

    def describe_ras_policy(self) -> PolicyDescription:
        """Describe RAS at the median budget, or the least one that every fold meets if that is higher."""
        evaluator, runs = self._build_evaluator("ras"), [fold.get_runs("ras")[0] for fold in self._folds]
        median_budget = sorted(self._settings.budgets)[(len(self._settings.budgets) - 1) // 2]
        budget = max(median_budget, *(run.front.points[0].budget for run in runs))
        subgroups = assign_subgroups(evaluator.cohort, self._rules, None)
        return evaluator.describe_policy(runs, budget, subgroups, self._rules.weight, self._alert_threshold)

    def _build_evaluator(self, method: str) -> PooledEvaluator:
        return PooledEvaluator([fold.get_evaluator(method) for fold in self._folds])

    @cached_property
    def _alert_threshold(self) -> float:
        """The threshold of the event metrics. It depends on the split alone, so all seeds share it."""
        return get_median_threshold(
            choose_default_thresholds(self._folds[0].get_runs("ras")[0].time_only_risk)
        )


def _collect_person_contributions(scores: Scores, person_indices: Array) -> dict[str, Array]:
    """Return the contributions per person, which is the unit that the comparisons resample."""
    contributions = {name: score for name, score in scores.items() if isinstance(score, np.ndarray)}
    if person_indices.max() + 1 < len(person_indices):
        clustered = {
            name: cluster_contributions(values, person_indices) for name, values in contributions.items()
        }
        contributions = clustered | {PATIENT_DEFICIENCY: contributions["deficiency"]}
    return {name: values.astype(np.float32) for name, values in contributions.items()}
