"""All tables of a cohort, joined by patient, with times measured from each patient's start."""

from collections import Counter
from collections.abc import Collection
from dataclasses import replace
from difflib import get_close_matches
from typing import Literal, NamedTuple

import numpy as np

from ras.arrays import Array
from ras.config.environments import AGE, RecordedEnv
from ras.config.table_layout import ALL_ENDINGS, TableLayout
from ras.errors import InputError
from ras.ingest import meds, persons, time_alignment
from ras.ingest.calendar import Calendar
from ras.ingest.ids import IdColumn, reject_merged_id_cells, require_matching_ids, unify_ids
from ras.ingest.observations import Observations, Selection
from ras.ingest.source_table import SourceTable
from ras.ingest.table_loader import SuppliedSources, load_source_tables, require_files, resolve_table_path
from ras.tables.dates import DAY


class Problem(NamedTuple):
    """A value that was dropped for one patient instead of failing the whole file."""

    patient: int  # index into `JoinedTables.ids`
    time: float
    variable: str
    kind: Literal["unreadable", "unit", "conflict"]
    message: str


class JoinedTables:
    """Reads and joins the tables of `env`.

    Args:
        with_outcome: False for new patients, whose tables need no outcome.
        collects_problems: Append invalid values to `problems` instead of raising InputError.

    Attributes:
        ids: The patients' ids as text, sorted. All per-patient arrays have this order.
        persons: The person of each patient.
        has_start: Whether each patient has a time 0.
        lookup_codes: Per layout with a `lookup`, the codes of each variable.
        units: Each variable's canonical unit; `read_values` adds those of the files.
        invalid_counts: Per variable, the values that `read_values` found outside its `valid` range.

    Raises:
        InputError: A file is absent or malformed, or the tables cannot be joined.
    """

    def __init__(
        self,
        env: RecordedEnv,
        supplied: SuppliedSources,
        with_outcome: bool = True,
        collects_problems: bool = False,
    ) -> None:
        self.env, self.split_column, self._with_outcome = env, env.split, with_outcome
        self.is_legacy = env.legacy_reading and with_outcome
        self.problems: list[Problem] | None = [] if collects_problems else None
        self.variables = [name for name in env.variables if not (env.birth and name == AGE)]
        self.inputs = [*self.variables, *filter(None, (env.start, env.birth))]
        self.parts: list[SourceTable] = []
        self.lookup_codes: dict[int, dict[str, tuple[str, ...]]] = {}
        self.units = dict(env.units)
        self.invalid_counts = Counter[str]()
        self._load_parts(supplied)
        self.ids = self.persons = self._assign_patients()
        links = self._link_persons()
        for part in links.of_row if links else ():
            if links and not part.layout.time:
                persons.assign_static_rows(part, links)

        no_offset = np.full(len(self.ids), np.nan)
        self.calendar = Calendar("numbers", np.zeros(len(self.ids)), env.time_unit, no_offset)
        if env.start:
            self.calendar = time_alignment.build_calendar(
                *self.find_times(env.start, "start"), env, len(self.ids)
            )
        self.has_start: Array = ~np.isnan(self.calendar.origin)
        # Whether times of day matter, so that a date alone stands for any time on that day.
        self._is_timed = self.calendar.kind == "dates" and (
            time_alignment.has_fine_steps(env) or _is_mostly_timed(self.calendar.origin[self.has_start])
        )
        if links and (timed_parts := [part for part in links.of_row if part.layout.time]):
            stay_end = self._read_stay_ends()
            for part in timed_parts:
                persons.assign_timed_rows(
                    part, links, env, self.calendar, stay_end, [*self.inputs, *self._outcome_names]
                )
        for part in filter(lambda part: part.layout.time, self.parts):
            self._set_row_times(part)

    def holds(self, name: str | None) -> bool:
        return name is not None and any(part.holds(name) for part in self.parts)

    def find_values(self, name: str, categories: Collection[str] = ()) -> Selection:
        """Return the cells that hold a value of `name`. A text in `categories` is never missing."""
        return [(part, part.select_values(name, categories)) for part in self.parts if part.holds(name)]

    def require_name(self, name: str, key: str) -> None:
        """Raise InputError, naming the cohort's `key`, unless a table has the column or variable `name`."""
        if not self.holds(name):
            others = [other for part in self.parts for other in part.other_variables]
            hint = f"; did you mean {close[0]}?" if (close := get_close_matches(name, others, 1)) else ""
            labels = ", ".join(layout.label for layout in self.env.records)
            raise InputError(f"{key}: there is no column or variable {name} in {labels}{hint}")

    def require_inputs(self, may_lack_rows: bool) -> None:
        """Require every variable. With `may_lack_rows`, a long table of few patients may lack some."""
        if not (may_lack_rows and any(part.layout.variable for part in self.parts)):
            for name in self.variables:
                self.require_name(name, "free" if name in self.env.free else "tests")

    def find_times(self, name: str, key: str) -> tuple[Selection, bool]:
        """Return the cells that give the time `name`, and whether a patient may have several.

        For a variable of a long table these are its values or, if it is an event, the times of its rows.
        """
        self.require_name(name, key)
        outcome, parts = self.env.outcome, [part for part in self.parts if part.holds(name)]
        # A name may also be the time column of an unrelated table.
        if name == outcome.time:
            parts = [part for part in parts if part.holds(outcome.name)] or parts
        parts = [part for part in parts if part.layout.time != name] or parts
        is_status = name == outcome.name and bool(outcome.equals)
        events = [part for part in parts if name in part.long_rows and part.layout.time]
        if not is_status and any(
            len(part.select_values(name)) for part in events if part.layout.format != "meds"
        ):
            events = []
        if events:
            return [
                (part, time_alignment.select_times(part, part.long_rows[name], self.env)) for part in events
            ], True
        selection = [(part, meds.drop_births(part, part.select_values(name))) for part in parts]
        return selection, any(view.column_name == part.layout.time for part, view in selection)

    def read_endings(self, selection: Selection) -> Observations:
        """Return the times in `selection` since the start, for the patients who have one.

        `time` is the earliest reading and `value` the latest; they differ for a date without a time of day.
        """
        earliest, latest = [], []
        for part, view in selection:
            times = time_alignment.read_times(part, view, self.env)
            earliest.append(
                elapsed := time_alignment.compute_elapsed(self.calendar, self.env, part, view, times)
            )
            if self._is_timed and times.kind == "dates" and self._resolves_midnight(part):
                at_midnight = time_alignment.is_midnight(times.value)
                patient_day = part.patient[view.rows] + 1j * (times.value // DAY)
                is_date_only = time_alignment.find_date_only(times) | at_midnight.all()
                is_date_only |= at_midnight & np.isin(patient_day, patient_day[~at_midnight])
                elapsed = elapsed + is_date_only * time_alignment.get_day_remainder(self.env)
            latest.append(elapsed)
        endings = replace(Observations.from_values(selection, latest), time=np.concatenate([[], *earliest]))
        return endings.take(~np.isnan(endings.value)).mark_consulted()

    def read_ending(self, name: str, key: str, takes_last: bool = False) -> tuple[Array, Array]:
        """Return the earliest and latest reading of each patient's time `name`, or NaN; shape [patient]."""
        selection, allows_several = self.find_times(name, key)
        endings, count = self.read_endings(selection), len(self.ids)
        if not allows_several:
            latest = endings.get_unique(count, f"a patient has one {name}")
        else:
            latest = endings.get_maximum(count) if takes_last else endings.get_minimum(count)
        return endings.take(endings.value == latest[endings.patient]).get_last_time(count), latest

    @property
    def _outcome_names(self) -> list[str]:
        outcome = self.env.outcome
        if not self._with_outcome and not outcome.event:
            return []
        competing = [name for name in outcome.competing or () if name != ALL_ENDINGS]
        split = self.split_column if self._with_outcome else None
        return list(filter(None, (outcome.name, outcome.time, self.env.end_column, split, *competing)))

    def _load_parts(self, supplied: SuppliedSources) -> None:
        env = self.env
        layouts = {
            index: layout
            for index, layout in enumerate(env.records)
            if self._with_outcome or not layout.outcome_only
        }
        require_files(env, list(layouts.values()), supplied)
        if self._with_outcome and not (env.split or env.folds or env.test_site):
            for layout in filter(lambda layout: layout.format == "meds", env.records):
                if splits_layout := meds.find_splits_layout(resolve_table_path(env, layout)):
                    layouts[len(layouts)], self.split_column = splits_layout, meds.SPLIT_COLUMN
        for index, layout in layouts.items():
            names = list(dict.fromkeys([*([] if layout.outcome_only else self.inputs), *self._outcome_names]))
            parts, matcher = load_source_tables(
                env, layout, supplied, names, self._list_person_columns(layout)
            )
            self.parts += parts
            self.lookup_codes[index] = matcher.get_lookup_codes()

    def _list_person_columns(self, layout: TableLayout) -> list[str]:
        if self.env.person:
            return [] if layout.person else [self.env.person]
        return (
            persons.list_candidate_columns(layout.patient)
            if self._with_outcome and not self.is_legacy
            else []
        )

    def _assign_patients(self) -> Array:
        """Give the rows that have an id their patient index, and return the ids."""
        parts = [part for part in self.parts if part.layout.patient or not part.layout.person]
        columns = [IdColumn.read(part, part.layout.patient) for part in parts]
        if not any(len(column.ids.levels) for column in columns):
            labels = ", ".join(dict.fromkeys(part.layout.label for part in self.parts))
            raise InputError(f"{labels} holds no patient's row")
        ids, indices = unify_ids(columns, self.env.ids, self.is_legacy)
        patients_with_file: dict[str, list[Array]] = {}
        for column, column_indices in zip(columns, indices, strict=True):
            reject_merged_id_cells(column)
            column.part.assign_patients(column.rows, column.ids.expand(column_indices.astype(np.int32)))
            if column.column_name is None:
                patients_with_file.setdefault(column.part.layout.label, []).append(column_indices)
        for label, patients in patients_with_file.items():
            if len(absent := np.delete(ids, np.concatenate(patients))):
                raise InputError(f"{label} has no file for patient {absent[0]} ({len(absent)} in all)")
        anchor = self.env.outcome.name if self._with_outcome else str(self.env.start)
        is_anchor = [part.holds(anchor) and not part.layout.where for part in parts]
        if not self.is_legacy:
            require_matching_ids(columns, indices, is_anchor, ids)
        return ids

    def _link_persons(self) -> persons.PersonLinks | None:
        if not self.env.person:
            return None
        if links := persons.link_persons(self.parts, self.env, self.ids):
            self.persons = links.get_persons(self.ids)
        elif self._with_outcome or any(part.layout.person for part in self.parts):
            raise InputError(f"person: no table with `patient` has the column {self.env.person}")
        return links

    def _read_stay_ends(self) -> Array:
        for name, key in ((self.env.end_column, "end"), (self.env.outcome.time, "outcome.time")):
            if name and self.holds(name):
                return self.read_ending(name, key, takes_last=True)[1]
        return np.full(len(self.ids), np.nan)

    def _resolves_midnight(self, part: SourceTable) -> bool:
        return part.layout.midnight == "auto" and not self.is_legacy

    def _set_row_times(self, part: SourceTable) -> None:
        """Set the times of the rows that may hold a variable or the outcome; others need not be readable."""
        env = self.env
        is_selected = part.has_any([*self.variables, *self._outcome_names[:1]]) & (part.patient >= 0)
        rows = part.table.find_rows(is_selected)
        is_parsed = len(rows) == len(part.rows) and part.layout.time == env.start
        view = (
            part.select_values(str(env.start)) if is_parsed else time_alignment.select_times(part, rows, env)
        )
        if part.layout.format == "meds":
            part.time[rows] = 0  # an event without a time is static
        times = time_alignment.read_times(part, view, env)
        elapsed = time_alignment.compute_elapsed(self.calendar, env, part, view, times)
        if times.kind == "dates" and any(map(part.holds, self.variables)):
            has_fine_steps, is_timed = time_alignment.has_fine_steps(env), _is_mostly_timed(times.value)
            if (
                self._with_outcome
                and has_fine_steps
                and not is_timed
                and time_alignment.is_midnight(times.value).all()
            ):
                raise InputError(
                    f"{view.format_cell()} has no time of day, but wait.step is under a day; "
                    "name the column that has it in `clock`, or raise wait.min"
                )
            self._is_timed |= is_timed
            if (has_fine_steps or is_timed) and self._resolves_midnight(part):
                variable = part.name_index[view.indexer] if part.layout.variable else None
                is_date_only = time_alignment.find_date_only(times, variable)
                elapsed[is_date_only] += time_alignment.get_day_remainder(env)  # known at the day's end
                part.date_only_count = int(is_date_only.sum())
        part.time[view.indexer] = elapsed


def _is_mostly_timed(seconds: Array) -> bool:
    return bool(len(seconds) and time_alignment.is_midnight(seconds).mean() < 0.5)
