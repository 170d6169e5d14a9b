"""The values of one name from all of a cohort's tables, each traceable to its cell."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ras.arrays import Array
from ras.data.records import mark_group_starts, sort_rows
from ras.errors import InputError
from ras.ingest.source_table import SourceTable
from ras.tables.table import ColumnView

Selection = Sequence[tuple[SourceTable, ColumnView]]


@dataclass(frozen=True)
class Observations:
    """All arrays have shape [observation].

    Attributes:
        sources: The tables, each with the name of the column that holds the values.
        source: Index into `sources`.
        row: Index into that table.
        time: Since the patient's start; NaN if unknown.
    """

    sources: Sequence[tuple[SourceTable, str]]
    source: Array
    row: Array
    patient: Array
    time: Array
    value: Array

    @classmethod
    def from_values(cls, selection: Selection, values: Sequence[Array]) -> Self:
        """Combine the cells of `selection` with their converted `values`, one array per view."""
        pieces = [
            (
                np.broadcast_to(np.int16(source), len(view)),
                view.rows,
                part.patient[view.indexer],
                part.time[view.indexer],
                value,
            )
            for source, ((part, view), value) in enumerate(zip(selection, values, strict=True))
        ] or [(*np.zeros((3, 0), dtype=int), *np.zeros((2, 0)))]
        *arrays, value = pieces[0] if len(pieces) == 1 else map(np.concatenate, zip(*pieces, strict=True))
        source, row, patient, time = arrays
        sources = [(part, view.column_name) for part, view in selection]
        return cls(sources, source, row, patient, time, value.astype(float, copy=False))

    @classmethod
    def convert(cls, selection: Selection, convert_view: Callable[[SourceTable, ColumnView], Array]) -> Self:
        """Return the observations of `selection`, with the values that `convert_view` gives, shape [row]."""
        values = [convert_view(part, view) if len(view) else np.zeros(0) for part, view in selection]
        return cls.from_values(selection, values)

    def __len__(self) -> int:
        return len(self.row)

    def take(self, indices: Array) -> Self:
        """Return the observations at `indices`, or at a mask, without recording the others as excluded."""
        row, patient, time, value = (
            array[indices] for array in (self.row, self.patient, self.time, self.value)
        )
        source = self.source[indices] if len(self.sources) > 1 else np.broadcast_to(np.int16(0), len(row))
        return type(self)(self.sources, source, row, patient, time, value)

    def format_cell(self, index: int) -> str:
        part, column_name = self.sources[int(self.source[index])]
        return part.table.format_cell(column_name, self.row[index])

    def reject(self, is_invalid: Array, reason: str) -> None:
        """Raise InputError for the first invalid observation."""
        if is_invalid.any():
            raise InputError(f"{self.format_cell(int(is_invalid.argmax()))} {reason}")

    def exclude(self, is_excluded: Array, reason: str) -> Self:
        """Return the other observations, and record `reason` for the rows of the excluded ones."""
        if not is_excluded.any():
            return self
        self.take(np.flatnonzero(is_excluded))._update_rows(
            lambda part, rows: part.exclude_rows(rows, reason)
        )
        return self.take(np.flatnonzero(~is_excluded))

    def mark_used(self) -> Self:
        self._update_rows(SourceTable.mark_used)
        return self

    def mark_consulted(self) -> Self:
        self._update_rows(SourceTable.mark_consulted)
        return self

    def drop_duplicates(self) -> Self:
        """Return the observations sorted by patient, time and value, without exact repeats."""
        ordered = self.take(sort_rows(self.patient, self.time, self.value))
        return ordered.exclude(~mark_group_starts(ordered.patient, ordered.time, ordered.value), "a repeat")

    def find_conflicts(self, is_averaged: Array | None = None) -> Array:
        """Return whether each observation shares patient and time with the previous one.

        Args:
            is_averaged: Per source, whether such values are averaged, and so no conflict.
        """
        is_conflict = ~mark_group_starts(self.patient, self.time)
        if is_averaged is not None and is_conflict.any():
            is_conflict &= ~(is_averaged[self.source] & np.roll(is_averaged[self.source], 1))
        return is_conflict

    def require_agreement(self, remedy: str) -> None:
        """Raise InputError unless these deduplicated observations have one value per patient and time."""
        if (is_conflict := self.find_conflicts()).any():
            index = int(is_conflict.argmax())
            raise InputError(f"{self.format_cell(index)} contradicts {self.format_cell(index - 1)}; {remedy}")

    def move_to_start(self) -> Self:
        return replace(self, time=np.zeros(len(self)))

    def find_patients(self, patient_count: int) -> Array:
        """Return whether each patient has an observation, shape [patient]."""
        has_observation = np.zeros(patient_count, dtype=bool)
        has_observation[self.patient] = True
        return has_observation

    def get_minimum(self, patient_count: int) -> Array:
        """Return each patient's least value, NaN without one; shape [patient]."""
        return _reduce(np.fmin, self.patient, self.value, patient_count)

    def get_maximum(self, patient_count: int) -> Array:
        """Return each patient's greatest value, NaN without one; shape [patient]."""
        return _reduce(np.fmax, self.patient, self.value, patient_count)

    def get_last_time(self, patient_count: int) -> Array:
        """Return each patient's latest time, NaN without one; shape [patient]."""
        return _reduce(np.fmax, self.patient, self.time, patient_count)

    def get_unique(self, patient_count: int, remedy: str) -> Array:
        """Return each patient's only value, or NaN. Raises InputError, with `remedy`, for several."""
        values = np.full(patient_count, np.nan)
        values[self.patient] = self.value
        if (values[self.patient] != self.value).any():
            self.move_to_start().drop_duplicates().require_agreement(remedy)
        return values

    def _update_rows(self, update: Callable[[SourceTable, Array], None]) -> None:
        for source, (part, _) in enumerate(self.sources):
            update(part, self.row if len(self.sources) == 1 else self.row[self.source == source])


def _reduce(function: np.ufunc, patient: Array, values: Array, patient_count: int) -> Array:
    function.at(result := np.full(patient_count, np.nan), patient, values)
    return result
