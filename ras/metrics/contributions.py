"""Metrics linearised into per-patient contributions, which allow paired comparisons of two policies.

A patient's contribution is the metric plus that patient's influence function value. The contributions
therefore average to the metric, and their variance estimates its sampling variance.
"""

import numpy as np

from ras.arrays import Array

TAIL_FRACTION = 0.1  # of the reported CVaR, independent of a run's alpha


def compute_cvar_contributions(values: Array) -> Array:
    """Linearise the mean of the largest `TAIL_FRACTION` of `values`, in Rockafellar and Uryasev's form.

    The argument and the result have shape [patient].
    """
    tail_count = max(1, int(len(values) * TAIL_FRACTION))
    value_at_risk = float(np.partition(values, -tail_count)[-tail_count])
    excess = (values.astype(float) - value_at_risk).clip(min=0)
    contributions: Array = value_at_risk + excess * len(values) / tail_count
    return contributions


def compute_mean_contributions(values: Array, weights: Array) -> Array:
    """Linearise a weighted mean. All arrays have shape [patient]; `weights` may be a Boolean mask."""
    return compute_ratio_contributions(weights * values, weights)


def compute_ratio_contributions(numerators: Array, denominators: Array) -> Array:
    """Linearise `numerators.sum() / denominators.sum()`. All arrays have shape [patient]."""
    ratio = numerators.sum(dtype=float) / denominators.sum(dtype=float)
    contributions: Array = ratio + (numerators - ratio * denominators) / denominators.mean(dtype=float)
    return contributions


def compute_auc_contributions(is_case: Array, risk: Array, weights: Array) -> tuple[Array, Array]:
    """Linearise the weighted AUROC, by DeLong's placement values, and the weighted average precision.

    All arrays have shape [row]. Both the cases and the controls must have a positive total weight.
    """
    thresholds, ranks = np.unique(risk, return_inverse=True)
    # Each table below has shape [threshold, control or case]; `cells` indexes its flattened form.
    cells = 2 * ranks + is_case
    controls, cases = np.bincount(cells, weights, 2 * len(thresholds)).reshape(-1, 2).T
    control_total, case_total = controls.sum(), cases.sum()

    case_placements = (controls.cumsum() - controls / 2) / control_total
    control_placements = 1 - (cases.cumsum() - cases / 2) / case_total
    auroc = (cases * case_placements).sum() / case_total
    auroc_gradient = np.column_stack(
        [(control_placements - auroc) / control_total, (case_placements - auroc) / case_total]
    )

    positive_totals = (cases + controls)[::-1].cumsum()[::-1].clip(min=1e-300)
    precision = cases[::-1].cumsum()[::-1] / positive_totals
    auprc = (cases * precision).sum() / case_total
    # A row changes the precision of every case whose risk is at most its own.
    control_effect = -(cases / positive_totals * precision).cumsum()
    case_effect = control_effect + (cases / positive_totals).cumsum() + precision - auprc
    auprc_gradient = np.column_stack([control_effect, case_effect]) / case_total

    scale = weights * np.float64(len(risk))
    return auroc + scale * auroc_gradient.ravel()[cells], auprc + scale * auprc_gradient.ravel()[cells]


def cluster_contributions(contributions: Array, cluster_indices: Array, cluster_count: int = 0) -> Array:
    """Merge the contributions of correlated rows, such as one patient's times or one person's stays.

    Args:
        contributions: Shape [row].
        cluster_indices: Shape [row].
        cluster_count: The least length of the result, which may include clusters without a row.

    Returns:
        Shape [cluster], with the same mean.
    """
    mean = contributions.mean(dtype=float)
    influence = np.bincount(cluster_indices, contributions - mean, cluster_count)
    clustered: Array = mean + influence * len(influence) / len(contributions)
    return clustered
