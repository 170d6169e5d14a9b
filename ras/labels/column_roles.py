"""Infer the role of each column of the feature table: case ID, label, group, concept, count or text."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from ras.config.labels import LabelFiles
from ras.config.names import normalise_name
from ras.errors import InputError
from ras.tables.headers import UNNAMED_PREFIX
from ras.tables.id_columns import ID_COLUMN_PATTERN, PERSON_COLUMN_NAMES
from ras.tables.table import Table
from ras.tables.wide import UnassignedColumns

CONCEPT_COLUMN_NAMES = ("concept", "concept_id", "cui", "code", "term", "token", "word", "feature")
COUNT_COLUMN_NAMES = ("count", "counts", "n", "freq", "frequency", "mentions", "value")
TEXT_COLUMN_NAMES = ("text", "note", "notes", "report", "abstract")
INDEX_COLUMN_NAMES = (f"{UNNAMED_PREFIX}0", "__index_level_0__")
MIN_WORD_COUNT_SPARSITY = 0.2  # fraction of zero or empty cells; a column of integer IDs has almost none


@dataclass(frozen=True)
class ColumnRoles:
    """The names of the feature table's columns, by role."""

    case: str
    label: str | None
    group: str | None
    concept: str | None  # set only for long counts
    count: str | None
    text: list[str]
    untyped: list[str]  # feature columns whose type is inferred from their values
    excluded: list[str]


def assign_column_roles(table: Table, settings: LabelFiles, is_only_table: bool) -> ColumnRoles:
    """Assign each column a role, from the settings or else from its name and values.

    Args:
        table: The feature table.
        settings: Column names that override the inference.
        is_only_table: There is no label table, so `settings.case` and `settings.label` must be in `table`.

    Raises:
        InputError: If a setting names a missing column, or the count column of long counts is ambiguous.
    """
    columns = UnassignedColumns(_list_named_columns(table), table.files[0])
    unassigned, file, claim = columns.remaining, columns.file_name, columns.claim_column

    def find_non_count_columns(candidates: Sequence[str]) -> list[str]:
        """In a wide table of word counts, `patient` and `report` are ordinary words."""
        names = [unassigned[key] for key in map(normalise_name, candidates) if key in unassigned]
        return [name for name in names if not _is_word_count_column(table, name)]

    case = claim("case", settings.case if is_only_table else None, [settings.case or "", *unassigned]) or ""
    required_label = settings.label if is_only_table and settings.label != "label" else None
    label = claim("label", required_label, [settings.label])
    for name in settings.ignore:
        claim("ignore", name)
    group = claim("group", settings.group, find_non_count_columns(PERSON_COLUMN_NAMES))
    excluded = [
        unassigned.pop(key) for key, name in list(unassigned.items()) if _may_leak_label(name, settings)
    ]

    has_repeated_ids = table.select(case).drop_missing().get_texts().has_duplicates
    has_count_column = len(unassigned) == 2 and any(name in unassigned for name in COUNT_COLUMN_NAMES)
    concept_candidates = CONCEPT_COLUMN_NAMES if has_repeated_ids or has_count_column else ()
    if concept := claim("concept", settings.concept, concept_candidates):
        count = claim("count", None, COUNT_COLUMN_NAMES)
        if unassigned and not count:
            raise InputError(
                f"{file}: cannot identify the count column among {', '.join(unassigned.values())}; rename it "
                "to count or, if each row is one mention, list these columns in ignore="
            )
        return ColumnRoles(case, label, group, concept, count, [], [], [*excluded, *unassigned.values()])

    if settings.text:
        text_columns = [claim("text", name) for name in settings.text]
    else:
        text_columns = [claim("text", None, [name]) for name in find_non_count_columns(TEXT_COLUMN_NAMES)]
    text = list(filter(None, text_columns))
    return ColumnRoles(case, label, group, None, None, text, list(unassigned.values()), excluded)


def _list_named_columns(table: Table) -> list[str]:
    """Put the unnamed index that pandas and R write first, or drop it if it only numbers the rows."""
    index_names = [
        name for name in INDEX_COLUMN_NAMES if name in table.columns and not table.is_blank(name).all()
    ]
    names = [name for name in table.columns if name not in INDEX_COLUMN_NAMES]
    names = [name for name in names if not (name.startswith(UNNAMED_PREFIX) and table.is_blank(name).all())]
    if not index_names or not names:
        return [*index_names, *names] or list(table.columns)
    is_first_column_id = (
        re.search(ID_COLUMN_PATTERN, names[0])
        or _compute_match_fraction(table, names[0], r"[-+.,\deE]*|NA") < 0.5
    )
    if is_first_column_id and _compute_match_fraction(table, index_names[0], r"\d*") == 1:
        return names
    return [index_names[0], *names]


def _may_leak_label(name: str, settings: LabelFiles) -> bool:
    """IDs leak the label in a sorted table, and a column named `case` does in a case-control study."""
    key = normalise_name(name)
    if key in map(normalise_name, (*CONCEPT_COLUMN_NAMES, *settings.text, settings.concept)):
        return False
    return (
        bool(re.search(ID_COLUMN_PATTERN, name))
        or key in ("label", normalise_name(settings.label))
        or name.startswith(UNNAMED_PREFIX)
    )


def _is_word_count_column(table: Table, name: str) -> bool:
    is_sparse = _compute_match_fraction(table, name, "0?") >= MIN_WORD_COUNT_SPARSITY
    return is_sparse and _compute_match_fraction(table, name, r"\d*") == 1


def _compute_match_fraction(table: Table, name: str, pattern: str) -> float:
    """Return the fraction of rows whose cell in the column `name` fully matches `pattern`."""
    column = table.columns[name]
    return float(column.expand(column.texts.str.fullmatch(pattern)).mean()) if len(table) else 0.0
