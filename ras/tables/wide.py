"""Reading the tables of the companion tools, which no YAML file describes."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from ras.arrays import Array
from ras.config.names import fold_name, format_names, normalise_name
from ras.errors import InputError
from ras.memory import require_memory
from ras.tables.column import Column
from ras.tables.id_columns import TOTAL_ROW_PATTERN
from ras.tables.table import MISSING_TEXTS, Table

NON_RECORD_ID_PATTERN = rf"[-=_`*]*|{TOTAL_ROW_PATTERN}"
MEMORY_PER_CELL = 40
NON_NUMERIC_REMEDY = "list it under missing=[...], or name the column with ignore="


class UnassignedColumns:
    """The columns of a table that have no role yet; `remaining` has them by normalised name."""

    def __init__(self, names: Iterable[str], file_name: str) -> None:
        self.remaining: dict[str, str] = {}
        self.file_name = file_name
        for name in names:  # columns that differ in punctuation alone stay distinct
            self.remaining[name if normalise_name(name) in self.remaining else normalise_name(name)] = name

    def claim_column(self, setting: str, stated_name: str | None, defaults: Iterable[str] = ()) -> str | None:
        """Remove and return the column `stated_name`, or else the first of `defaults` that is present.

        Raises:
            InputError: `stated_name`, the value of `setting`, is not an unassigned column.
        """
        for name in [stated_name] if stated_name else defaults:
            exact_keys = (
                key for key, column in self.remaining.items() if fold_name(column) == fold_name(name)
            )
            if (key := next(exact_keys, normalise_name(name))) in self.remaining:
                return self.remaining.pop(key)
        if stated_name:
            names = format_names(self.remaining.values(), 15)
            raise InputError(
                f"{setting}={stated_name}: {self.file_name} has no such column without a role, but {names}"
            )
        return None


def find_rows_with_id(table: Table, id_column: str) -> Array:
    """Return the rows other than empty rows, rules and totals. Raises InputError if one has no id."""
    ids, lacks_id = table.columns[id_column], table.is_blank(id_column)
    for column_name in table.columns if lacks_id.any() else ():
        if len(rows := np.flatnonzero(lacks_id & ~table.is_blank(column_name))):
            raise InputError(f"{table.format_location(int(rows[0]))} has no id in the column {id_column}")
    return np.flatnonzero(~ids.expand(ids.texts.str.fullmatch(NON_RECORD_ID_PATTERN, case=False)))


def read_numeric_columns(table: Table, names: list[str], rows: Array, missing: Sequence[str]) -> pd.DataFrame:
    """Return those of the columns `names` that hold mostly numbers, shape [row, column].

    Raises:
        InputError: Such a column has a cell that is neither a number nor `missing`.
    """
    if not names:
        return pd.DataFrame(index=range(len(rows)))
    require_memory(len(table) * len(names) * MEMORY_PER_CELL, table.files[0], "give it as a long table")
    # There may be thousands of columns, so their levels are parsed together.
    stacked = Column.concatenate([table.columns[name] for name in names])
    levels = replace(table, columns={"": Column(stacked.levels)}).select("", np.arange(len(stacked.levels)))
    codes, parsed = stacked.codes.reshape(len(names), -1)[:, rows], levels.parsed_numbers
    is_filled = ~levels.match_levels((*MISSING_TEXTS, *missing))
    is_number = is_filled & np.isfinite(parsed.value)
    is_numeric_column = is_number[codes].sum(axis=1) > is_filled[codes].sum(axis=1) / 2
    has_invalid_cell = (is_filled & (~is_number | parsed.is_ambiguous))[codes].any(axis=1)
    for index in np.flatnonzero(is_numeric_column & has_invalid_cell):
        table.select(names[index], rows).drop_missing(missing).to_numbers(NON_NUMERIC_REMEDY)  # raises
    values = np.where(is_filled, parsed.value, np.nan)[codes[is_numeric_column]]
    return pd.DataFrame(values.T, columns=pd.Index(names)[is_numeric_column])
