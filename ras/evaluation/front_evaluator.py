"""Scoring every policy of one run's front, and comparing each with the baselines."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import NamedTuple

import joblib
import numpy as np
import pandas as pd

from ras.arrays import Array
from ras.config.evaluate import EvaluateSettings
from ras.config.train import ResultSource
from ras.data.splits import DevelopmentSplit
from ras.evaluation.fixed_schedule_baseline import select_fixed_schedule, tune_fixed_schedules
from ras.evaluation.pooled_evaluator import PooledEvaluator, select_policies
from ras.metrics.metric_names import ALERT_SUFFIX, is_limit_column, split_metric_name
from ras.metrics.policy_comparison import FIXED_SCHEDULE, NO_TESTS, RECORDED_CARE, compare_policies
from ras.metrics.policy_diagnostics import summarise_test_usage
from ras.metrics.policy_metrics import Scores, average_scores
from ras.policies.fixed_schedules import build_full_plan, make_no_visit_policy, make_plan_policies
from ras.policies.policy import PolicySet
from ras.progress import track_progress
from ras.storage.run import Run

# Also reported under replay, with the prefix `replay_`.
REPLAY_METRICS = (
    "cost",
    "unanswered",
    "sensitivity",
    "false_alerts_per_100",
    "auroc",
    "auprc",
    "expected_over_observed",
    "auroc_mean",
)


class Baseline(NamedTuple):
    name: str
    setting: str  # the visits of a fixed schedule, in the first fold
    scores: Scores


class FrontTables(NamedTuple):
    front: pd.DataFrame  # a row per policy
    comparisons: pd.DataFrame  # a row per policy, baseline and metric
    test_usage: pd.DataFrame  # a row per policy and test


class FrontEvaluator:
    """Evaluates one run at each budget of its front."""

    def __init__(
        self,
        run: Run,
        fold_runs: Sequence[Run],
        build_evaluator: Callable[[Sequence[Run], ResultSource], PooledEvaluator],
        thresholds: Sequence[float],
        weight: float,
        settings: EvaluateSettings,
    ) -> None:
        """Build `self.evaluator`, and a second one that replays the records if that uses a patient model.

        Args:
            run: Supplies the budgets.
            fold_runs: The run itself, or its run for each fold. They supply the policies.
            build_evaluator: Returns the evaluator of `fold_runs` for a source of results.
            thresholds: The risks at which threshold metrics are computed.
            weight: The lambda of the deficiency.
            settings: Supplies `result_source`, `max_miss_rate`, `effort` and `jobs`.
        """
        self._run, self._fold_runs, self._settings = run, fold_runs, settings
        self._thresholds, self._weight = thresholds, weight
        self.evaluator = build_evaluator(fold_runs, settings.result_source)
        self._replay = build_evaluator(fold_runs, "replay") if self.evaluator.uses_patient_model else None
        self._budgets = [point.budget for point in run.front.points]
        points = run.front.to_frame()[["budget", "weight", "knee"]]
        if (max_miss_rate := settings.max_miss_rate) is not None:
            points["alert_threshold"] = [
                run.get_alert_threshold(point, max_miss_rate).threshold for point in run.front.points
            ]
        self._points = points.to_dict("records")

    def get_calibrated_thresholds(self, budget: float) -> Array | None:
        """Return each patient's threshold for `max_miss_rate`, from its fold's run; None if it is unset."""
        if (max_miss_rate := self._settings.max_miss_rate) is None:
            return None
        thresholds = [
            run.get_alert_threshold(run.front.select_nearest_point(budget), max_miss_rate).threshold
            for run in self._fold_runs
        ]
        return np.repeat(thresholds, [len(fold.cohort) for fold in self.evaluator.folds])

    def score_bounds(self) -> pd.DataFrame:
        """Return the rows of bounds.csv: testing nothing, and every test at the shortest wait."""
        full_policy = make_plan_policies([build_full_plan(self.evaluator.rules)])
        bounds = {
            "nothing": self._no_test_scores,
            "everything": self._score_policies([full_policy] * len(self._fold_runs)),
        }
        return self._build_table(
            [{"tests": name} | average_scores(scores) for name, scores in bounds.items()]
        )

    def score_baselines(self, splits: Sequence[DevelopmentSplit] | None) -> dict[float, list[Baseline]]:
        """Return the baselines of each budget.

        Args:
            splits: Each fold's training and validation patients. None omits the fixed schedule.
        """
        shared = [Baseline(NO_TESTS, "", self._no_test_scores)]
        if not self.evaluator.cohort.simulated:
            care_scores = self._score_policies(self.evaluator.make_recorded_care_policies())
            shared.append(Baseline(RECORDED_CARE, "", care_scores))
        if splits is None or self._settings.effort is None:
            return dict.fromkeys(self._budgets, shared)
        fixed = self._score_fixed_schedules(splits, self._settings.effort)
        return {budget: [fixed[budget], *shared] for budget in self._budgets}

    def score_front(self, baselines: dict[float, list[Baseline]]) -> FrontTables:
        """Score each policy, and compare it with the `baselines` of its budget, if there are any."""
        evaluator = self.evaluator

        def score_budget(budget: float) -> tuple[dict[str, object], list[dict[str, object]], pd.DataFrame]:
            policies = select_policies(self._fold_runs, budget)
            episodes, alert_thresholds = evaluator.run_policies(policies), self._list_alert_thresholds(budget)
            scores = evaluator.compute_scores(episodes, self._weight, self._thresholds, alert_thresholds)
            scores |= self._score_replay(policies, alert_thresholds)
            comparisons = [
                {"budget": budget, "baseline": baseline.name, "setting": baseline.setting, **row}
                for baseline in baselines.get(budget, ())
                for row in compare_policies(scores, baseline.scores, evaluator.person_indices)
            ]
            test_usage = summarise_test_usage(episodes, evaluator.rules).assign(budget=budget)
            return dict(average_scores(scores)), comparisons, test_usage

        metrics, comparisons, test_usage = zip(
            *self._map_in_threads("evaluation", score_budget, self._budgets), strict=True
        )
        return FrontTables(
            self._build_table([point | row for point, row in zip(self._points, metrics, strict=True)]),
            pd.DataFrame([row for rows in comparisons for row in rows]),
            pd.concat(test_usage, ignore_index=True),
        )

    @cached_property
    def _no_test_scores(self) -> Scores:
        return self._score_policies([make_no_visit_policy()] * len(self._fold_runs))

    def _score_fixed_schedules(
        self, splits: Sequence[DevelopmentSplit], effort: int
    ) -> dict[float, Baseline]:
        fold_schedules = self._map_in_threads(
            "schedule search",
            lambda fold: tune_fixed_schedules(self._fold_runs[fold], splits[fold], effort),
            range(len(splits)),
        )
        # Neighbouring budgets often select the same schedules, which are then scored once.
        budget_settings, policies = {}, {}
        for budget in self._budgets:
            selected = [
                select_fixed_schedule(run, schedules, budget)
                for run, schedules in zip(self._fold_runs, fold_schedules, strict=True)
            ]
            budget_settings[budget] = tuple(schedule.setting for schedule in selected)
            policies[budget_settings[budget]] = [schedule.policy for schedule in selected]
        distinct_scores = self._map_in_threads(
            "fixed schedules", self._score_policies, list(policies.values())
        )
        scores = dict(zip(policies, distinct_scores, strict=True))
        return {
            budget: Baseline(FIXED_SCHEDULE, key[0], scores[key]) for budget, key in budget_settings.items()
        }

    def _score_policies(self, policies: Sequence[PolicySet]) -> Scores:
        episodes = self.evaluator.run_policies(policies)
        return self.evaluator.compute_scores(
            episodes, self._weight, self._thresholds, self._list_alert_thresholds()
        )

    def _score_replay(
        self, policies: Sequence[PolicySet], alert_thresholds: dict[str, float | Array]
    ) -> Scores:
        if self._replay is None:
            return {}
        episodes = self._replay.run_policies(policies)
        scores = self._replay.compute_scores(episodes, self._weight, (), alert_thresholds, macro_aucs=False)
        return {
            f"replay_{name}": score
            for name, score in scores.items()
            if split_metric_name(name)[0] in REPLAY_METRICS
        }

    def _list_alert_thresholds(self, budget: float | None = None) -> dict[str, float | Array]:
        """Return the thresholds by column suffix, with the calibrated one of `budget` if there is one."""
        thresholds: dict[str, float | Array] = {f"{threshold:g}": threshold for threshold in self._thresholds}
        if budget is not None and (calibrated := self.get_calibrated_thresholds(budget)) is not None:
            thresholds[ALERT_SUFFIX] = calibrated
        return thresholds

    def _build_table(self, rows: Sequence[object]) -> pd.DataFrame:
        """Put the run's name first, and the confidence limits last."""
        table = pd.DataFrame(rows)
        table.insert(0, "run", str(self._run.directory))
        return table[sorted(table.columns, key=is_limit_column)]

    def _map_in_threads[Item, Result](
        self, label: str, function: Callable[[Item], Result], items: Sequence[Item]
    ) -> list[Result]:
        # Torch and NumPy release the GIL while they compute, and threads share the patients' tensors.
        job_count = min(self._settings.jobs, joblib.cpu_count())
        results = joblib.Parallel(job_count, "threading", return_as="generator")(
            map(joblib.delayed(function), items)
        )
        return [result for _, result in zip(track_progress(label, len(items)), results, strict=True)]
