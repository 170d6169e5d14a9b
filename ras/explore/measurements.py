"""Convert the features table, long or wide, to one row per id and visit."""

import numpy as np
import pandas as pd

from ras.arrays import Array
from ras.config.explore import ExploreSettings
from ras.config.names import format_names, normalise_name
from ras.errors import InputError
from ras.explore.column_roles import MeasurementColumns
from ras.explore.region_names import NO_NODE, MeasurementKey, parse_column_names
from ras.memory import require_memory
from ras.tables.table import Table
from ras.tables.wide import NON_NUMERIC_REMEDY, read_numeric_columns

PIVOT_BYTES_PER_VALUE = 60
MIN_ROW_COUNTER_LENGTH = 12  # in fewer rows, an integer measurement can increase throughout by chance


def read_measurements(
    table: Table, metadata: pd.DataFrame, columns: MeasurementColumns, settings: ExploreSettings
) -> tuple[pd.DataFrame, list[str]]:
    """Read the numeric columns of the features table.

    Args:
        table: The features table.
        metadata: Its `id` and `visit` columns from `read_metadata`, indexed by row.
        columns: The roles of its other columns.
        settings: Supplies `missing` and `names`.

    Returns:
        The measurements, shape [(id, visit), (region, measure, node)], and the names of the excluded columns.

    Raises:
        InputError: The table has no measurements, a measurement occurs twice, a region or node is invalid,
            or `settings.names` matches no column.
    """
    rows = metadata.index.to_numpy()
    values = read_numeric_columns(table, columns.values, rows, settings.missing)
    values.index = pd.MultiIndex.from_frame(metadata[["id", "visit"]])
    values = values.loc[:, ~_detect_non_measurements(values, is_long=bool(columns.region))]
    if values.empty:
        raise InputError(f"{table.files[0]} has no measurement columns")

    if columns.region:
        measurements, used_columns = _pivot_long_table(values, table, columns, rows), set(values.columns)
    else:
        measurements, used_columns = _relabel_wide_table(values, table, settings.names, rows)
    excluded_columns = [*columns.excluded, *(name for name in columns.values if name not in used_columns)]
    return measurements.dropna(how="all"), excluded_columns


def _detect_non_measurements(values: pd.DataFrame, is_long: bool) -> Array:
    """Mark row counters and, in a long table, columns constant within every visit; shape [column]."""
    matrix = values.to_numpy()
    is_increasing = (np.diff(matrix, axis=0) > 0).all(axis=0)
    is_integer = (matrix % 1 == 0).all(axis=0)
    is_excluded: Array = is_increasing & is_integer & (len(matrix) >= MIN_ROW_COUNTER_LENGTH)
    if is_long and values.index.has_duplicates:
        by_visit = values.groupby(["id", "visit"])
        is_excluded |= ~(by_visit.max() > by_visit.min()).any().to_numpy()
    return is_excluded


def _relabel_wide_table(
    values: pd.DataFrame, table: Table, name_pattern: str | None, rows: Array
) -> tuple[pd.DataFrame, set[str]]:
    """Return the columns whose names parse, labelled (region, measure, node), and their original names."""
    file_name = table.files[0]
    keys_by_name = parse_column_names(list(values.columns), name_pattern)
    if not keys_by_name:
        raise InputError(f"names={name_pattern} matches no column of {file_name}: {format_names(values, 5)}")
    _require_unique_rows(values.index, table, rows)
    measurements = values[list(keys_by_name)]
    regions, measures, nodes = (pd.Series(level) for level in zip(*keys_by_name.values(), strict=True))
    measurements.columns = pd.MultiIndex.from_arrays(
        [_unify_spellings(regions), _unify_spellings(measures), nodes], names=MeasurementKey._fields
    )
    if len(duplicates := pd.Index(keys_by_name)[measurements.columns.duplicated()]):
        raise InputError(f"{file_name}: {duplicates[0]} and another column name the same region and measure")
    return measurements, set(keys_by_name)


def _pivot_long_table(
    values: pd.DataFrame, table: Table, columns: MeasurementColumns, rows: Array
) -> pd.DataFrame:
    file_name = table.files[0]
    levels = {
        "region": _read_names(table, columns.region, rows),
        "node": _read_nodes(table, columns.node, rows),
    }
    if columns.measure:
        if values.shape[1] > 1:
            raise InputError(
                f"{file_name} has several candidate value columns: {format_names(values)}; "
                "exclude all but one with ignore="
            )
        levels["measure"] = _read_names(table, columns.measure, rows)
    key_count = len(pd.DataFrame(levels).drop_duplicates())
    required_bytes = values.index.nunique() * key_count * values.shape[1] * PIVOT_BYTES_PER_VALUE
    require_memory(
        required_bytes, f"{file_name}, with {key_count:,} regions and nodes,", "use fewer regions or nodes"
    )
    values = values.set_index([pd.Index(level, name=name) for name, level in levels.items()], append=True)
    _require_unique_rows(values.index, table, rows)
    stacked = values.iloc[:, 0] if columns.measure else values.rename_axis(columns="measure")
    return pd.DataFrame(stacked.unstack(list(levels))).reorder_levels(list(MeasurementKey._fields), axis=1)


def _read_names(table: Table, column: str | None, rows: Array) -> Array:
    assert column
    cells = table.select(column, rows)
    cells.reject(cells.data.texts == "", "is empty; a region or measure name is required")
    return cells.data.expand(_unify_spellings(cells.data.texts))


def _unify_spellings(names: pd.Series) -> pd.Series:
    """Replace names that normalise to the same key with one spelling, independent of row order."""
    return names.groupby(names.map(normalise_name)).transform("min")


def _read_nodes(table: Table, column: str | None, rows: Array) -> Array:
    if column is None:
        return np.full(len(rows), NO_NODE)
    cells = table.select(column, rows)
    nodes = cells.to_numbers(NON_NUMERIC_REMEDY)
    is_invalid = (cells.parsed_numbers.value % 1 != 0) | (cells.parsed_numbers.value < 0)
    cells.reject(is_invalid, "is not a node index; a non-negative integer is required")
    return nodes.astype(int)


def _require_unique_rows(index: pd.Index, table: Table, rows: Array) -> None:
    if len(duplicate_rows := rows[index.duplicated()]):
        raise InputError(
            f"{table.format_location(duplicate_rows[0])} has the same {', '.join(map(str, index.names))} as "
            "an earlier row; name the visit column with visit=, and include left or right in the region name"
        )
