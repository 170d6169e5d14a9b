"""The analysis of Qin, van der Schaar and Lee (2023). Inputs have a row per method, setting and seed."""

import numpy as np
import pandas as pd

from ras.metrics.benchmark_sweeps import PUBLISHED_THRESHOLDS
from ras.metrics.statistics import compute_margin_of_error, compute_welch_p_value

MAXIMISED_METRICS = ("roc", "prc")
PUBLISHED_METRICS = (*MAXIMISED_METRICS, "cost", *(f"delay_{risk:g}" for risk in PUBLISHED_THRESHOLDS))
ERROR_RATE_METRICS = ("missed_0.5", "false_alarms_0.5")  # reported too, since the delay alone hides them
SETTING_KEYS = ["method", "setting"]


def select_best_settings(scores: pd.DataFrame) -> pd.DataFrame:
    """Return each method's rows at its highest mean PRC per cost. Settings with zero cost rank last."""
    means = scores.groupby(SETTING_KEYS, sort=False)[["prc", "cost"]].mean()
    prc_per_cost = (means["prc"] / means["cost"]).where(means["cost"] > 0, -1)
    best_settings = prc_per_cost.groupby("method", sort=False).idxmax()
    return scores[pd.MultiIndex.from_frame(scores[SETTING_KEYS]).isin(best_settings)]


def summarise_methods(scores: pd.DataFrame) -> pd.DataFrame:
    """Return, per method and metric, the mean, its margin of error, and a t-test against the best method.

    `scores` must hold one setting per method.
    """
    rows, methods = [], scores.groupby("method", sort=False)
    for metric in (name for name in (*PUBLISHED_METRICS, *ERROR_RATE_METRICS) if name in scores):
        means = methods[metric].mean()
        best_method = means.idxmax() if metric in MAXIMISED_METRICS else means.idxmin()
        best_values = methods.get_group(best_method)[metric].to_numpy(dtype=float)
        for method, method_scores in methods:
            values = method_scores[metric].to_numpy(dtype=float)
            is_tested = metric in PUBLISHED_METRICS and method != best_method
            rows.append(
                {
                    "method": method,
                    "setting": method_scores["setting"].iloc[0],
                    "measure": metric,
                    "mean": values.mean(),
                    "interval": compute_margin_of_error(values),
                    "best": best_method if metric in PUBLISHED_METRICS else None,
                    "p": compute_welch_p_value(values, best_values) if is_tested else None,
                }
            )
    return pd.DataFrame(rows)


def rank_methods(scores: pd.DataFrame) -> pd.DataFrame:
    """Sort the methods by the PRC lost per unit of cost saved relative to FO, and then by cost.

    The result is empty if `scores` lacks the method FO.
    """
    means = scores.groupby("method", sort=False)[["prc", "cost"]].mean()
    if "fo" not in means.index:
        return pd.DataFrame()
    full_prc, full_cost = means["prc"]["fo"], means["cost"]["fo"]
    cheaper = means[means["cost"] < full_cost]
    criterion = (full_prc - cheaper["prc"]).clip(lower=0) / (full_cost - cheaper["cost"])
    return pd.DataFrame(cheaper.assign(criterion=criterion)).sort_values(["criterion", "cost"]).reset_index()


def mark_pareto_optimal(scores: pd.DataFrame) -> pd.DataFrame:
    """Return each setting's mean cost and delay, and in `optimal` whether no other setting dominates it."""
    means = scores.groupby(SETTING_KEYS, sort=False)[["cost", "delay_0.5"]].mean()
    points = means.to_numpy(dtype=float)
    is_dominated = [((points <= point).all(axis=1) & (points < point).any(axis=1)).any() for point in points]
    return means.assign(optimal=np.logical_not(is_dominated)).reset_index()
