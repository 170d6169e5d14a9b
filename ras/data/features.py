"""Features: running summaries of the values recorded up to a time."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from ras.arrays import Array
from ras.config.rules import Rules
from ras.data.cohort import Cohort
from ras.data.records import Records, add_tolerance, mark_group_starts
from ras.data.scaling import Scaler

# These define the inputs of saved networks, so a change needs a new run format.
SUMMARY_NAMES = ("last", "mean", "min", "max", "recent", "count", "freshness")
DECAY_TIME = 1 / 8  # the fraction of the horizon in which a value's weight falls by a factor of e
TICKS_PER_PHASE = 8
MAX_PHASE_COUNT = 24
FAST_DECAY_FACTOR = 4
EXTRA_FEATURES_PER_COLUMN = 4  # with `phase_features`

MIN_EXPONENT = -100.0  # log of a weight that is negligible, but far from underflow in float64


def count_features(rules: Rules, column_count: int) -> int:
    phase_count = _count_phases(rules)
    return column_count * (len(SUMMARY_NAMES) + EXTRA_FEATURES_PER_COLUMN * bool(phase_count)) + phase_count


def iterate_features(
    cohort: Cohort, rules: Rules, scaler: Scaler, times: Array, column_count: int, mask: Array
) -> Iterator[Array]:
    """Yield [cell, feature] where `mask` [patient, time] is true, one block of patients at a time."""
    start = 0
    for block in cohort.blocks(len(times)):
        patient, time_index = np.nonzero(mask[start : start + len(block)])
        start += len(block)
        records = scaler.scale_records(block.records.where(block.records.column < column_count))
        yield compute_features(records, patient, times[time_index], column_count, rules)


def compute_features(records: Records, patient: Array, time: Array, column_count: int, rules: Rules) -> Array:
    """Return [query, feature] for the first `column_count` columns, at each (`patient`, `time`) query.

    `rules.phase_features` adds summaries with a faster decay, the magnitude of the last and the recent value,
    and a smooth step function for each phase of the horizon.
    """
    summaries = compute_summaries(records, patient, time, column_count, rules.horizon)
    if not (phase_count := _count_phases(rules)):
        return summaries
    phases = np.tanh(2 * (time[:, None] / rules.horizon * phase_count - np.arange(phase_count) - 0.5))
    fast_summaries = compute_summaries(
        records, patient, time, column_count, rules.horizon / FAST_DECAY_FACTOR
    )
    extras = (
        _select_summaries(fast_summaries, "recent", "freshness"),
        np.abs(_select_summaries(summaries, "last", "recent")),
    )
    return np.hstack([summaries, *extras, phases], dtype=np.float32)


def compute_summaries(
    records: Records, patient: Array, time: Array, column_count: int, horizon: float
) -> Array:
    """Return [query, column * summary] for queries at times from 0; zero where nothing is recorded yet."""
    is_needed = records.time <= add_tolerance(time.max(initial=0))
    rows = records.where((records.column < column_count) & is_needed & ~np.isnan(records.value))
    latest_row = rows.latest(patient, time, column_count)
    table = np.zeros((len(rows) + 1, len(SUMMARY_NAMES)), dtype=np.float32)
    if len(rows):
        table[:-1, :-1] = _accumulate_rows(rows, horizon)
    summaries = table[latest_row]
    age = time[..., None] - np.append(rows.time, -np.inf)[latest_row]
    summaries[..., -1] = np.exp(-age / (DECAY_TIME * horizon))
    return summaries.reshape(*latest_row.shape[:-1], column_count * len(SUMMARY_NAMES))


def _select_summaries(summaries: Array, *names: str) -> Array:
    return np.hstack([summaries[:, SUMMARY_NAMES.index(name) :: len(SUMMARY_NAMES)] for name in names])


def _count_phases(rules: Rules) -> int:
    return min(len(rules.ticks) // TICKS_PER_PHASE, MAX_PHASE_COUNT) if rules.has_phase_features else 0


def _accumulate_rows(rows: Records, horizon: float) -> Array:
    """Return [row, summary]: every summary but the freshness, which depends on the query time."""
    series_index = np.cumsum(mark_group_starts(rows.patient, rows.column))
    # Weights that grow with time fade older values just as decaying ones would, and need no recursion.
    weight = np.exp(_bound_exponents(rows.time / (DECAY_TIME * horizon), series_index))
    terms = pd.DataFrame({"value": rows.value, "one": 1.0, "weighted": weight * rows.value, "weight": weight})
    series = terms.groupby(series_index, sort=False)
    total, count, weighted, weights = series.cumsum().to_numpy().T
    low, high = series["value"].cummin(), series["value"].cummax()
    return np.column_stack([rows.value, total / count, low, high, weighted / weights, np.log1p(count) / 2])


def _bound_exponents(exponents: Array, series_index: Array) -> Array:
    """Raise the log-weights of rows before time 0, so that `exp` cannot underflow to 0 / 0.

    Such rows of one series shift together, which keeps their ratios; they stay negligible beside later rows.
    """
    if exponents.min() >= MIN_EXPONENT:
        return exponents
    is_before_start = exponents < 0
    latest = pd.Series(np.where(is_before_start, exponents, -np.inf)).groupby(series_index).transform("max")
    shift = np.where(is_before_start, MIN_EXPONENT - latest, 0).clip(min=0)
    bounded: Array = (exponents + shift).clip(min=2 * MIN_EXPONENT)
    return bounded
