"""Values on one scale, whatever their units, skew and outliers."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import scipy  # loads scipy.special on first use

from ras.arrays import Array
from ras.data.records import Records

NORMAL_SCORES = np.linspace(-2.75, 2.75, 45)  # values beyond these quantiles (0.3%) are clipped
RARE_LEVEL_DISTANCE = float(np.ptp(NORMAL_SCORES))  # from the score of the adjacent common level


@dataclass(frozen=True)
class Scaler:
    """Per column, a piecewise linear map from `knots` to `scores`, both [column, knot].

    A score is the mean of the value's normal rank, which tames skew, and its standard score, which
    keeps the rare high values of the few ill patients apart.
    """

    knots: Array
    scores: Array

    @classmethod
    def fit(cls, records: Records, columns: int) -> Self:
        knots, scores = np.zeros((2, columns, len(NORMAL_SCORES)))
        for column in range(columns):
            values = records.value[(records.column == column) & ~np.isnan(records.value)]
            if not len(values):
                continue
            knots[column] = np.quantile(values, scipy.special.ndtr(NORMAL_SCORES))
            scores[column] = _compute_scores(values, knots[column])
            # Where the outer quantiles are tied, what lies beyond them is a rare level, not a long tail.
            for end, neighbour, sign in ((0, 1, -1), (-1, -2, 1)):
                rare_values = values[sign * values > sign * knots[column, end]]
                if knots[column, end] == knots[column, neighbour] and len(rare_values):
                    knots[column, end] = np.median(rare_values)
                    scores[column, end] += sign * RARE_LEVEL_DISTANCE
        return cls(knots, scores)

    def scale(self, values: Array, column: Array) -> Array:
        """`column` says what each index of the last dimension holds."""
        column = np.broadcast_to(column, values.shape[-1])
        scaled = np.empty(values.shape)
        for index, (knots, scores) in enumerate(zip(self.knots, self.scores, strict=True)):
            positions = np.flatnonzero(column == index)
            scaled[..., positions] = np.interp(values[..., positions], knots, scores)
        return scaled

    def scale_records(self, records: Records) -> Records:
        return replace(records, value=self.scale(records.value, records.column))


def _compute_scores(values: Array, knots: Array) -> Array:
    """Return the score of each of one column's `knots`; all are 0 if the knots are equal."""
    if knots[0] == knots[-1]:
        return np.zeros_like(knots)
    clipped = values.clip(knots[0], knots[-1])
    ranks = np.searchsorted(np.sort(clipped), [knots, np.nextafter(knots, np.inf)])
    normal = scipy.special.ndtri(ranks.mean(axis=0).clip(0.5, len(values) - 0.5) / len(values))
    scores: Array = (normal + (knots - clipped.mean()) / clipped.std()) / 2
    return scores
