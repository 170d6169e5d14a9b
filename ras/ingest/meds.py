"""MEDS datasets as long tables. Column names and paths follow the schemas of the `meds` package."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from ras.config.environments import RecordedEnv
from ras.config.table_layout import TableLayout
from ras.ingest.source_table import SourceTable
from ras.ingest.variable_codes import CodeMatcher
from ras.tables.column import Column
from ras.tables.headers import ColumnSelection
from ras.tables.reader import read_tables
from ras.tables.scan import ScanOptions
from ras.tables.table import ColumnView, Table

DATA_DIRECTORY, SPLITS_PATH, SPLIT_COLUMN = "data", "metadata/subject_splits.parquet", "split"
CODE_COLUMN, NUMBER_COLUMN, TEXT_COLUMN, BIRTH_CODE = "code", "numeric_value", "text_value", "MEDS_BIRTH"
UNIT_COLUMN = "code suffix"  # added here: the ETLs write a measurement's code as LAB//50912//mg/dL
SEPARATOR, UNKNOWN_UNIT = "//", "UNK"


def find_splits_layout(root: Path) -> TableLayout | None:
    """Return the layout of the dataset's subject splits, if it has them."""
    path = root / SPLITS_PATH
    return TableLayout(path=str(path), patient="subject_id", outcome_only=True) if path.exists() else None


def list_prefixes(code: str) -> list[str]:
    """Return `code` and its prefixes, longest first: A//B//C, A//B, A."""
    parts = code.split(SEPARATOR)
    return [SEPARATOR.join(parts[:count]) for count in range(len(parts), 0, -1)]


def read_events(
    source: Path | pd.DataFrame,
    env: RecordedEnv,
    layout: TableLayout,
    scan: ScanOptions,
    matcher: CodeMatcher,
    id_columns: Sequence[str],
) -> list[Table]:
    """Read a dataset's events, with each code shortened to the prefix that the cohort names.

    The remaining suffix is the unit of a variable that has values, and otherwise the value itself, as in
    GENDER//F. A code with neither value nor suffix is a flag, 1, unless a test returns it.
    """
    if isinstance(source, Path) and (source / DATA_DIRECTORY).is_dir():
        source = source / DATA_DIRECTORY
    required = [name for name in layout.keys if name != NUMBER_COLUMN]
    tables = read_tables(
        source, ColumnSelection(required, [NUMBER_COLUMN, TEXT_COLUMN, *id_columns]), layout, scan
    )
    return [_convert_events(table, env, matcher) for table in tables]


def drop_births(part: SourceTable, view: ColumnView) -> ColumnView:
    """Return `view` without the rows of MEDS births, which are not a patient's first record."""
    if part.layout.format != "meds":
        return view
    codes = part.table.select(CODE_COLUMN, view.rows).data
    return view.filter(~codes.expand(codes.texts.str.startswith(BIRTH_CODE)))


def _convert_events(table: Table, env: RecordedEnv, matcher: CodeMatcher) -> Table:
    codes = table.columns[CODE_COLUMN].encode()
    value_columns = [table.columns[name] for name in (NUMBER_COLUMN, TEXT_COLUMN) if name in table.columns]
    has_value = np.zeros(len(codes.levels), dtype=bool)
    for column in value_columns:
        has_value[codes.codes[~column.expand(column.is_blank())]] = True
    texts = codes.texts.tolist()
    valued_codes = set(codes.texts[has_value])
    names = matcher.match_codes({prefix for code in texts for prefix in list_prefixes(code)})
    prefixes = [next((prefix for prefix in list_prefixes(code) if prefix in names), code) for code in texts]
    # BP//diastolic is not BP in another unit if BP has values itself.
    prefixes = [
        code if prefix in valued_codes else prefix for code, prefix in zip(texts, prefixes, strict=True)
    ]
    valued_prefixes = {prefix for code, prefix in zip(texts, prefixes, strict=True) if code in valued_codes}
    units, implied_values = [], []
    for code, prefix in zip(texts, prefixes, strict=True):
        name, suffix = names.get(prefix), code.removeprefix(prefix).removeprefix(SEPARATOR)
        units.append(suffix if prefix in valued_prefixes and suffix != UNKNOWN_UNIT else "")
        if name == env.outcome.event and not env.outcome.equals and prefix not in valued_prefixes:
            implied_values.append("1")
        elif prefix in valued_prefixes or (suffix == UNKNOWN_UNIT and name in env.priced):
            implied_values.append("")
        else:
            implied_values.append(suffix or ("" if name in env.priced else "1"))

    def build_column(per_code: list[str]) -> Column:
        column = Column.from_series(pd.Series(per_code, dtype=str))
        return Column(column.levels, codes.expand(column.codes))

    columns = {name: column for name, column in table.columns.items() if name != TEXT_COLUMN}
    columns[CODE_COLUMN], columns[UNIT_COLUMN] = build_column(prefixes), build_column(units)
    columns[NUMBER_COLUMN] = _coalesce([*value_columns, build_column(implied_values)])
    return replace(table, columns=columns)


def _coalesce(columns: list[Column]) -> Column:
    """Return each row's first non-blank cell."""
    stacked = Column.concatenate(columns)
    codes, *fallbacks = stacked.codes.reshape(len(columns), -1)
    for fallback in fallbacks:
        codes = np.where(stacked.is_blank()[codes], fallback, codes)
    return Column(stacked.levels, codes)
