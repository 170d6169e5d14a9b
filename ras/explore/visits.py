"""Join the rows of the two tables into visits, sorted by subject and time."""

import re

import numpy as np
import pandas as pd

from ras.arrays import Array
from ras.config.names import format_names
from ras.errors import InputError
from ras.explore.column_roles import MetadataColumns
from ras.explore.metadata import UNKNOWN_SEX, fill_within_subject
from ras.ingest.ids import find_ids, normalise_ids
from ras.tables import dates
from ras.tables.table import Table

# Negative sort keys put these visits before every numbered visit.
INITIAL_VISIT_TIMES = {"sc": -2, "screening": -2, "bl": -1, "baseline": -1, "pre": -1}
DAYS_PER_UNIT = {"w|wk|weeks?": 7, "m|mo|months?": 30.4, "y|yrs?|years?": 365.25}


def join_visits(
    subject_rows: pd.DataFrame, scans: pd.DataFrame, subjects_table: Table, columns: MetadataColumns
) -> tuple[pd.DataFrame, list[str]]:
    """Join each scan, one (id, visit) of the features table, to its row of the subjects table.

    Args:
        subject_rows: The output of `assign_groups`.
        scans: The features table's metadata, one row per id and visit.
        subjects_table: The source of `subject_rows`, for error messages.
        columns: Its metadata columns.

    Returns:
        The visits of both groups, with the columns of `Study.visits` and the index of `scans`,
        and one note per reason for exclusion.

    Raises:
        InputError: The tables share no id, an id is duplicated, a group is empty, or a subject is in
            both groups.
    """
    subject_rows = subject_rows.drop_duplicates()
    row_indices = _match_scans(subject_rows, scans, subjects_table, columns)
    visits = subject_rows.iloc[row_indices].set_axis(scans.index)
    visits = visits.fillna(scans[["subject", "age", "sex"]])
    visits["visit"] = scans["visit"].replace("", None).fillna(visits["visit"])
    # If the id identifies a scan and there is no visit column, the id is the visit name.
    visits["visit"] = visits["visit"].where((visits["visit"] != "") | visits["subject"].isna(), visits["id"])
    subject_ids = visits["subject"].fillna(visits["id"])
    visits["subject"] = subject_ids.groupby(subject_ids.str.casefold()).transform("min")

    is_matched, has_group = row_indices >= 0, visits["is_case"].notna()
    excluded_by_reason = {
        "not in the subjects table": (scans["id"] + " " + scans["visit"]).str.strip()[~is_matched],
        "without measurements": subject_rows["id"][~subject_rows["id"].isin(visits["id"][is_matched])],
        "in neither group": visits["subject"][is_matched & ~has_group],
    }
    notes = [
        f"Excluded, {reason}: {ids.nunique():,} ({format_names(ids.unique(), 3)})."
        for reason, ids in excluded_by_reason.items()
        if len(ids)
    ]
    visits = visits[is_matched & has_group].astype({"is_case": bool})
    if visits["is_case"].nunique() < 2:
        raise InputError(" ".join(["one of the two groups has no subject with measurements.", *notes]))
    is_in_both_groups = visits.groupby("subject")["is_case"].transform("nunique") > 1
    if is_in_both_groups.any():
        subject = visits["subject"][is_in_both_groups].iloc[0]
        raise InputError(
            f"subject {subject} is a patient at one visit and a control at another; "
            "give each subject one label"
        )
    visits["sex"] = fill_within_subject(visits["sex"], visits["subject"]).fillna(UNKNOWN_SEX)
    return _sort_visits(visits[["subject", "visit", "is_case", "group", "age", "sex"]]), notes


def _match_scans(
    subject_rows: pd.DataFrame, scans: pd.DataFrame, subjects_table: Table, columns: MetadataColumns
) -> Array:
    """Return each scan's position in `subject_rows`, or -1; shape [scan]. BIDS prefixes are ignored."""
    subject_ids = pd.Index(subject_rows["id"].str.removeprefix("sub-"))
    scan_ids = pd.Index(scans["id"].str.removeprefix("sub-"))
    subject_keys = [find_ids(subject_ids.unique(), subject_ids)]
    scan_keys = [find_ids(subject_ids.unique(), scan_ids)]
    if (scan_keys[0] < 0).all():
        raise InputError(
            f"no id is in both tables: "
            f"the subjects table has {format_names(subject_rows['id'].unique(), 3)}, "
            f"and the features table has {format_names(scans['id'].unique(), 3)}"
        )
    both_have_visits = (subject_rows["visit"] != "").any() and (scans["visit"] != "").any()
    match_on_visit = subject_ids.has_duplicates and both_have_visits
    if match_on_visit:
        for keys, rows in ((subject_keys, subject_rows), (scan_keys, scans)):
            keys.append(normalise_ids(pd.Index(rows["visit"].str.removeprefix("ses-"))).to_numpy())
    subject_key_index = pd.MultiIndex.from_arrays(subject_keys)
    if len(duplicate_rows := subject_rows.index[subject_key_index.duplicated()]):
        hint = "" if match_on_visit else "; for several visits, both tables need the column that visit= names"
        raise InputError(
            f"{subjects_table.format_cell(columns.id, duplicate_rows[0])} is also in an earlier row{hint}"
        )
    return subject_key_index.get_indexer(pd.MultiIndex.from_arrays(scan_keys))


def _sort_visits(visits: pd.DataFrame) -> pd.DataFrame:
    names, subject_ids = visits["visit"], normalise_ids(pd.Index(visits["subject"]))
    if dates.are_dates(names, None):
        times = dates.parse_dates(
            names.reset_index(drop=True), None, lambda: dates.infer_date_order([names])
        ).value
    else:
        times = names.map({name: _parse_visit_time(name) for name in names.unique()}).to_numpy(float)
    ages = visits["age"] if visits["age"].notna().all() else np.zeros(len(visits))
    # Sorting by length first puts subject 9 before subject 10.
    sort_keys = [subject_ids.str.len(), subject_ids, visits["subject"], ages, times, names]
    return visits.iloc[pd.MultiIndex.from_arrays(sort_keys).argsort()]


def _parse_visit_time(name: str) -> float:
    """Return a sort key for a visit name such as BL, V04, 6mo or year_2; infinity if it has no time."""
    words = re.findall(r"[a-z]+", name.lower())
    if words and words[0] in INITIAL_VISIT_TIMES:
        return INITIAL_VISIT_TIMES[words[0]]
    if not (number := re.search(r"\d+(?:\.\d+)?", name)):
        return np.inf
    for unit_pattern, days in DAYS_PER_UNIT.items():
        if any(re.fullmatch(unit_pattern, word) for word in words):
            return float(number[0]) * days
    return float(number[0])
