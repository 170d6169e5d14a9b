"""Assign a role (id, label, age, region, value, ...) to each column of the subjects and features tables."""

import re
from dataclasses import dataclass

from ras.config.explore import ExploreSettings
from ras.config.names import format_names, normalise_name
from ras.errors import InputError
from ras.tables.headers import UNNAMED_PREFIX
from ras.tables.id_columns import ID_COLUMN_PATTERN, PERSON_COLUMN_NAMES
from ras.tables.table import Table
from ras.tables.wide import UnassignedColumns

# Column names that are recognised when no setting names the column, in order of precedence.
LABEL_COLUMN_NAMES = ("label", "class", "group", "diagnosis", "dx", "case")
METADATA_COLUMN_NAMES = {
    "visit": ("visit", "visit_id", "session", "session_id", "ses", "timepoint", "event_id", "viscode"),
    "age": ("age", "age_years", "age (years)", "age_at_scan", "age_at_visit"),
    "sex": ("sex", "gender", "ptgender"),
}
REGION_COLUMN_NAMES = ("tract_id", "tract", "bundle", "region", "roi", "panel")
NODE_COLUMN_NAMES = ("node_id", "node")
MEASURE_COLUMN_NAMES = ("measure", "metric", "test", "variable")
# Further ids, row numbers as R writes them, and columns derived from age or visit.
NON_FEATURE_PATTERN = (
    rf"{ID_COLUMN_PATTERN}|^(x|\.\.\.\d+|row|(image|series|study)u?id)$|^(age|visits?)($|[\W_])"
)


@dataclass(frozen=True)
class MetadataColumns:
    """Names of one table's metadata columns; None where it has no such column."""

    id: str
    subject: str | None
    visit: str | None
    age: str | None
    sex: str | None
    label: str | None = None


@dataclass(frozen=True)
class MeasurementColumns:
    """Names of the features table's other columns. `region`, `node` and `measure` are None if it is wide."""

    region: str | None
    node: str | None
    measure: str | None
    values: list[str]
    excluded: list[str]


def assign_column_roles(
    subjects_table: Table, features_table: Table, settings: ExploreSettings
) -> tuple[MetadataColumns, MetadataColumns, MeasurementColumns]:
    """Identify the columns from the settings, or else from their conventional names.

    Returns:
        The metadata columns of `subjects_table`, those of `features_table`, and its measurement columns.

    Raises:
        InputError: A setting names a column that does not exist, or the label or id cannot be inferred.
    """
    tables = (subjects_table, features_table)
    unassigned = [UnassignedColumns(_list_named_columns(table), table.files[0]) for table in tables]
    subject_columns, feature_columns = unassigned
    shared_keys = subject_columns.remaining.keys() & feature_columns.remaining.keys()

    def claim_in_both(setting: str, name: str | None, defaults: tuple[str, ...] = ()) -> list[str | None]:
        claimed = [columns.claim_column(setting, None, [name or "", *defaults]) for columns in unassigned]
        if name and normalise_name(name) not in map(normalise_name, filter(None, claimed)):
            raise InputError(f"{setting}={name}: neither table has such a column")
        return claimed

    for name in settings.ignore:
        claim_in_both("ignore", name)
    if not (label := subject_columns.claim_column("label", settings.label, LABEL_COLUMN_NAMES)):
        raise InputError(
            f"no label column was found; set label=COLUMN. {subject_columns.file_name} has "
            f"{format_names(subject_columns.remaining.values())}"
        )
    names_by_role = {
        role: claim_in_both(role, getattr(settings, role), defaults)
        for role, defaults in METADATA_COLUMN_NAMES.items()
    }
    names_by_role["subject"] = claim_in_both("subject", settings.subject)
    id_names = list(settings.id) or [_infer_id_column(subject_columns, feature_columns)]

    def assign_metadata(table_index: int, id_name: str, label_name: str | None) -> MetadataColumns:
        table, columns = tables[table_index], unassigned[table_index]
        id_column = columns.claim_column("id", id_name)
        assert id_column
        roles = {role: names[table_index] for role, names in names_by_role.items()}
        if not roles["subject"] and not settings.subject:
            candidates = [name for name in PERSON_COLUMN_NAMES if _holds_ids(table, columns, name)]
            roles["subject"] = columns.claim_column("subject", None, candidates)
        return MetadataColumns(id_column, **roles, label=label_name)

    return (
        assign_metadata(0, id_names[0], label),
        assign_metadata(1, id_names[-1], None),
        _assign_measurement_columns(feature_columns, label, shared_keys),
    )


def _assign_measurement_columns(
    columns: UnassignedColumns, label: str, shared_keys: set[str]
) -> MeasurementColumns:
    region = columns.claim_column("region", None, REGION_COLUMN_NAMES)
    node = columns.claim_column("node", None, NODE_COLUMN_NAMES if region else ())
    measure = columns.claim_column("measure", None, MEASURE_COLUMN_NAMES if region else ())
    reserved_keys = set(map(normalise_name, (*LABEL_COLUMN_NAMES, *PERSON_COLUMN_NAMES, label)))
    value_columns = [
        name
        for key, name in columns.remaining.items()
        if key not in reserved_keys and not re.search(NON_FEATURE_PATTERN, name)
    ]
    # Columns of the subjects table often leak the label, also when a merged features table repeats them.
    value_columns = [
        name for name in value_columns if normalise_name(name) not in shared_keys
    ] or value_columns
    excluded = sorted(set(columns.remaining.values()) - set(value_columns))
    return MeasurementColumns(region, node, measure, value_columns, excluded)


def _list_named_columns(table: Table) -> list[str]:
    return [name for name in table.columns if not name.startswith((UNNAMED_PREFIX, "__index_level"))]


def _infer_id_column(subject_columns: UnassignedColumns, feature_columns: UnassignedColumns) -> str:
    shared_names = [
        name for key, name in subject_columns.remaining.items() if key in feature_columns.remaining
    ]
    id_names = [name for name in shared_names if re.search(ID_COLUMN_PATTERN, name)]
    person_keys = set(map(normalise_name, PERSON_COLUMN_NAMES))
    person_names = [name for name in shared_names if normalise_name(name) in person_keys]
    for candidates in (shared_names, id_names, person_names):
        if len(candidates) == 1:
            return candidates[0]
    if shared_names:
        raise InputError(f"the two tables share the columns {format_names(shared_names, 8)}; set id=COLUMN")
    raise InputError(
        'the two tables share no id column; name both with "id=[A,B]". '
        f"{subject_columns.file_name} has {format_names(subject_columns.remaining.values(), 8)}, "
        f"and {feature_columns.file_name} has {format_names(feature_columns.remaining.values(), 8)}"
    )


def _holds_ids(table: Table, columns: UnassignedColumns, name: str) -> bool:
    """Return whether the column exists and has over two distinct values; `patient` can be a yes/no flag."""
    column = columns.remaining.get(normalise_name(name))
    return column is not None and table.select(column).drop_missing().get_texts().nunique() > 2
