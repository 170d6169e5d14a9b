"""The sufficient statistics through which the patient model reads a record of irregular times."""

import numpy as np
from scipy.special import ndtr

from ras.arrays import Array
from ras.data.records import Records
from ras.data.scaling import NORMAL_SCORES, Scaler

# The knots of each variable's monotone transform, in normal scores.
VALUE_KNOTS = np.array([NORMAL_SCORES[0], -1, 0, 1, 1.75, NORMAL_SCORES[-1]])
SEGMENT_PROBABILITIES = np.diff(ndtr(VALUE_KNOTS)) / np.ptp(ndtr(VALUE_KNOTS))


def fit_time_knots(records: Records, column_count: int, knot_count: int) -> Array:
    """Return [column, knot]: halfway between even spacing and the quantiles of the column's record times.

    A path is constant beyond its last knot, so nothing is extrapolated to times without records.
    """
    knots, levels = np.zeros((column_count, knot_count)), np.linspace(0, 1, knot_count)
    for column in np.unique(records.column):
        quantiles = np.quantile(records.time[records.column == column].clip(min=0), levels)
        knots[column] = (quantiles + np.linspace(quantiles[0], quantiles[-1], knot_count)) / 2
    return knots


def build_time_basis(times: Array, time_knots: Array) -> Array:
    """Return [column, time, knot]: the weights of linear interpolation between each column's knots."""
    identity = np.eye(time_knots.shape[1])
    return np.array([[np.interp(times, knots, unit) for unit in identity] for knots in time_knots]).mT


def compute_gram_matrices(records: Records, patient_count: int, scaler: Scaler, time_knots: Array) -> Array:
    """Return float32 [patient, column, basis, basis], summed over each series' records.

    The basis has the interpolation weights of a record's time on `time_knots`, followed by those of its
    value's normal score on `VALUE_KNOTS`. Empty results are ignored.
    """
    records = records.where(~np.isnan(records.value))
    column_count, knot_count = time_knots.shape
    time_position, value_position = np.empty((2, len(records)))
    for column in range(column_count):
        rows = np.flatnonzero(records.column == column)
        time_position[rows] = np.interp(records.time[rows], time_knots[column], np.arange(knot_count))
        # Tied quantiles, as of a discrete variable, share their mean normal score.
        levels, level_index = np.unique(scaler.knots[column], return_inverse=True)
        level_scores = np.bincount(level_index, NORMAL_SCORES) / np.bincount(level_index)
        normal_score = np.interp(records.value[rows], levels, level_scores)
        value_position[rows] = np.interp(normal_score, VALUE_KNOTS, np.arange(len(VALUE_KNOTS)))
    terms = [
        *_split_position(time_position, knot_count, offset=0),
        *_split_position(value_position, len(VALUE_KNOTS), offset=knot_count),
    ]
    size, series = knot_count + len(VALUE_KNOTS), records.patient * column_count + records.column
    cells = np.concatenate([(series * size + row) * size + column for row, _ in terms for column, _ in terms])
    products = np.concatenate([left * right for _, left in terms for _, right in terms])
    sums = np.bincount(cells, products, minlength=patient_count * column_count * size**2)
    return sums.astype(np.float32).reshape(patient_count, column_count, size, size)


def _split_position(position: Array, knot_count: int, offset: int) -> list[tuple[Array, Array]]:
    """Return the basis index and the weight of the knot on either side of each fractional `position`."""
    left = np.minimum(position.astype(int), knot_count - 2)
    return [(offset + left, left + 1 - position), (offset + left + 1, position - left)]
