"""Proposes a cohort definition for one table or a relational export: its tables, keys and variables."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

from ras.config.names import normalise_name
from ras.errors import InputError
from ras.ingest.table_profile import (
    PERSON_PATTERN,
    STAY_PATTERN,
    TableProfile,
    VisitTiming,
    find_column,
    holds_numbers,
)
from ras.tables.table import Table

# Patterns for normalised column names.
START_PATTERN, BIRTH_PATTERN = r"admi|^intime|start|enrol|baseline|index|entry", r"birth|^dob$"
LABEL_PATTERN, DEMOGRAPHIC_PATTERN = r"label|name|title|descr|display", r"^(age|sex|gender)$"
OUTCOME_PATTERN = (
    r"outcome|event|status|died|death|dead|expire|label|diagnos|surviv|follow|futime|disch|censor"
)


class InferredSchema:
    """A proposal for the tables in `tables`, which maps each path to a sample of its rows.

    Attributes:
        layouts: The proposed entries of `records`.
        unused_tables: Per path that is not proposed, the reason.
        tests: The numeric variables that change over time.
        outcome_candidates: The columns whose names suggest an outcome, which are never proposed as inputs.

    Raises:
        InputError: No table has a column of ids.
    """

    def __init__(self, tables: Mapping[str, Table]) -> None:
        self.layouts: list[dict[str, Any]] = []
        self.unused_tables: dict[str, str] = {}
        self.tests: list[str] = []
        self.free: list[str] = []
        self.unused_columns: list[str] = []
        self.outcome_candidates: list[str] = []
        self.person: str | None = None
        self.start: str | None = None
        self.birth: str | None = None
        self.timing, self.patient_count, self._tables = VisitTiming(), 0, tables
        self._patient_key, self._person_key = _choose_id_columns(tables)
        for path, table in tables.items():
            self._add_table(path, table)
        if not self.layouts:
            raise InputError(f"no table has a column of ids: {', '.join(tables)}")
        for layout in self.layouts:
            self.unused_tables.pop(layout.get("lookup", {}).get("path"), None)
        self.layouts.sort(key=lambda layout: "time" not in layout)
        if self.timing.has_dates and not self.start:
            self.start = self.layouts[0]["time"]
        if self.birth and self.start and not find_column(self.free, "^age$"):
            self.free.insert(0, "age")
        else:
            self.birth = None

    def _add_table(self, path: str, table: Table) -> None:
        patient, person = (_get_column(table, key) for key in (self._patient_key, self._person_key))
        id_column = patient if patient and not table.is_blank(patient).all() else person
        if not id_column or not len(table):
            self.unused_tables[path] = "no column of ids" if len(table) else "no rows"
            return
        profile = TableProfile(table, id_column)
        is_series = "variable" in profile.keys or (
            "time" in profile.keys and not find_column(profile.views, STAY_PATTERN)
        )
        if len(self._tables) > 1 and not profile.has_unique_ids and not is_series:
            self.unused_tables[path] = f"several rows per {id_column}, but no series of measurements"
            return
        layout: dict[str, Any] = {"path": path} | ({"patient": patient} if patient else {})
        if person and (not patient or (table.is_blank(patient).any() and len(self._tables) > 1)):
            layout["person"] = person
        if len(self._tables) == 1:
            layout["time"] = None  # the user must fill it in, unless it is inferred
        layout |= profile.keys
        self.layouts.append(layout)
        self.person = person if patient and person else self.person
        self.patient_count = max(self.patient_count, profile.id_count)
        if "time" not in profile.keys:
            self.start = self.start or find_column(profile.date_columns, START_PATTERN)
            self.birth = self.birth or find_column(profile.date_columns, BIRTH_PATTERN)
        elif self.timing.horizon is None:
            self.timing = profile.infer_timing()
        self._add_variables(profile, layout, person)

    def _add_variables(self, profile: TableProfile, layout: dict[str, Any], person: str | None) -> None:
        variables = profile.get_long_variables()
        if "variable" in layout and (dictionary := self._find_dictionary(layout["variable"])):
            layout["lookup"], labels = dictionary
            label_counts = Counter(map(normalise_name, labels.values()))
            # A code whose label is shared by other codes keeps its number.
            variables = {
                labels[code]
                if label_counts[normalise_name(labels.get(code, ""))] == 1 and labels.get(code)
                else code: view
                for code, view in variables.items()
            }
        key_columns = (*profile.keys.values(), person, self.start, self.birth)
        columns = {name: view for name, view in profile.views.items() if name not in key_columns}
        for name, view in (variables | columns).items():
            is_id = name in columns and find_column([name], "(row|event|order|specimen|provider)id$|^id$")
            is_metadata = name in columns and "variable" in layout and profile.is_varying(view)
            if name in (*self.free, *self.tests):
                continue
            if not is_id and find_column([name], OUTCOME_PATTERN):
                self.outcome_candidates.append(name)
            elif find_column([name], DEMOGRAPHIC_PATTERN):
                self.free.append(name)
            elif (
                not (is_id or is_metadata or name in profile.date_columns)
                and holds_numbers(view)
                and profile.is_varying(view)
            ):
                self.tests.append(name)
            elif name not in self.unused_columns:
                self.unused_columns.append(name)

    def _find_dictionary(self, code_column: str) -> tuple[dict[str, str], dict[str, str]] | None:
        """Return the `lookup` of a table without patients that names the codes, and each code's label."""
        for path, table in self._tables.items():
            code = _get_column(table, normalise_name(code_column))
            label = find_column((name for name in table.columns if name != code), LABEL_PATTERN)
            if (
                code
                and label
                and not any(_get_column(table, key) for key in (self._patient_key, self._person_key))
            ):
                labels = dict(
                    zip(table.select(code).get_texts(), table.select(label).get_texts(), strict=True)
                )
                return {"path": path, "code": code, "name": label}, labels
        return None


def _get_column(table: Table, key: str | None) -> str | None:
    return next((name for name in table.columns if normalise_name(name) == key), None)


def _choose_id_columns(tables: Mapping[str, Table]) -> tuple[str, str | None]:
    """Return the normalised names of the patient's id and, if that identifies a stay, of the person's id."""
    counts = Counter(normalise_name(name) for table in tables.values() for name in table.columns)
    keys = [key for key, _ in counts.most_common()]  # those that most tables share come first
    person, stay = find_column(keys, PERSON_PATTERN), find_column(keys, STAY_PATTERN)
    if stay and (not person or counts[stay] >= min(len(tables), 2)):
        return stay, person
    fallback_keys = [key for key in keys if key != "rowid"]
    return person or find_column(keys, r"^(id|record|case|stay)(id|no|nr|number)?$") or find_column(
        fallback_keys, "id$"
    ) or keys[0], None
