"""Time-stamped values of many patients, and the as-of lookup of the latest value."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any, Self

import numpy as np

from ras.arrays import Array


@dataclass(frozen=True)
class Records:
    """One row per patient, column and time, sorted in that order. A NaN value is an unanswered order."""

    patient: Array
    column: Array
    time: Array
    value: Array

    @classmethod
    def from_rows(cls, patient: Array, column: Array, time: Array, value: Array) -> Self:
        """Sort rows, and average the numbers that share a patient, column and time."""
        patient, column = patient.astype(np.int64, copy=False), column.astype(np.int64, copy=False)
        series = patient * (column.max(initial=0) + 1) + column
        if ((series[1:] > series[:-1]) | ((series[1:] == series[:-1]) & (time[1:] > time[:-1]))).all():
            return cls(
                patient, column, time, value + np.float64(0)
            )  # like the mean, this turns -0.0 into 0.0
        order = sort_rows(series, time)
        patient, column, time, value = patient[order], column[order], time[order], value[order]
        first = mark_group_starts(patient, column, time)
        group, is_known = np.cumsum(first) - 1, ~np.isnan(value)
        with np.errstate(invalid="ignore"):
            mean = np.bincount(group, np.where(is_known, value, 0)) / np.bincount(group, is_known)
        return cls(patient[first], column[first], time[first], mean)

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        """Merge `parts`. Each part's columns, or else its patients, must follow the previous part's."""
        patient_count = max(int(part.patient[-1]) + 1 if len(part) else 0 for part in parts)
        counts = [np.bincount(part.patient, minlength=patient_count) for part in parts]
        total_counts = np.sum(counts, axis=0)
        next_row, patient = (
            total_counts.cumsum() - total_counts,
            np.repeat(np.arange(patient_count), total_counts),
        )
        column, time, value = (
            np.empty(len(patient), np.result_type(*{getattr(part, name).dtype for part in parts}))
            for name in ("column", "time", "value")
        )
        for part, count in zip(parts, counts, strict=True):
            rows = np.arange(len(part)) + np.repeat(next_row - count.cumsum() + count, count)
            column[rows], time[rows], value[rows] = part.column, part.time, part.value
            next_row += count
        return cls(patient, column, time, value)

    def __len__(self) -> int:
        return len(self.time)

    def where(self, keep: Array | slice) -> Self:
        """Return the rows at the mask, indices or slice `keep`."""
        return type(self)(self.patient[keep], self.column[keep], self.time[keep], self.value[keep])

    def select_patients(self, patient_indices: Array) -> Self:
        """Return the rows of the ascending `patient_indices`, renumbered from 0."""
        first, end = np.searchsorted(self.patient, [patient_indices, patient_indices + 1])
        new_index = np.repeat(np.arange(len(patient_indices)), end - first)
        rows = np.arange(len(new_index)) + (end - np.cumsum(end - first))[new_index]
        return replace(self.where(rows), patient=new_index)

    def latest(self, patient: Array, time: Array, columns: int) -> Array:
        """Return, per (patient, time) and each of the first `columns`, the latest row up to then, or -1."""
        distinct_times, rank = np.unique(self.time, return_inverse=True)
        width, span = max(columns, self.column.max(initial=0) + 1), len(distinct_times) + 1
        # Integer keys keep the search exact, whatever the times are.
        keys = (self.patient * width + self.column) * span + rank
        first_key = (patient[..., None] * width + np.arange(columns)) * span
        row = (
            np.searchsorted(
                keys,
                first_key + np.searchsorted(distinct_times, add_tolerance(time), side="right")[..., None],
            )
            - 1
        )
        return np.asarray(np.where(np.append(keys, -1)[row] >= first_key, row, -1))


def add_tolerance(time: Any) -> Any:
    """Return `time` slightly increased, since round-off makes 3 * 0.2 exceed 0.6."""
    return time * (1 + 1e-6)


def subtract_tolerance(time: Any) -> Any:
    """Return `time` slightly decreased; the counterpart of `add_tolerance`."""
    return time * (1 - 1e-6)


def sort_rows(group: Array, time: Array, *tie_breakers: Array) -> Array:
    """Return the stable order by `group` (integers from 0), the finite `time`, then `tie_breakers`.

    It equals `np.lexsort`, but sorts one integer key that packs the group, a quantised time and the index.
    Only rows with equal group and quantised time are then compared exactly.
    """
    if len(group) < 2:
        return np.arange(len(group))
    index_bits = len(group).bit_length()
    time_bits = min(63 - index_bits - int(group.max()).bit_length(), 40)
    first_time, time_span = time.min(), float(time.max()) - float(time.min())
    if time_bits < 1 or not np.isfinite(time_span):
        return np.lexsort((*reversed(tie_breakers), time, group))
    quantised = ((time - first_time) / np.float64(time_span or 1) * (2**time_bits - 1)).astype(np.int64)
    keys = (group.astype(np.int64) << time_bits | quantised) << index_bits | np.arange(len(group))
    keys.sort()
    order, buckets = keys & (2**index_bits - 1), keys >> index_bits
    follows_tie = np.append(False, buckets[1:] == buckets[:-1])
    tied = np.flatnonzero(follows_tie | np.roll(follows_tie, -1))
    rows = order[tied]
    exact_keys = [key[rows] for key in (*reversed(tie_breakers), time)]
    is_new_bucket = ~follows_tie[tied[1:]]
    if not all((is_new_bucket | (key[1:] == key[:-1])).all() for key in exact_keys):
        order[tied] = rows[np.lexsort((*exact_keys, buckets[tied]))]
    return np.asarray(order)


def mark_group_starts(*keys: Array) -> Array:
    """Return whether each row of the sorted `keys` differs from the previous row."""
    first = np.ones(len(keys[0]), dtype=bool)
    first[1:] = reduce(np.logical_or, (key[1:] != key[:-1] for key in keys))
    return first
