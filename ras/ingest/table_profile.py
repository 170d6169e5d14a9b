"""Infers the role of each column from a sample of one table, for a starter file that the user checks."""

import re
from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pandas as pd

from ras.config.names import normalise_name
from ras.errors import InputError
from ras.ingest.persons import CANDIDATE_PERSON_COLUMNS
from ras.tables.dates import DAY
from ras.tables.table import ColumnView, Table

# Patterns for normalised column names.
PERSON_PATTERN = rf"^(pat|{'|'.join(map(normalise_name, CANDIDATE_PERSON_COLUMNS))})(id|no|nr|number)?$"
STAY_PATTERN = (
    r"^(csn|encounter|(hadm|admission|(icu|patientunit)?stay|enc(ounter)?|visitoccurrence|episode|case)"
    r"(id|no|nr|num|number))$"
)
TIME_PATTERN = r"time|date|day|hour|week|month|year|visit|when|taken|drawn|collected|offset"
MEASUREMENT_TIME_PATTERN = r"chart|collect|drawn|taken|sampl|specimen|observ|effective|measure"
OTHER_TIME_PATTERN = r"store|enter|update|creat|modif|verif|revis|birth|dob|death|dod|admi|disch|end|stop"
VARIABLE_PATTERN = r"variable|parameter|analyte|test|item|component|concept|code|lab|name|measure"
VALUE_PATTERN, UNIT_PATTERN = r"value|result", r"uom|^(result|value|lab)?units?(sourcevalue|name)?$"
TIME_UNITS = ("minutes", "hours", "days", "weeks", "months", "years")
MAX_VARIABLE_COUNT = 40


class VisitTiming(NamedTuple):
    """Settings that match the recorded visits; None where the table does not determine one."""

    has_dates: bool = False
    unit: str | None = None
    horizon: float | None = None
    wait: float | None = None
    max_age: float | None = None


def find_column(names: Iterable[str], pattern: str) -> str | None:
    """Return the first of `names` whose normalised form contains `pattern`."""
    return next((name for name in names if re.search(pattern, normalise_name(name))), None)


def holds_numbers(view: ColumnView) -> bool:
    return bool(len(view) and np.isfinite(view.data.expand(view.parsed_numbers.value)).mean() > 0.5)


class TableProfile:
    """The columns of `table`, seen per value of `id_column`.

    Attributes:
        views: The filled cells of each other column.
        keys: The proposed layout keys among time, clock, variable, value and unit.
    """

    def __init__(self, table: Table, id_column: str) -> None:
        self.table, self._owner = table, table.columns[id_column].codes
        rows = table.select(id_column).drop_missing().rows
        self.id_count = len(np.unique(self._owner[rows]))
        if not self.id_count:
            raise InputError(f"{table.files[0]} holds no patient's row")
        self.has_unique_ids = self.id_count == len(rows)
        self.views = {
            name: _drop_missing(table.select(name, rows)) for name in table.columns if name != id_column
        }
        self.date_columns = [name for name, view in self.views.items() if view.holds_dates()]
        self.keys = self._infer_keys()

    def is_varying(self, view: ColumnView) -> bool:
        """Return whether some id has several values in `view`."""
        return bool((pd.Series(view.data.codes).groupby(self._owner[view.rows]).nunique() > 1).any())

    def get_long_variables(self) -> dict[str, ColumnView]:
        """Return the values of a long table's most frequent codes."""
        if "variable" not in self.keys:
            return {}
        codes = self.views[self.keys["variable"]]
        keys = codes.data.expand(codes.data.texts.map(normalise_name))
        groups = sorted(pd.Series(keys).groupby(keys).indices.values(), key=len, reverse=True)
        return {
            codes.data.texts[codes.data.codes[indices[0]]]: self.table.select(
                self.keys["value"], codes.rows[indices]
            ).drop_missing()
            for indices in groups[:MAX_VARIABLE_COUNT]
        }

    def infer_timing(self) -> VisitTiming:
        """Return a horizon that covers 90% of the records, and waits near the median gap between visits."""
        with suppress(InputError, KeyError):
            view = self.views[self.keys["time"]]
            times = view.to_times("hours")
            has_dates, value = times.kind == "dates", times.value
            if "clock" in self.keys:
                value = (
                    value // DAY * DAY
                    + self.table.select(self.keys["clock"], view.rows).to_times_of_day().value
                )
            visits = pd.DataFrame({"patient": self._owner[view.rows], "time": value}).drop_duplicates()
            by_patient = visits.sort_values("time").groupby("patient")["time"]
            horizon = float((by_patient.max() - by_patient.min() * has_dates).quantile(0.9))
            gap = float(by_patient.diff().median())
            unit = next((unit for unit in TIME_UNITS if unit[:-1] in normalise_name(view.column_name)), None)
            if has_dates:
                unit, seconds = ("days", DAY) if gap >= DAY else ("hours", 3600)
                horizon, gap = horizon / seconds, gap / seconds
            wait = float(f"{max(gap / 2, horizon / 100, has_dates):.1g}")
            return VisitTiming(
                has_dates, unit, float(f"{horizon:.2g}"), wait, float(f"{max(1.2 * gap, wait):.2g}")
            )
        return VisitTiming(has_dates=self.keys.get("time") in self.date_columns)

    def _infer_keys(self) -> dict[str, str]:
        varying = {name: view for name, view in self.views.items() if self.is_varying(view)}
        dates = [name for name in varying if name in self.date_columns]

        def rank_time_column(name: str) -> tuple[bool, ...]:
            is_sparse = len(varying[name]) < max(len(varying[other]) for other in dates) / 2
            is_other, is_preferred = (
                find_column([name], pattern) for pattern in (OTHER_TIME_PATTERN, MEASUREMENT_TIME_PATTERN)
            )
            return is_sparse, bool(is_other), not is_preferred, not _has_clock_times(varying[name])

        time = min(dates, key=rank_time_column) if dates else find_column(varying, TIME_PATTERN)
        keys = {"time": time} if time else {}
        if time in dates and not _has_clock_times(varying[time]):
            clock_pattern = r"(?:(?:1899|1900|1970)\S+ )?\d\d?:"
            clocks = [
                name for name, view in varying.items() if view.data.texts.str.match(clock_pattern).all()
            ]
            keys |= {"clock": clocks[0]} if clocks else {}
        others = [name for name in varying if name not in (*keys.values(), *dates)]
        unit = find_column(others, UNIT_PATTERN)
        value_columns = [name for name in others if name != unit and find_column([name], VALUE_PATTERN)]
        value_columns.sort(
            key=lambda name: (not holds_numbers(varying[name]), not find_column([name], "num"))
        )
        code_columns = [
            name for name in others if name not in (unit, *value_columns[:1]) and _holds_codes(varying[name])
        ]
        variable = next(
            filter(None, (find_column(code_columns, word) for word in VARIABLE_PATTERN.split("|"))), None
        )
        if variable and value_columns:
            keys |= {"variable": variable, "value": value_columns[0]} | ({"unit": unit} if unit else {})
        return keys


def _has_clock_times(view: ColumnView) -> bool:
    return bool(view.data.texts.str.contains("[1-9]0?:").any())


def _holds_codes(view: ColumnView) -> bool:
    if not holds_numbers(view):
        return True
    return bool(find_column([view.column_name], "(id|code)$")) and len(view.data.levels) <= len(view) / 2


def _drop_missing(view: ColumnView) -> ColumnView:
    """Among the names of variables, NA is sodium."""
    holds_names = find_column([view.column_name], VARIABLE_PATTERN) and not holds_numbers(view.drop_missing())
    return view.drop_missing(categories=["Na"] if holds_names else [])
