"""Matches ids across tables. Ids are text, and are sorted so that the order of rows changes nothing."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from ras.arrays import Array
from ras.errors import InputError
from ras.ingest.source_table import SourceTable
from ras.ingest.variable_codes import strip_float_suffix
from ras.tables.column import Column
from ras.tables.numbers import convert_full_width

MIN_MATCHING_SHARE = 0.2  # of the ids of the smaller table; fewer matches mean different kinds of id
EXPONENT_PATTERN = r"\d+(?:[.,]\d+)?[eE]\+\d+"
LONG_FLOAT_PATTERN = r"\d{16,}[.,]0+"
FHIR_PREFIX_PATTERN = r"^(?:(?:.*/)?(?:Patient|Encounter)/|urn:uuid:)"


class IdColumn(NamedTuple):
    """The ids of one table, in the rows that have one. `column_name` is None for file names."""

    part: SourceTable
    column_name: str | None
    rows: Array
    ids: Column

    @classmethod
    def read(cls, part: SourceTable, column_name: str | None) -> "IdColumn":
        return cls(part, column_name, *part.read_ids(column_name))

    def format_id(self, level: int) -> str:
        """Return the first cell that holds the id `level`, for a message."""
        if self.column_name is None:
            return f"the file '{self.ids.texts[level]}' in {self.part.layout.label}"
        return self.part.table.format_cell(
            self.column_name, int(self.rows[(self.ids.codes == level).argmax()])
        )


def unify_ids(
    columns: Sequence[IdColumn], matching: str | None, is_legacy: bool
) -> tuple[Array, list[Array]]:
    """Return the sorted distinct ids of `columns`, and per column the index of each level among them.

    Args:
        matching: The cohort's `ids` key.
        is_legacy: Keep ids as they are written, on which the splits of a format-4 run depend.

    Raises:
        InputError: An id may have been rounded, or two ids differ in case or leading zeros only.
    """
    texts = [column.ids.texts if is_legacy else _convert_float_ids(column) for column in columns]
    if matching != "exact" and not is_legacy:
        texts = [strip_float_suffix(convert_full_width(ids)) for ids in texts]
        if not all(ids.str.contains(FHIR_PREFIX_PATTERN).any() for ids in texts):
            texts = [ids.str.replace(FHIR_PREFIX_PATTERN, "", regex=True) for ids in texts]
    spellings = pd.Index(pd.concat(texts).unique()).sort_values()
    spellings = spellings[np.argsort(spellings.str.len(), kind="stable")]  # 9 comes before 10
    level_spellings = [spellings.get_indexer(pd.Index(ids)) for ids in texts]
    keys = spellings if matching == "exact" else normalise_ids(spellings)
    if not keys.has_duplicates:
        return spellings.to_numpy(dtype=str), level_spellings
    if matching is None:
        first, second = (
            next(
                column.format_id(int((indices == spelling).argmax()))
                for column, indices in zip(columns, level_spellings, strict=True)
                if spelling in indices
            )
            for spelling in np.flatnonzero(keys == keys[keys.duplicated()][0])[:2]
        )
        raise InputError(
            f"{first} and {second} may be one patient or two; say which with `ids: loose` or `ids: exact`"
        )
    is_longest = ~keys.duplicated(keep="last")  # the spelling that has kept its leading zeros
    id_index = keys[is_longest].get_indexer(keys)
    return spellings[is_longest].to_numpy(dtype=str), [id_index[indices] for indices in level_spellings]


def require_matching_ids(
    columns: Sequence[IdColumn], indices: Sequence[Array], is_anchor: Sequence[bool], ids: Array
) -> None:
    """Raise InputError if a table is not connected to an anchor table by shared ids.

    Args:
        indices: Per column, its ids as indices into `ids`.
        is_anchor: Per column, whether its table defines the cohort, by holding the outcome or the start.
    """
    has_id: dict[str, Array] = {}
    for column, column_indices in zip(columns, indices, strict=True):
        has_id.setdefault(column.part.layout.label, np.zeros(len(ids), dtype=bool))[column_indices] = True
    anchors = [
        column for column, anchor in zip(columns, is_anchor, strict=True) if anchor and len(column.rows)
    ]
    connected = [column.part.layout.label for column in anchors]
    for label in connected:  # grows while it is traversed
        for other_label, has_other in has_id.items():
            min_count = MIN_MATCHING_SHARE * min(has_id[label].sum(), has_other.sum())
            if other_label not in connected and 0 < min_count <= (has_id[label] & has_other).sum():
                connected.append(other_label)
    for column in columns if anchors else ():
        # `where` may legitimately leave few matches.
        if (
            (label := column.part.layout.label) not in connected
            and len(column.rows)
            and not column.part.layout.where
        ):
            match_count = (has_id[label] & has_id[connected[0]]).sum()
            raise InputError(
                f"only {match_count:,} of the {has_id[label].sum():,} ids in {label} occur in "
                f"{connected[0]}: compare {column.format_id(int(column.ids.codes[0]))} with "
                f"{anchors[0].format_id(int(anchors[0].ids.codes[0]))}. Name the same kind of id in both; "
                "a table that has only the ids of persons takes the key `person` instead of `patient`"
            )


def reject_merged_id_cells(column: IdColumn) -> None:
    """Reject a table in which only each patient's first row has the id, as merged cells are exported."""
    part = column.part
    if (
        column.column_name
        and part.layout.time
        and not part.layout.person
        and 1 < len(column.rows) == len(column.ids.levels)
    ):
        rows_without_id = np.setdiff1d(np.flatnonzero(part.is_record), column.rows)
        if len(rows_without_id) >= len(column.rows) / 2:
            cell = part.table.format_cell(column.column_name, int(rows_without_id[0]))
            raise InputError(
                f"{cell} is no id, and no id is repeated; fill in the id in each row of a patient"
            )


def normalise_ids(ids: pd.Index) -> pd.Index:
    """Remove what a spreadsheet changes: letter case, leading zeros, a decimal zero, a leading apostrophe."""
    return ids.str.lower().str.replace(r"^'?0*|\.0$", "", regex=True)


def find_ids(ids: pd.Index, queries: pd.Index) -> Array:
    """Return the index of each of `queries` in `ids`, or -1. A normalised match counts if it is unique."""
    keys = normalise_ids(ids)
    unique_indices = np.flatnonzero(~keys.duplicated(keep=False))
    loose_indices = np.append(unique_indices, -1)[keys[unique_indices].get_indexer(normalise_ids(queries))]
    exact_indices = ids.get_indexer(queries)
    return np.where(exact_indices < 0, loose_indices, exact_indices)


def _convert_float_ids(column: IdColumn) -> pd.Series:
    """Write exact ids such as R's 1e+05 as integers. Raise InputError for an id that may be rounded."""
    texts = column.ids.texts
    levels = np.flatnonzero(texts.str.fullmatch(f"{EXPONENT_PATTERN}|{LONG_FLOAT_PATTERN}"))
    if not len(levels):
        return texts
    texts = texts.copy()
    integers = []
    for level, text in zip(levels, texts.iloc[levels], strict=True):
        mantissa, _, exponent = text.replace(",", ".").lower().partition("e+")
        decimal_count, number = len(mantissa.partition(".")[2]), float(text.replace(",", "."))
        # Spreadsheets write an upper-case E, and printf's %g rounds to 5 decimals; R and Arrow do not round.
        has_all_digits = 0 < int(exponent or 0) <= decimal_count or ("e" in text and decimal_count != 5)
        if not (has_all_digits and number < 1e15 and number % 1 == 0):
            raise InputError(
                f"{column.format_id(int(level))} was stored as a floating-point number, which rounds "
                "long ids and can merge patients; export the column as text or as integers"
            )
        integers.append(str(int(number)))
    texts.iloc[levels] = integers
    return texts
