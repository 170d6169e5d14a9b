"""The analysis of a benchmark's scores, which is the input of its report."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from ras.arrays import Array
from ras.config.benchmark import BenchmarkSettings
from ras.config.environments import RecordedEnv
from ras.config.methods import RISK_AVERSION_PAIR
from ras.metrics import benchmark_sweeps, method_comparison, published_analysis
from ras.metrics.event_metrics import ALERT_METRICS
from ras.metrics.metric_names import qualify_metric_name, split_metric_name
from ras.metrics.policy_metrics import CORRECTION_COLUMN

KEY_COLUMNS = ("method", "seed", "budget", "multiple", "setting")
PATIENT_DEFICIENCY = "patient_deficiency"  # stored only where contributions are merged per person


@dataclass(frozen=True)
class BenchmarkAnalysis:
    """Each table is named as its CSV file, and is empty if the scored methods cannot fill it."""

    settings: BenchmarkSettings
    undefined_metrics: dict[
        str, str
    ]  # per metric, why at least one policy lacks it, which excludes it from comparisons
    event_metrics: list[str]  # the compared metrics against observed events; none if simulated
    scores: pd.DataFrame  # a row per policy and seed
    published: pd.DataFrame
    winner: pd.DataFrame
    pareto: pd.DataFrame
    deficiencies: dict[str, Array]  # per method, shape [seed * patient], at the environment's lambda
    curves: pd.DataFrame
    equal_budgets: pd.DataFrame
    matching_costs: pd.DataFrame
    aversion: pd.DataFrame

    @property
    def is_recorded(self) -> bool:
        """Whether the patients are recorded rather than simulated."""
        return isinstance(self.settings.train.env, RecordedEnv)

    @property
    def patient_count(self) -> int:
        """The number of test patients per seed."""
        return len(self.deficiencies["ras"]) // len(self.settings.seeds)


def analyse_benchmark(scores: pd.DataFrame, settings: BenchmarkSettings) -> BenchmarkAnalysis:
    """Compare the methods in `scores`, which has a row per policy and seed with its `contributions`."""
    scores = scores.reindex(columns=list(dict.fromkeys([*KEY_COLUMNS, *scores])))
    undefined_metrics = _find_undefined_metrics(scores)
    all_scores, scores = scores, scores.drop(columns=list(undefined_metrics))
    sweep_scores, budget_scores = scores[scores["published"].eq(True)], scores[scores["budget"].notna()]
    best_scores = published_analysis.select_best_settings(sweep_scores) if "prc" in scores else pd.DataFrame()
    is_recorded = isinstance(settings.train.env, RecordedEnv)
    event_metrics = _select_event_metrics(scores) if is_recorded else []
    metrics = list(dict.fromkeys(["cost", *event_metrics, *_select_other_metrics(scores)]))
    error_rates = [name for name in published_analysis.ERROR_RATE_METRICS if name in scores]
    curves = method_comparison.compute_budget_curves(budget_scores, [*metrics, *error_rates])
    equal_budgets = method_comparison.compare_paired(
        budget_scores[budget_scores["budget"].isin(settings.budgets)], "budget", metrics, baseline="ras"
    )

    scores["weight"] = scores["multiple"] * settings.train.env.weight
    ablation_scores = scores[
        scores["method"].isin(RISK_AVERSION_PAIR)
        & scores["multiple"].isin(benchmark_sweeps.RISK_AVERSION_SWEEP)
    ]
    # AS has a row per wait. The last has the longest wait, which the published figure shows.
    base_weight_scores = scores[scores["multiple"].eq(1)].drop_duplicates(["method", "seed"], keep="last")
    return BenchmarkAnalysis(
        settings=settings,
        undefined_metrics={
            qualify_metric_name(name) if is_recorded else name: reason
            for name, reason in undefined_metrics.items()
        },
        event_metrics=event_metrics,
        scores=all_scores.drop(columns=["contributions", "multiple"]).assign(weight=scores["weight"]),
        published=published_analysis.summarise_methods(best_scores) if len(best_scores) else best_scores,
        winner=published_analysis.rank_methods(best_scores) if len(best_scores) else best_scores,
        pareto=published_analysis.mark_pareto_optimal(sweep_scores)
        if "delay_0.5" in scores
        else pd.DataFrame(),
        deficiencies={
            str(method): np.concatenate(
                [row.get(PATIENT_DEFICIENCY, row["deficiency"]) for row in method_scores["contributions"]]
            )
            for method, method_scores in base_weight_scores.groupby("method", sort=False)
            if method in ("ras", "neutral", "as")
        },
        curves=curves,
        equal_budgets=method_comparison.add_significance(equal_budgets)
        if len(equal_budgets)
        else equal_budgets,
        matching_costs=method_comparison.compute_matching_costs(curves, settings.budgets, settings.delay),
        aversion=method_comparison.compare_paired(
            ablation_scores, "weight", ["cost", "deficiency", "deficiency_cvar"], baseline="neutral"
        ),
    )


def _find_undefined_metrics(scores: pd.DataFrame) -> dict[str, str]:
    reasons = {
        name: scores[name][scores[name].astype(str).str.startswith("undefined")]
        for name in scores.columns.drop("contributions")
    }
    return {name: cells.iloc[0] for name, cells in reasons.items() if len(cells)}


def _select_event_metrics(scores: pd.DataFrame) -> list[str]:
    """Score files of earlier releases lack most event metrics, which are then not compared."""
    complete_columns = scores.dropna(axis="columns").columns
    metrics = [name for name in complete_columns if split_metric_name(name)[0] in (*ALERT_METRICS, "auprc")]
    return [*metrics, *_select_aurocs(scores)]


def _select_other_metrics(scores: pd.DataFrame) -> list[str]:
    metrics = [name for name in (*method_comparison.DIVERGENCE_METRICS, "delay_0.5") if name in scores]
    return [*metrics, *_select_aurocs(scores)]


def _select_aurocs(scores: pd.DataFrame) -> list[str]:
    """Return the mean over the checkpoints and the last checkpoint, or else the AUROC over all times."""
    checkpoints = [name for name in scores.columns if name.startswith("auroc_") and name != CORRECTION_COLUMN]
    return checkpoints[:1] + checkpoints[1:][-1:] or ["auroc"] * ("auroc" in scores)
