"""Scoring policies on the test patients of one split, or pooled over cross-validation folds."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from ras.arrays import Array
from ras.baselines.replayed_schedules import make_recorded_care_policy
from ras.data.cohort import concatenate_cohorts
from ras.evaluation.fold_evaluator import FoldEvaluator
from ras.metrics import auroc_baselines, event_metrics, policy_metrics
from ras.metrics.auroc_correction import FinalReferenceRisks
from ras.metrics.contributions import cluster_contributions
from ras.metrics.evaluation_results import PolicyDescription
from ras.metrics.event_outcomes import compute_event_outcomes
from ras.metrics.policy_comparison import NO_TESTS, RECORDED_CARE
from ras.metrics.policy_diagnostics import compute_diagnostics, summarise_subgroup_alerts
from ras.metrics.policy_metrics import EpisodeResults, Score, Scores
from ras.policies.fixed_schedules import make_no_visit_policy
from ras.policies.policy import PolicySet
from ras.storage.run import Run


class PooledEvaluator:
    """Concatenates the patients of `folds`. Every per-fold argument follows the order of `folds`."""

    def __init__(self, folds: Sequence[FoldEvaluator]) -> None:
        self.folds, self.rules, self.times = folds, folds[0].rules, folds[0].times
        self.cohort = concatenate_cohorts([fold.cohort for fold in folds])
        self.target_risk = np.concatenate([fold.target for fold in folds])
        self.outcomes = compute_event_outcomes(self.cohort, self.rules)
        self.person_indices = pd.factorize(self.cohort.persons)[0]
        self.uses_patient_model = any(fold.result_source == "model" for fold in folds)
        self._final_references = _concatenate_final_references(folds)

    def run_policies(self, policies: Sequence[PolicySet]) -> EpisodeResults:
        """Run one policy per fold on that fold's patients, and concatenate the episodes."""
        return _concatenate_episodes(
            fold.run_policy(policy) for fold, policy in zip(self.folds, policies, strict=True)
        )

    def make_recorded_care_policies(self) -> list[PolicySet]:
        """Return, per fold, the policy that repeats each patient's recorded orders."""
        return [make_recorded_care_policy(fold.cohort, self.rules) for fold in self.folds]

    def compute_scores(
        self,
        episodes: EpisodeResults,
        weight: float,
        crossing_thresholds: Sequence[float],
        alert_thresholds: Mapping[str, float | Array],
        macro_aucs: bool = True,
    ) -> Scores:
        """Compute the metrics of one row of front.csv.

        Args:
            episodes: The result of `run_policies`.
            weight: The lambda of the deficiency.
            crossing_thresholds: The risks at which the policy's risk is compared with the target risk.
            alert_thresholds: Per column suffix, the risk at which alerts are compared with the events, as
                one value or one per patient. Simulated patients have no event metrics.
            macro_aucs: False omits `roc` and `prc`.
        """
        cohort, label_risk = self.cohort, self.select_label_times(episodes.risk)
        scores = policy_metrics.compute_cost_metrics(episodes)
        if not cohort.simulated:
            estimates = event_metrics.Estimates()
            for suffix, threshold in alert_thresholds.items():
                alert_estimates = event_metrics.estimate_alert_metrics(
                    self.outcomes, cohort.times, label_risk[..., -1], threshold
                )
                estimates |= {f"{name}_{suffix}": estimate for name, estimate in alert_estimates.items()}
            estimates |= event_metrics.estimate_label_metrics(cohort, label_risk)
            scores |= event_metrics.convert_to_scores(estimates, self.person_indices)
        if macro_aucs:
            is_labelled = cohort.labelled
            weights = cohort.weights[is_labelled] if cohort.censoring else None
            scores |= policy_metrics.compute_macro_aucs(
                cohort.labels[is_labelled], label_risk[is_labelled], weights
            )
        scores |= policy_metrics.compute_checkpoint_metrics(
            cohort, self.rules, self.times, episodes.risk, self._final_references
        )
        is_followed = cohort.is_followed(self.times)
        for threshold in crossing_thresholds:
            scores |= policy_metrics.compute_crossing_metrics(
                self.times, is_followed, self.target_risk[..., -1], episodes.risk[..., -1], threshold
            )
        return scores | policy_metrics.compute_deficiency_metrics(episodes, weight * self.rules.horizon)

    def describe_policy(
        self,
        runs: Sequence[Run],
        budget: float,
        subgroups: dict[str, Array],
        weight: float,
        alert_threshold: float | Array,
    ) -> PolicyDescription:
        """Compute the diagnostics and AUROC baselines of the policy that serves `budget`.

        Args:
            runs: One run per fold.
            budget: Selects each run's policy, as in `select_policies`.
            subgroups: A membership mask, shape [patient], per subgroup name.
            weight: The lambda of the deficiency.
            alert_threshold: At which the subgroups' alerts are scored, as one value or one per patient.
        """
        episodes = self.run_policies(select_policies(runs, budget))
        label_risk = self.select_label_times(episodes.risk)
        diagnostics = compute_diagnostics(
            replace(episodes, risk=label_risk),
            self.cohort,
            self.rules,
            subgroups,
            self.select_label_times(self.target_risk)[..., -1],
            weight * self.rules.horizon,
        )
        if self.cohort.simulated:
            return PolicyDescription(
                budget, self.uses_patient_model, diagnostics, pd.DataFrame(), pd.DataFrame()
            )
        subgroup_alerts = summarise_subgroup_alerts(
            self.cohort, self.outcomes, label_risk[..., -1], alert_threshold, subgroups
        )
        baselines = self._compare_auroc_baselines(episodes, runs)
        return PolicyDescription(budget, self.uses_patient_model, diagnostics, baselines, subgroup_alerts)

    def select_label_times(self, values: Array) -> Array:
        """Reduce axis 1 of `values` from `self.times` to `self.cohort.times`."""
        if len(self.times) == len(self.cohort.times):
            return values
        return values[:, np.searchsorted(self.times, self.cohort.times)]

    def _compare_auroc_baselines(self, episodes: EpisodeResults, runs: Sequence[Run]) -> pd.DataFrame:
        compared = {
            auroc_baselines.TIME_ONLY: _concatenate_episodes(
                fold.run_time_only_baseline(run.time_only_risk)
                for fold, run in zip(self.folds, runs, strict=True)
            ),
            NO_TESTS: self.run_policies([make_no_visit_policy()] * len(self.folds)),
            auroc_baselines.POLICY: episodes,
            RECORDED_CARE: self.run_policies(self.make_recorded_care_policies()),
        }
        return auroc_baselines.compare_auroc_baselines(
            {name: float(result.cost.mean(dtype=float)) for name, result in compared.items()},
            {name: self._compute_person_auroc(result) for name, result in compared.items()},
        )

    def _compute_person_auroc(self, episodes: EpisodeResults) -> Score:
        label_risk = self.select_label_times(episodes.risk)
        auroc = event_metrics.estimate_label_metrics(self.cohort, label_risk)["auroc"]
        if isinstance(auroc, str):
            return auroc
        return cluster_contributions(auroc.contributions, self.person_indices)


def select_policies(runs: Sequence[Run], budget: float) -> list[PolicySet]:
    """Return each run's best policy within `budget`, or else its cheapest."""
    return [run.get_point_policy(run.front.select_nearest_point(budget)) for run in runs]


def _concatenate_final_references(folds: Sequence[FoldEvaluator]) -> FinalReferenceRisks | None:
    """Return None if no fold's reference depends on draws."""
    if all(fold.final_references is None for fold in folds):
        return None
    references = []
    for fold in folds:
        last_indices = fold.cohort.is_followed(fold.times).sum(axis=1) - 1
        final_risk = fold.target[np.arange(len(fold.cohort)), last_indices, -1]
        references.append(fold.final_references or FinalReferenceRisks(final_risk, final_risk))
    return FinalReferenceRisks(*map(np.concatenate, zip(*references, strict=True)))


def _concatenate_episodes(fold_episodes: Iterable[EpisodeResults]) -> EpisodeResults:
    fields = zip(*(vars(episodes).values() for episodes in fold_episodes), strict=True)
    return EpisodeResults(*(np.concatenate(arrays) if len(arrays) > 1 else arrays[0] for arrays in fields))
