"""Areas under the ROC and precision-recall curves.

A front needs them for about 100 policies on up to millions of rows, so both come from a single sort.
"""

from typing import NamedTuple, Self

import numpy as np

from ras.arrays import Array


class RocCurve(NamedTuple):
    """The total weight of the cases and of the controls at each distinct risk, in descending order."""

    case_weights: Array
    control_weights: Array

    @classmethod
    def from_scores(cls, is_case: Array, risk: Array, weights: Array | None = None) -> Self:
        """Build the curve from arrays of shape [row]. Without `weights`, each row has weight 1."""
        thresholds, total_weights = _sum_weights_by_value(-risk, weights)
        case_thresholds, case_totals = _sum_weights_by_value(
            -risk[is_case], None if weights is None else weights[is_case]
        )
        case_weights = np.zeros(len(thresholds))
        case_weights[np.searchsorted(thresholds, case_thresholds)] = case_totals
        return cls(case_weights, total_weights - case_weights)

    def swap_classes(self) -> Self:
        """Return the curve of the negative class of a binary outcome."""
        return type(self)(self.control_weights[::-1], self.case_weights[::-1])

    def compute_auroc(self) -> float:
        """Return the area under the ROC curve; a tie counts one half."""
        cases, controls = self
        return float(((cases.cumsum() - cases / 2) * controls).sum() / cases.sum() / controls.sum())

    def compute_auprc(self) -> float:
        """Return the average precision."""
        cases, controls = self
        precision = cases.cumsum() / (cases + controls).cumsum()
        return float((precision * cases).sum() / cases.sum())


def _sum_weights_by_value(values: Array, weights: Array | None) -> tuple[Array, Array]:
    """Return the sorted distinct values, and the total weight of each."""
    if weights is None:  # sorting values is several times faster than an argsort
        return np.unique(values, return_counts=True)
    distinct_values, indices = np.unique(values, return_inverse=True)
    return distinct_values, np.bincount(indices, weights, len(distinct_values))
