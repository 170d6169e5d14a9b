"""A table in memory, and typed access to some rows of one column. Errors name the file, row and column."""

import re
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa

from ras.arrays import Array
from ras.config.names import normalise_category
from ras.config.table_layout import FileOptions
from ras.errors import InputError
from ras.tables import dates, numbers
from ras.tables.column import Column

MISSING_TEXTS = ("", "na", "n/a", "#n/a", "<na>", "nan", "nat", "null", "\\n", ".")
MAX_QUOTED_LENGTH = 60


@dataclass(frozen=True)
class Table:
    """The selected rows and columns of one or more files with the same header.

    Attributes:
        columns: By the requested names.
        file_index: Index into `files`, shape [row].
        row_number: The row in its file, counted as a spreadsheet does, shape [row].
        separator: The delimiter, or None for a typed format.
        skipped_rows: Per reason, the number of rows that the scan did not keep.
        skipped_codes: The variable codes of the rows that the scan pruned.
    """

    columns: dict[str, Column]
    files: list[str]
    file_index: Array
    row_number: Array
    options: FileOptions
    separator: str | None = None
    skipped_rows: Counter[str] = field(default_factory=Counter)
    skipped_codes: frozenset[str] = frozenset()

    def __len__(self) -> int:
        return len(self.file_index)

    def select(self, column_name: str, rows: Array | None = None) -> "ColumnView":
        """Return a view of one column at `rows`, by default all."""
        return ColumnView(self, column_name, self.all_rows if rows is None else rows)

    @cached_property
    def all_rows(self) -> Array:
        """The index of every row. `get_indexer` recognises this very array, which saves copies."""
        return np.arange(len(self), dtype=np.int32)

    def find_rows(self, mask: Array) -> Array:
        """Return the rows at which `mask` is true."""
        return self.all_rows if mask.all() else np.flatnonzero(mask)

    def get_indexer(self, rows: Array) -> Array | slice:
        """Return an index that selects `rows` from an array of shape [row]."""
        return slice(None) if rows is self.all_rows else rows

    def take(self, rows: Array) -> "Table":
        """Return the table of `rows`, which may repeat."""
        columns = {name: column.take(rows) for name, column in self.columns.items()}
        return replace(
            self, columns=columns, file_index=self.file_index[rows], row_number=self.row_number[rows]
        )

    def is_blank(self, column_name: str) -> Array:
        """Return whether each cell of a column is empty, shape [row]."""
        return self.columns[column_name].expand(self.columns[column_name].is_blank())

    def format_location(self, row: int) -> str:
        return f"{self.files[self.file_index[row]]}, row {self.row_number[row]}"

    def format_cell(self, column_name: str, row: int) -> str:
        """Return a cell's location and text, for a message."""
        text = self.columns[column_name].take(np.array([row])).texts.iloc[0]
        return f"{self.format_location(row)}, column {column_name}: '{text[:MAX_QUOTED_LENGTH]}'"

    @cached_property
    def notation(self) -> numbers.Notation:
        return numbers.infer_notation(self._get_text_levels(), self.separator, self.options)

    @cached_property
    def date_order(self) -> str | None:
        stored_order = self.options.get_stored_convention(self.separator, "day_first", "month_first")
        return dates.infer_date_order(self._get_text_levels(), stored_order)

    def get_conventions(self) -> set[str]:
        """Return the separator, decimal mark and date order to store as `FileOptions.habits`."""
        is_point, is_comma = self.notation if self.separator else (None, None)
        decimal_mark = None if None in (is_point, is_comma) else "point" if is_point else "comma"
        # The date order is included only if parsing had to infer it.
        return set(filter(None, (str(self.separator), decimal_mark, vars(self).get("date_order"))))

    def _get_text_levels(self) -> list[pd.Series]:
        return [column.texts for column in self.columns.values() if column.is_text]


@dataclass(frozen=True)
class ColumnView:
    """The cells of one column at `rows`. A level is one of the values in `data.levels`."""

    table: Table
    column_name: str
    rows: Array

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def indexer(self) -> Array | slice:
        return self.table.get_indexer(self.rows)

    @cached_property
    def data(self) -> Column:
        return self.table.columns[self.column_name].take(self.indexer)

    def get_texts(self) -> pd.Index:
        """Return the cells as text, shape [row]."""
        texts: pd.Index = pd.Index(self.data.texts.iloc[self.data.codes])
        return texts

    def format_cell(self, index: int = 0) -> str:
        return self.table.format_cell(self.column_name, self.rows[index])

    def filter(self, mask: Array) -> "ColumnView":
        """Return the cells at which `mask`, shape [row], is true."""
        return self if mask.all() else ColumnView(self.table, self.column_name, self.rows[mask])

    def is_in(self, texts: Collection[str]) -> Array:
        """Return whether each cell equals one of `texts`, shape [row]."""
        return self.data.expand(self.match_levels(texts))

    def match_levels(self, texts: Collection[str]) -> Array:
        """Return whether each level equals one of `texts` as text, number or date; shape [level]."""
        column, keys = self.data, set(map(normalise_category, texts))
        if column.is_text:
            spellings = keys | {word for word in ("true", "false") if normalise_category(word) in keys}
            is_match: Array = column.texts.str.lower().isin(spellings).to_numpy()
        else:
            is_match = column.is_blank() & ("" in keys)
        if is_date_type(column.levels.type):
            stated_dates = pd.Series([text for text in texts if re.match(r"\d{4}-", text)], dtype=str)
            if len(stated_dates):
                seconds = dates.parse_dates(stated_dates, None, lambda: None).value
                is_match = is_match | np.isin(dates.convert_dates(column.levels).value, seconds)
        elif codes := [float(key) for key in keys if re.fullmatch(numbers.PLAIN_PATTERN, key)]:
            is_match = is_match | (np.isin(self.parsed_numbers.value, codes) & ~self.parsed_numbers.is_bound)
        return is_match

    def drop_missing(self, missing: Collection[str] = (), categories: Collection[str] = ()) -> "ColumnView":
        """Return the cells that hold a value. A text in `categories` is never missing."""
        keys = {*MISSING_TEXTS, *map(normalise_category, missing)} - set(map(normalise_category, categories))
        is_missing = self.match_levels(keys)
        return self.filter(~self.data.expand(is_missing)) if is_missing.any() else self

    def reject(self, is_invalid_level: pd.Series | Array, reason: str) -> None:
        """Raise InputError for the first cell whose level is marked in `is_invalid_level`, shape [level]."""
        if is_invalid_level.any():
            indices = np.flatnonzero(self.data.expand(is_invalid_level))
            count = f" ({len(indices):,} such rows)" if len(indices) > 1 else ""
            raise InputError(f"{self.format_cell(int(indices[0]))}{count} {reason}")

    @cached_property
    def parsed_numbers(self) -> numbers.ParsedNumbers:
        """Shape [level]."""
        if self.data.is_numeric:
            return numbers.convert_numbers(self.data.levels)
        return numbers.parse_numbers(self.data.texts, self.table.notation)

    def to_numbers(self, remedy: str) -> Array:
        """Return finite numbers, shape [row]. Raises InputError, with `remedy`, for any other cell."""
        self.reject(self.parsed_numbers.is_ambiguous, numbers.AMBIGUITY_MESSAGE)
        self.reject(~np.isfinite(self.parsed_numbers.value), f"is not a number; {remedy}")
        return self.data.expand(self.parsed_numbers.value)

    def holds_dates(self) -> bool:
        """Return whether most levels are dates."""
        levels = self.data.levels
        sample = Column(levels.take(np.arange(0, len(levels), 1 + len(levels) // 1000)))
        return is_date_type(levels.type) or dates.are_dates(sample.texts, self.table.options.dates)

    def to_times(self, unit: str) -> dates.Times:
        """Return numbers in `unit`, durations such as 36:15, or dates; shape [row].

        Raises:
            InputError: A cell is unreadable, ambiguous, or of another kind than most cells.
        """
        times = self._parsed_dates or self._parse_elapsed_times(unit)
        return times if self.data.indices is None else times.take(self.data.indices)

    def to_times_of_day(self) -> dates.Times:
        """Return seconds since midnight, shape [row]. The date in 1899-12-30 14:30 is ignored."""
        if times := self._parsed_dates:
            times = times._replace(value=times.value % dates.DAY)
        else:
            times = dates.parse_times_of_day(self.data.texts)
        self.reject(np.isnan(times.value), "is not a time of day, such as 14:30")
        return times.take(self.data.codes)

    @cached_property
    def _parsed_dates(self) -> dates.Times | None:
        if not self.holds_dates():
            return None
        if is_date_type(self.data.levels.type):
            times = dates.convert_dates(self.data.levels)
        else:
            times = dates.parse_dates(
                self.data.texts, self.table.options.dates, lambda: self.table.date_order
            )
        self.reject(times.is_ambiguous, dates.AMBIGUITY_MESSAGE)
        self.reject(np.isnan(times.value), 'is not a date; a format such as `dates: "%y%m%d"` reads any')
        self.reject(times.value > dates.MAX_SECONDS, "is no real date; list it under `missing`")
        return times

    def _parse_elapsed_times(self, unit: str) -> dates.Times:
        if pa.types.is_duration(self.data.levels.type):
            value = dates.count_seconds(self.data.levels) / 3600 * (3600 / dates.get_unit_seconds(unit))
        else:
            parsed = self.parsed_numbers
            self.reject(parsed.is_ambiguous, numbers.AMBIGUITY_MESSAGE)
            value = np.where(parsed.is_bound, np.nan, parsed.value)
            if len(others := np.flatnonzero(~np.isfinite(value))):
                value[others] = dates.parse_durations(self.data.texts.iloc[others], unit)
        self.reject(~np.isfinite(value), "is not a time: a number, hours:minutes or a date")
        return dates.Times.create("numbers", value)


def is_date_type(data_type: pa.DataType) -> bool:
    return bool(pa.types.is_timestamp(data_type) or pa.types.is_date(data_type))
