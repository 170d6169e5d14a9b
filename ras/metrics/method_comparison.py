"""Comparisons of RAS with other methods at equal budget, equal quality and equal lambda."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from ras.arrays import Array
from ras.config.methods import RISK_AVERSION_PAIR
from ras.metrics.metric_names import split_metric_name
from ras.metrics.statistics import SIGNIFICANCE_LEVEL, adjust_holm, bootstrap_means

DIVERGENCE_METRICS = ("divergence", "divergence_cvar")
TESTED_EVENT_METRICS = ("auprc", "net_benefit")  # unlike the sensitivity, more alerts do not raise these


def compare_paired(scores: pd.DataFrame, key: str, metrics: Sequence[str], baseline: str) -> pd.DataFrame:
    """Return each method's mean over seeds, and its paired difference from the method `baseline`.

    A method is omitted at a value of `key` that any seed lacks, since the other seeds are a biased sample.

    Args:
        scores: A row per method, seed and value of `key`, with per-person `contributions`.
        key: The column at whose values the methods are compared.
        metrics: The columns to compare.
        baseline: The method that is subtracted.
    """
    rows, differences, seed_count = [], [], scores["seed"].nunique()
    for value, group in scores.groupby(key):
        methods = {
            name: part for name, part in group.groupby("method", sort=False) if len(part) == seed_count
        }
        if (baseline_scores := methods.get(baseline)) is None:
            continue
        for method, method_scores in methods.items():
            for metric in metrics:
                is_lower = method_scores[metric].to_numpy() < baseline_scores[metric].to_numpy()
                rows.append((value, method, metric, method_scores[metric].mean(), is_lower.sum()))
                differences.append(
                    _average_over_seeds(method_scores, metric) - _average_over_seeds(baseline_scores, metric)
                )
    if not rows:
        return pd.DataFrame()
    difference, low, high, p_value = bootstrap_means(np.column_stack(differences))
    means = pd.DataFrame(rows, columns=[key, "method", "measure", "mean", "seeds_lower"])
    return means.assign(difference=difference, low=low, high=high, p=p_value)


def add_significance(comparisons: pd.DataFrame) -> pd.DataFrame:
    """Add `p_holm` and `better` to comparisons with RAS.

    The divergence metrics and the event metrics are two families, each corrected over rivals and budgets.
    """
    rivals = comparisons[~comparisons["method"].isin(RISK_AVERSION_PAIR)]  # the ablation is not a rival
    base_names = rivals["measure"].map(lambda name: split_metric_name(name)[0])
    families = []
    for metrics, loss_sign in ((DIVERGENCE_METRICS, 1), (TESTED_EVENT_METRICS, -1)):
        family = rivals[base_names.isin(metrics)]
        p_holm = adjust_holm(family["p"].to_numpy())
        better_method = np.where(loss_sign * family["difference"] > 0, "RAS", "rival")
        better = np.where(p_holm < SIGNIFICANCE_LEVEL, better_method, "neither")
        families.append(pd.DataFrame({"p_holm": p_holm, "better": better}, family.index))
    return comparisons.join(pd.concat(families))


def compute_budget_curves(scores: pd.DataFrame, metrics: Sequence[str]) -> pd.DataFrame:
    """Return the mean of each metric over seeds, per method and budget that every seed meets."""
    groups = scores.groupby(["method", "budget"], sort=False)
    means = groups[list(metrics)].mean()[groups.size() == scores["seed"].nunique()]
    return means.astype(float).reset_index()


def interpolate_cost(costs: Array, losses: Array, target_loss: float) -> tuple[str, float]:
    """Return the cost at which a curve first falls to `target_loss`, interpolated on log-log axes.

    Args:
        costs: Shape [point], in any order.
        losses: Shape [point].
        target_loss: The value to reach.

    Returns:
        A bound sign and a cost. The sign is "" for a crossing, "≤" if the cheapest point already reaches
        the target, and ">" if the most expensive one does not.
    """
    order = np.lexsort((losses, costs))
    costs, losses = costs[order], losses[order]
    if not (losses <= target_loss).any():
        return ">", float(costs[-1])
    index = int((losses <= target_loss).argmax())
    if index == 0:
        return "≤", float(costs[0])
    segment = np.array([losses[[index, index - 1]], costs[[index, index - 1]]])
    if segment.min() <= 0:
        return "", float(np.interp(target_loss, *segment))
    return "", float(np.exp(np.interp(np.log(target_loss), *np.log(segment))))


def compute_matching_costs(
    curves: pd.DataFrame, budgets: Sequence[float], target_delay: float | None
) -> pd.DataFrame:
    """Return each method's cost to reach another's divergence at each of `budgets`, and `target_delay`."""
    method_curves = dict(iter(curves.groupby("method", sort=False)))
    queries = [
        (method, row["method"], row["budget"], row["cost"], "divergence", row["divergence"])
        for row in curves[curves["budget"].isin(budgets)].to_dict("records")
        for method in method_curves
        if (method == "ras") != (row["method"] == "ras")
    ]
    if target_delay and "delay_0.5" in curves:
        queries += [(method, None, None, None, "delay_0.5", target_delay) for method in method_curves]
    rows = []
    for method, *matched_policy, metric, target in queries:
        curve = method_curves[method]
        bound, cost = interpolate_cost(curve["cost"].to_numpy(), curve[metric].to_numpy(), target)
        rows.append((method, *matched_policy, metric, target, bound, cost))
    return pd.DataFrame(
        rows, columns=["method", "matches", "at_budget", "at_cost", "measure", "target", "bound", "cost"]
    )


def _average_over_seeds(scores: pd.DataFrame, metric: str) -> Array:
    """Return the contributions to `metric`, shape [person]."""
    mean: Array = np.mean([row[metric] for row in scores["contributions"]], axis=0, dtype=float)
    return mean
