"""Links stays to persons, and assigns the rows of person-level tables to stays."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from ras.arrays import Array
from ras.config.environments import RecordedEnv
from ras.config.names import normalise_name
from ras.data.records import add_tolerance, sort_rows
from ras.errors import InputError
from ras.ingest.calendar import Calendar
from ras.ingest.ids import IdColumn, require_matching_ids, unify_ids
from ras.ingest.source_table import SourceTable
from ras.ingest.time_alignment import read_times, select_times
from ras.tables.dates import DAY, get_unit_seconds
from ras.tables.id_columns import PERSON_COLUMN_NAMES

# Without the key `person`, these columns are checked for several stays per person.
CANDIDATE_PERSON_COLUMNS = (
    *PERSON_COLUMN_NAMES,
    *("pat_id", "pat_mrn_id", "patient_nbr", "patient_num", "patient_no", "patient_number", "patient_key"),
    *("uniquepid", "usubjid", "empi", "nhs_number", "medical_record_number"),
)


class PersonLinks(NamedTuple):
    ids: Array  # [person]
    of_stay: Array  # [patient]: an index into `ids`, or -1
    of_row: dict[SourceTable, Array]  # [row], for the tables with the key `person`

    def get_persons(self, stay_ids: Array) -> Array:
        """Return each stay's person id, shape [patient]. A stay without one is its own person."""
        return np.where(self.of_stay >= 0, np.append(self.ids, "")[self.of_stay], "stay " + stay_ids)


def link_persons(parts: Sequence[SourceTable], env: RecordedEnv, stay_ids: Array) -> PersonLinks | None:
    """Read the column `env.person`; return None if no table of stays has it.

    Raises:
        InputError: A stay has two persons, or a table's persons match almost none of the stays' persons.
    """
    named_parts = [(part, part.layout.person or str(env.person)) for part in parts]
    columns = [IdColumn.read(part, name) for part, name in named_parts if name in part.table.columns]
    has_stays = [len(column.part.rows) > 0 for column in columns]
    if not any(has_stays):
        return None
    ids, indices = unify_ids(columns, env.ids, is_legacy=False)
    require_matching_ids(columns, indices, has_stays, ids)
    links = PersonLinks(ids, np.full(len(stay_ids), -1), {})
    for column, column_indices in zip(columns, indices, strict=True):
        part, person = column.part, np.full(len(column.part.table), -1, dtype=np.int32)
        person[column.rows] = column.ids.expand(column_indices)
        rows = np.flatnonzero((part.patient >= 0) & (person >= 0))
        stays = part.patient[rows]
        is_new = links.of_stay[stays] < 0
        links.of_stay[stays[is_new]] = person[rows[is_new]]
        if (conflicts := links.of_stay[stays] != person[rows]).any():
            stay, cell = (
                stays[conflicts.argmax()],
                part.table.format_cell(str(column.column_name), int(rows[conflicts.argmax()])),
            )
            raise InputError(
                f"{cell} contradicts another row, in which the stay {stay_ids[stay]} belongs to the person "
                f"{ids[links.of_stay[stay]]}"
            )
        if part.layout.person:
            links.of_row[part] = person
    return links


def list_candidate_columns(patient_column: str | None) -> list[str]:
    """Return the usual names of a column of person ids, other than `patient_column`."""
    return [
        name for name in CANDIDATE_PERSON_COLUMNS if normalise_name(name) != normalise_name(patient_column)
    ]


def require_independent_stays(parts: Sequence[SourceTable]) -> None:
    """Raise InputError if a column of person ids shows that some person has several stays."""
    for part in parts:
        for name in filter(part.table.columns.__contains__, list_candidate_columns(part.layout.patient)):
            if part.holds(name) or name in part.layout.keys:
                continue
            view = part.table.select(name, part.rows).drop_missing()
            stays, persons = part.patient[view.rows], view.data.encode().codes
            person_of_stay = np.full(stays.max(initial=0) + 1, -1)
            person_of_stay[stays] = persons
            stay_counts = np.bincount(person_of_stay[person_of_stay >= 0])
            if (person_of_stay[stays] == persons).all() and len(stay_counts) > 1 and stay_counts.max() > 1:
                remedy = f", or `person: {part.layout.patient}` if they are independent" * bool(
                    part.layout.patient
                )
                raise InputError(
                    f"{part.layout.label}: {(stay_counts > 1).sum():,} values of {name} have several "
                    f"stays, which could fall into different splits; add `person: {name}` to keep each "
                    f"person's stays together{remedy}"
                )


def assign_static_rows(part: SourceTable, links: PersonLinks) -> None:
    """Assign each unassigned row of a table without times to every stay of its person."""
    rows = np.flatnonzero(part.is_record & (part.patient < 0))
    part.assign_patients(*_pair_with_all_stays(rows, links.of_row[part], links), by_person=True)


def assign_timed_rows(
    part: SourceTable,
    links: PersonLinks,
    env: RecordedEnv,
    calendar: Calendar,
    stay_end: Array,
    names: list[str],
) -> None:
    """Assign each unassigned row to the stays of its person during which it was recorded.

    A stay's window begins `max_age` before its start. It ends at `stay_end`, or else at the person's next
    start. Long rows of `names` that are not variables, such as a death, belong to all of the person's stays.

    Args:
        stay_end: Time since the start, or NaN; shape [patient].
    """
    person, is_unassigned = links.of_row[part], part.is_record & (part.patient < 0)
    is_windowed = part.has_any([*env.variables, *part.wide_names]) & is_unassigned
    fact_rows = np.flatnonzero(part.has_any(names) & is_unassigned & ~is_windowed)
    view = select_times(part, np.flatnonzero(is_windowed & (person >= 0)), env)
    part.exclude_rows(np.setdiff1d(np.flatnonzero(is_windowed & (person >= 0)), view.rows, True), "no time")
    times = read_times(part, view, env)
    if len(view) and (times.kind != calendar.kind or not env.start):
        raise InputError(
            f"{view.format_cell()}: assigning rows by `person` needs a `start` on the same scale"
        )

    scale, day = (1, 0) if calendar.kind == "numbers" else (get_unit_seconds(env.time_unit), DAY)
    stays = np.flatnonzero((links.of_stay >= 0) & ~np.isnan(calendar.origin))
    stays = stays[np.lexsort((calendar.origin[stays], links.of_stay[stays]))]
    stay_person, origin = links.of_stay[stays], calendar.origin[stays]
    next_start = pd.Series(origin).groupby(stay_person).shift(-1).to_numpy()
    last_time = np.full(len(stay_end), np.nan)
    last_time[stays] = np.where(np.isnan(stay_end[stays]), (next_start - origin) / scale, stay_end[stays])
    last_time = np.nan_to_num(last_time, nan=1e12)

    # Complex numbers order by person, then time. A margin of a day covers time zones and date-only rows.
    order = sort_rows(person[view.rows], times.value)
    keys = person[view.rows][order] + 1j * times.value[order]
    first = np.searchsorted(keys, stay_person + 1j * (origin - env.max_age * scale - day))
    counts = (
        np.searchsorted(keys, stay_person + 1j * (origin + last_time[stays] * scale + day), "right") - first
    )
    counts = counts.clip(min=0)
    indices = order[np.arange(counts.sum()) + np.repeat(first - np.cumsum(counts) + counts, counts)]
    patient = np.repeat(stays, counts)
    elapsed = calendar.compute_elapsed(times.take(indices), patient)
    latest_elapsed = elapsed + times.is_date_only[indices] * (day - 1) / scale
    is_before_end = np.where(
        np.isnan(stay_end[patient]),
        elapsed < last_time[patient],
        elapsed <= add_tolerance(last_time[patient]),
    )
    is_inside = (latest_elapsed >= -env.max_age) & is_before_end
    fact_rows, fact_patient = _pair_with_all_stays(fact_rows, person, links)
    rows = np.append(view.rows[indices[is_inside]], fact_rows)
    part.assign_patients(rows, np.append(patient[is_inside], fact_patient), by_person=True)


def _pair_with_all_stays(rows: Array, person: Array, links: PersonLinks) -> tuple[Array, Array]:
    stays = pd.DataFrame({"person": links.of_stay, "stay": np.arange(len(links.of_stay))})
    pairs = pd.DataFrame({"row": rows, "person": person[rows]}).merge(stays[links.of_stay >= 0])
    return pairs["row"].to_numpy(), pairs["stay"].to_numpy()
