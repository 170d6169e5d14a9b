"""A policy's AUROC against three baselines: time alone, testing nothing, and recorded care."""

import numpy as np
import pandas as pd

from ras.metrics.policy_comparison import NO_TESTS, RECORDED_CARE
from ras.metrics.policy_metrics import Score
from ras.metrics.statistics import compute_percentile_interval, resample_means

TIME_ONLY, POLICY = "the clock alone", "this policy"  # values of the `knowing` column in yardsticks.csv


def compare_auroc_baselines(costs: dict[str, float], aurocs: dict[str, Score]) -> pd.DataFrame:
    """Return a row per baseline with its cost, AUROC and gain over `NO_TESTS`, by a paired bootstrap.

    Args:
        costs: The mean cost per name; `NO_TESTS` and `RECORDED_CARE` are required.
        aurocs: Per name, the contributions, shape [person], or the reason why the AUROC is undefined.
    """
    table = pd.DataFrame({"knowing": list(costs), "cost": list(costs.values())})
    if reasons := [auroc for auroc in aurocs.values() if isinstance(auroc, str)]:
        return table.assign(auroc=reasons[0])
    contributions, names = np.column_stack(list(aurocs.values())), list(aurocs)
    # Row 0 holds the point estimates, and the other rows the bootstrap replicates.
    means = np.vstack([contributions.mean(axis=0), resample_means(contributions)])
    gains = means - means[:, [names.index(NO_TESTS)]]
    statistics = {"auroc": means.clip(0, 1), "gain": gains}
    # A ratio has no bounded interval unless its denominator is significantly positive.
    care_gain = gains[:, [names.index(RECORDED_CARE)]]
    if compute_percentile_interval(care_gain[1:])[0] > 0:
        statistics["share_of_gap"] = gains / care_gain
    for name, values in statistics.items():
        table[name] = values[0]
        table[f"{name}_low"], table[f"{name}_high"] = compute_percentile_interval(values[1:])
    return table
