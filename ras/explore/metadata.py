"""Read a table's metadata columns (id, subject, visit, label, age, sex), and assign the two groups."""

import numpy as np
import pandas as pd

from ras.config.explore import ExploreSettings
from ras.config.names import format_names, normalise_category
from ras.errors import InputError
from ras.explore.column_roles import MetadataColumns
from ras.tables.table import ColumnView, Table
from ras.tables.wide import NON_NUMERIC_REMEDY, find_rows_with_id

SEX_CODES = {"f": "F", "female": "F", "woman": "F", "m": "M", "male": "M", "man": "M"}
UNKNOWN_SEX = "unknown"


def read_metadata(table: Table, columns: MetadataColumns, settings: ExploreSettings) -> pd.DataFrame:
    """Read the metadata `columns` of either table.

    Returns:
        One column per field of `MetadataColumns`, indexed by table row. A missing visit is "", and any
        other missing value is NaN.

    Raises:
        InputError: A row has no id, or an age is not a non-negative number.
    """
    rows = find_rows_with_id(table, columns.id)

    def read_non_missing(column: str) -> ColumnView:
        return table.select(column, rows).drop_missing(settings.missing, (*settings.case, *settings.control))

    metadata = pd.DataFrame({"id": table.select(columns.id, rows).get_texts(), "age": np.nan}, rows)
    for role in ("subject", "visit", "sex", "label"):
        metadata[role] = pd.Series(dtype=str)
        if column := getattr(columns, role):
            cells = read_non_missing(column)
            metadata[role] = pd.Series(cells.get_texts(), cells.rows)
    if columns.age:
        ages = read_non_missing(columns.age)
        metadata.loc[ages.rows, "age"] = ages.to_numbers(NON_NUMERIC_REMEDY)
        ages.reject(ages.parsed_numbers.value < 0, f"is a negative age; {NON_NUMERIC_REMEDY}")
    sex_codes = {
        text: SEX_CODES.get(normalise_category(text), normalise_category(text))
        for text in metadata["sex"].dropna().unique()
    }
    return metadata.assign(visit=metadata["visit"].fillna(""), sex=metadata["sex"].map(sex_codes).astype(str))


def fill_within_subject(values: pd.Series, subject_ids: pd.Series) -> pd.Series:
    """Fill the missing `values` of each subject whose other rows have exactly one distinct value.

    Longitudinal tables often record label and sex at only one visit.
    """
    by_subject = values.groupby(subject_ids.str.casefold())
    return values.fillna(by_subject.transform("first").where(by_subject.transform("nunique") == 1))


def assign_groups(
    metadata: pd.DataFrame, label_column: str | None, settings: ExploreSettings
) -> pd.DataFrame:
    """Replace the column `label` with `is_case` and `group`, which are NaN for a row in neither group.

    Args:
        metadata: The subjects table's output of `read_metadata`.
        label_column: Name of the label column in the file, for error messages.
        settings: Supplies `case` and `control`.

    Raises:
        InputError: `case` is not set, a named label does not occur, or the controls are ambiguous.
    """
    labels = metadata["label"].map(normalise_category, na_action="ignore")
    spelling_by_label = metadata["label"].groupby(labels).min()
    available_labels = f"the column {label_column} has {format_names(spelling_by_label, 15) or 'no label'}"
    if not settings.case:
        raise InputError(f"set case= to the patients' label; {available_labels}")
    for setting, names in {"case": settings.case, "control": settings.control}.items():
        for name in names:
            if normalise_category(name) not in spelling_by_label:
                raise InputError(f"{setting}={name}: {available_labels}")
    case_labels = set(map(normalise_category, settings.case))
    control_labels = (
        set(map(normalise_category, settings.control)) or set(spelling_by_label.index) - case_labels
    )
    is_ambiguous = len(control_labels) > 1 and not settings.control
    if not control_labels or case_labels & control_labels or is_ambiguous:
        raise InputError(
            f"set control= to the controls' label, which must differ from case=; {available_labels}"
        )

    subject_ids = metadata["subject"].fillna(metadata["id"])
    is_case_by_label = dict.fromkeys(case_labels, True) | dict.fromkeys(control_labels, False)
    is_case = fill_within_subject(labels, subject_ids).map(is_case_by_label)
    group_names = {
        True: " or ".join(spelling_by_label[sorted(case_labels)]),
        False: " or ".join(spelling_by_label[sorted(control_labels)]),
    }
    return metadata.drop(columns="label").assign(
        is_case=is_case, group=is_case.map(group_names), sex=fill_within_subject(metadata["sex"], subject_ids)
    )
