"""One table of a cohort: the rows that hold each name, their patients, and the status of every row."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import cached_property
from itertools import pairwise
from pathlib import PurePath

import numpy as np
import pandas as pd

from ras.arrays import Array
from ras.config.names import normalise_name
from ras.config.table_layout import TableLayout
from ras.errors import InputError
from ras.ingest.variable_codes import CodeMatcher
from ras.tables.column import Column
from ras.tables.id_columns import TOTAL_ROW_PATTERN
from ras.tables.table import ColumnView, Table

USED, NO_VALUE = "used", "no value"
UNNAMED_VARIABLE = "a variable that the cohort does not name"


class SourceTable:
    """A `Table` with its layout.

    Args:
        missing_codes: The names to look for, each with the further texts that mean no value.

    Attributes:
        patient: Each row's patient index; -1 until `assign_patients` sets it. Shape [row].
        time: Each row's time since its patient's start; NaN if unknown. Shape [row].
        name_index: For a long table, a number per name and row; -1 for other codes. Shape [row].
        other_variables: The codes of a long table that denote none of the names.
    """

    def __init__(
        self,
        table: Table,
        layout: TableLayout,
        missing_codes: Mapping[str, Sequence[str]],
        matcher: CodeMatcher,
    ) -> None:
        self.table, self.layout, self._missing_codes = table, layout, missing_codes
        self.patient = np.full(len(table), -1, dtype=np.int32)
        self.time = np.full(len(table), np.nan if layout.time else 0.0)
        self.other_variables = sorted(table.skipped_codes - {""})
        self.is_assigned_by_person = np.zeros(len(table), dtype=bool)
        self.date_only_count = 0
        self._statuses, self._status = [NO_VALUE, USED], np.zeros(len(table), dtype=np.int8)
        self._is_consulted = np.zeros(len(table), dtype=bool)
        self._copied_rows = np.zeros(0, dtype=int)  # the originals of the rows appended for further stays
        self._views: dict[tuple[str, ...], ColumnView] = {}
        self._exclude_non_records()
        self.is_record = self._status == 0
        self._long_names: list[str] = []
        self.name_index = self._match_codes(matcher) if layout.variable else np.zeros(0, dtype=np.int16)
        non_value_columns = (layout.variable, layout.value)
        self.wide_names = {
            name for name in missing_codes if name in table.columns and name not in non_value_columns
        }

    @cached_property
    def rows(self) -> Array:
        """The rows that belong to a patient."""
        return self.table.find_rows(self.patient >= 0)

    @cached_property
    def long_rows(self) -> dict[str, Array]:
        """The `rows` of each name that occurs in the `variable` column."""
        if not self._long_names:
            return {}
        name_index = np.where(self.patient >= 0, self.name_index, np.int16(-1))
        name_index = name_index.astype(np.min_scalar_type(-len(self._long_names) - 1))  # a faster radix sort
        order = np.argsort(name_index, kind="stable")
        indices = np.arange(len(self._long_names) + 1, dtype=name_index.dtype)
        bounds = pairwise(np.searchsorted(name_index, indices, sorter=order))
        return {name: order[start:end] for name, (start, end) in zip(self._long_names, bounds, strict=True)}

    def read_ids(self, column_name: str | None) -> tuple[Array, Column]:
        """Return the record rows that have an id in `column_name`, and those ids.

        Without `column_name` the ids are the file names, including those of files without a row.
        """
        rows = self.table.find_rows(self.is_record)
        if column_name:
            view = self.table.select(column_name, rows).drop_missing()
            return view.rows, view.data.encode()
        names = pd.Series([PurePath(name).name.partition(".")[0] for name in self.table.files], dtype=str)
        if names.duplicated().any():
            raise InputError(f"{self.layout.label} holds {names[names.duplicated()].iloc[0]} twice")
        return rows, Column(Column.from_series(names).levels, self.table.file_index[rows])

    def assign_patients(self, rows: Array, patient: Array, by_person: bool = False) -> None:
        """Assign `rows` to `patient`. With `by_person`, a repeated row is copied for each further stay."""
        if by_person and (is_copy := pd.Index(rows).duplicated()).any():
            self._copied_rows = rows[is_copy]
            all_rows = np.append(np.arange(len(self.table)), self._copied_rows)
            rows = np.where(is_copy, len(self.table) + np.cumsum(is_copy) - 1, rows)
            self.table = self.table.take(all_rows)
            per_row = ["patient", "time", "is_record", "is_assigned_by_person", "_status", "_is_consulted"]
            for attribute in per_row + ["name_index"] * bool(self.layout.variable):
                setattr(self, attribute, getattr(self, attribute)[all_rows])
        self.patient[self.table.get_indexer(rows)] = patient
        if by_person:
            self.is_assigned_by_person[rows] = True
        self._views.clear()
        for attribute in ("rows", "long_rows"):
            vars(self).pop(attribute, None)

    def holds(self, name: str) -> bool:
        return name in self._long_names or name in self.wide_names

    def has_any(self, names: Collection[str]) -> Array:
        """Return whether each record row may hold a value of one of `names`, shape [row]."""
        if self.wide_names.intersection(names).difference(self._long_names):
            return self.is_record
        is_selected = np.array([*(name in names for name in self._long_names), False])
        return is_selected[self.name_index] if self._long_names else np.zeros(len(self.table), dtype=bool)

    def select_cells(self, name: str) -> ColumnView:
        """Return the cells of `name`, with or without a value."""
        if name in self.long_rows:
            return self.table.select(str(self.layout.value), self.long_rows[name])
        return self.table.select(name, self.rows)

    def select_values(self, name: str, categories: Collection[str] = ()) -> ColumnView:
        """Return the cells of `name` that hold a value. A text in `categories` is never missing."""
        if (key := (name, *categories)) not in self._views:
            self._views[key] = self.select_cells(name).drop_missing(self._missing_codes[name], categories)
        return self._views[key]

    def mark_used(self, rows: Array) -> None:
        self._status[rows] = self._statuses.index(USED)

    def mark_consulted(self, rows: Array) -> None:
        """Mark `rows` as used unless their values are excluded; for facts that every row may repeat."""
        self._is_consulted[self.table.get_indexer(rows)] = True

    def exclude_rows(self, rows: Array, reason: str) -> None:
        """Record `reason` for `rows`. A wide row stays used if any of its cells is."""
        if reason not in self._statuses:
            self._statuses.append(reason)  # if two threads both append it, `index` finds the first
        self._status[rows[self._status[rows] != self._statuses.index(USED)]] = self._statuses.index(reason)

    def count_rows(self) -> Counter[str]:
        """Return the number of the file's rows per status."""
        unassigned = np.flatnonzero((self.patient < 0) & (self._status == 0))
        self.exclude_rows(unassigned, "in no stay of its person" if self.layout.person else "no id")
        used = self._statuses.index(USED)
        status = np.where(self._is_consulted & (self._status == 0), np.int8(used), self._status)
        status, copy_status = np.split(status, [len(status) - len(self._copied_rows)])
        status[self._copied_rows[copy_status == used]] = used
        counts = Counter(
            {
                name: int(np.count_nonzero(status == self._statuses.index(name)))
                for name in sorted(self._statuses)
            }
        )
        return counts + self.table.skipped_rows

    def _exclude_non_records(self) -> None:
        self.exclude_rows(self._find_rows(lambda _, column: column.is_blank()), "empty")
        self.exclude_rows(self._find_rows(self._is_header_level), "a repeated header")
        if id_column := self.layout.patient or self.layout.person:
            ids = self.table.columns[id_column]
            if ids.is_text and (is_total := ids.texts.str.fullmatch(TOTAL_ROW_PATTERN, case=False)).any():
                self.exclude_rows(np.flatnonzero(ids.expand(is_total)), "a total")

    def _find_rows(self, match_levels: Callable[[str, Column], Array]) -> Array:
        """Return the rows in which every cell matches. Each column leaves fewer rows to examine."""
        rows = None
        for name, column in self.table.columns.items():
            candidates = column if rows is None else column.take(rows)
            if not (is_match := match_levels(name, candidates)).any():
                return np.zeros(0, dtype=int)
            indices = np.flatnonzero(candidates.expand(is_match))
            rows = indices if rows is None else rows[indices]
        return np.asarray(rows)

    def _is_header_level(self, name: str, column: Column) -> Array:
        if not column.is_text:
            return np.zeros(len(column.levels), dtype=bool)
        key, gap = normalise_name(name), "[\\s_.\ufeff-]*"
        spellings = [
            name,
            *(source for source, target in self.layout.rename.items() if normalise_name(target) == key),
        ]
        pattern = "|".join(gap.join(["", *map(re.escape, normalise_name(text)), ""]) for text in spellings)
        return column.texts.str.fullmatch(pattern, case=False).to_numpy()

    def _match_codes(self, matcher: CodeMatcher) -> Array:
        """Return each row's index into `_long_names`, or -1."""
        codes = self.table.columns[str(self.layout.variable)].encode()
        present_codes = list(
            filter(None, (codes if self.is_record.all() else codes.take(self.is_record)).texts.tolist())
        )
        name_by_code = matcher.match_codes(present_codes)
        self.other_variables += [code for code in present_codes if code not in name_by_code]
        self._long_names = list(dict.fromkeys(name_by_code.values()))
        index_by_code = {code: self._long_names.index(name) for code, name in name_by_code.items()}
        name_index = codes.expand(
            np.array([index_by_code.get(code, -1) for code in codes.texts], dtype=np.int16)
        )
        self.exclude_rows(np.flatnonzero((name_index < 0) & self.is_record), UNNAMED_VARIABLE)
        return np.where(self.is_record, name_index, np.int16(-1))
