"""Each patient's time 0, and the tables' times measured from it."""

import numpy as np
import pandas as pd

from ras.arrays import Array
from ras.config.environments import RecordedEnv
from ras.errors import InputError
from ras.ingest.calendar import Calendar
from ras.ingest.observations import Observations, Selection
from ras.ingest.source_table import SourceTable
from ras.tables.dates import DAY, SPREADSHEET_EPOCH, Times, get_unit_seconds, localise_times
from ras.tables.table import ColumnView

SERIAL_DAY_RANGE = (29_000, 55_000)  # a spreadsheet's serial numbers for 1979 to 2050
SERIAL_MESSAGE = "looks like a spreadsheet's number for a date; format the column as dates"
CLOCK_MESSAGE = "is a time of day; name it in `clock`, and the column of dates in `time`"
# 00:00 stands for an unknown time of day if it occurs more than FACTOR * n + MARGIN times, where n is the
# count of the most frequent other minute. Hourly and twice-daily charting stay well below that.
MIDNIGHT_FACTOR, MIDNIGHT_MARGIN = 3, 4


def select_times(part: SourceTable, rows: Array, env: RecordedEnv) -> ColumnView:
    """Return the cells of the table's time column in those `rows` that have a time."""
    column_name = str(part.layout.time)
    return part.table.select(column_name, rows).drop_missing(env.get_missing_codes(column_name))


def read_times(part: SourceTable, view: ColumnView, env: RecordedEnv) -> Times:
    """Parse `view`, adding the table's `clock` and the cohort's `time_zone`. Shape [row]."""
    times = view.to_times(env.time_unit)
    if part.layout.clock and view.column_name == part.layout.time and len(view):
        if times.kind == "numbers":
            raise InputError(f"{view.format_cell()} is no date, which `clock` needs")
        clock_view = part.table.select(part.layout.clock, view.rows)
        has_clock = ~clock_view.is_in(["", "na", "null", *env.get_missing_codes(part.layout.clock)])
        clocks = clock_view.filter(has_clock).to_times_of_day()
        value, utc_offset = times.value // DAY * DAY, times.utc_offset.copy()
        value[has_clock] += clocks.value
        utc_offset[has_clock] = np.where(
            np.isnan(clocks.utc_offset), utc_offset[has_clock], clocks.utc_offset
        )
        times = times._replace(value=value, utc_offset=utc_offset, is_date_only=~has_clock)
    return localise_times(times, env.time_zone) if env.time_zone and times.kind == "dates" else times


def build_calendar(selection: Selection, takes_first: bool, env: RecordedEnv, patient_count: int) -> Calendar:
    """Return the calendar that the cells of `start` define.

    Args:
        takes_first: Whether a patient may have several such cells, of which the earliest counts.
    """
    selection = [(part, view) for part, view in selection if len(view)]
    all_times = [read_times(part, view, env) for part, view in selection]
    if len(kinds := {times.kind for times in all_times}) != 1:
        raise InputError(f"start: {env.start} holds {' and '.join(sorted(kinds)) or 'no time'}")
    instants = []
    for (_, view), times in zip(selection, all_times, strict=True):
        if (
            times.kind == "numbers"
            and _are_serial_days(times.value)
            and not env.time_unit.lower().startswith("day")
        ):
            raise InputError(f"{view.format_cell()} {SERIAL_MESSAGE}, or write `time_unit: days`")
        _reject_placeholder_dates(view, times)
        instants.append(times.value - np.nan_to_num(times.utc_offset) if _has_zone(times) else times.value)
    starts = Observations.from_values(selection, instants).mark_consulted()
    if takes_first:
        first_instant = starts.get_minimum(patient_count)
    else:
        remedy = "a patient has one start; `start: TIME_COLUMN` takes the first"
        first_instant = starts.get_unique(patient_count, remedy)
    utc_offset = np.full(patient_count, np.nan)
    if any(map(_has_zone, all_times)):
        is_first = starts.value == first_instant[starts.patient]
        utc_offset[starts.patient[is_first]] = np.concatenate([times.utc_offset for times in all_times])[
            is_first
        ]
    return Calendar(kinds.pop(), first_instant + np.nan_to_num(utc_offset), env.time_unit, utc_offset)


def compute_elapsed(
    calendar: Calendar, env: RecordedEnv, part: SourceTable, view: ColumnView, times: Times
) -> Array:
    """Return `times`, parsed from `view`, since each row's start; NaN for a patient without a start.

    Raises:
        InputError: The times and the start are of kinds that cannot be compared.
    """
    patient = part.patient[view.indexer]
    if not len(view):
        return np.zeros(0)
    if times.kind == "numbers" and calendar.kind == "dates":
        if _are_serial_days(times.value) and times.value.min() > env.horizon:
            raise InputError(f"{view.format_cell()} {SERIAL_MESSAGE}")
        if not view.data.is_numeric and view.data.texts.str.fullmatch(r"([01]?\d|2[0-3]):.*").all():
            raise InputError(f"{view.format_cell()} {CLOCK_MESSAGE}")
        return np.where(np.isnan(calendar.origin[patient]), np.nan, times.value)
    if times.kind != calendar.kind:
        remedy = f"so name a column of start dates in `start`, or {view.column_name} for each first record"
        reason = f"but `start: {env.start}` holds {calendar.kind}" if env.start else remedy
        raise InputError(f"{view.format_cell()}: these are {times.kind}, {reason}")
    if times.kind == "dates" and view.column_name != env.birth:
        _reject_placeholder_dates(view, times)
        if times.value.max() < DAY <= np.nanmin(calendar.origin) - 365 * DAY and times.value.min() >= 0:
            raise InputError(f"{view.format_cell()} {CLOCK_MESSAGE}")
        _require_comparable_zones(calendar, env, view, times, patient)
    return calendar.compute_elapsed(times, patient)


def has_fine_steps(env: RecordedEnv) -> bool:
    """Return whether a step of the clock is shorter than a day."""
    return env.wait.step * get_unit_seconds(env.time_unit) < DAY


def is_midnight(seconds: Array) -> Array:
    """Return whether each of `seconds` is a whole number of days."""
    # Several times faster than `%`; the blocks keep the temporary arrays in the cache.
    blocks = np.array_split(seconds, 1 + len(seconds) // 50_000)
    return np.concatenate([np.floor(block / DAY) * DAY == block for block in blocks])


def find_date_only(times: Times, variable: Array | None = None) -> Array:
    """Return whether each time is a date without a time of day, shape [row].

    Typed formats and many databases store such a date as 00:00, which shows in an excess of midnights.

    Args:
        variable: Each row's variable index, from -1; every variable is also checked separately.
    """
    is_date_only, at_midnight = times.is_date_only.copy(), is_midnight(times.value)

    def may_have_excess(midnight_count: Array | np.intp, row_count: Array | int) -> Array:
        mean_count_per_minute = (row_count - midnight_count) / (24 * 60)  # a lower bound of the maximum
        return np.asarray(midnight_count > MIDNIGHT_FACTOR * mean_count_per_minute + MIDNIGHT_MARGIN)

    if may_have_excess(np.count_nonzero(at_midnight), len(at_midnight)) and _has_midnight_excess(times.value):
        return is_date_only | at_midnight
    if variable is not None and at_midnight.any():
        row_counts = np.bincount(variable + 1)
        midnight_counts = np.bincount(variable[at_midnight] + 1, minlength=len(row_counts))
        for index in np.flatnonzero(may_have_excess(midnight_counts, row_counts)) - 1:
            if _has_midnight_excess(times.value[is_selected := variable == index]):
                is_date_only |= at_midnight & is_selected
    return is_date_only


def get_day_remainder(env: RecordedEnv) -> float:
    """Return the time from 00:00 to the day's last second, in the environment's unit."""
    return (DAY - 1) / get_unit_seconds(env.time_unit)


def _has_midnight_excess(seconds: Array) -> bool:
    def is_excessive(values: Array) -> bool:
        counts = np.bincount(np.ceil((values - np.floor(values / DAY) * DAY) / 60).astype(np.int32))
        return bool(counts[0] > MIDNIGHT_FACTOR * counts[1:].max(initial=0) + MIDNIGHT_MARGIN)

    return is_excessive(seconds) and is_excessive(pd.unique(seconds))  # many rows may share one true midnight


def _has_zone(times: Times) -> bool:
    offsets = times.utc_offset if times.utc_offset.strides[0] else times.utc_offset[:1]
    return not np.isnan(offsets).all()


def _require_comparable_zones(
    calendar: Calendar, env: RecordedEnv, view: ColumnView, times: Times, patient: Array
) -> None:
    """A plain date is a local date, but a plain time of day beside a zoned one has no known instant."""
    if not _has_zone(times) and np.isnan(calendar.utc_offset).all():
        return
    origin, has_zone = calendar.origin[patient], ~np.isnan(times.utc_offset)
    is_plain_timed = np.where(has_zone, origin, times.value) % DAY > 0
    if (
        is_invalid := (has_zone == np.isnan(calendar.utc_offset[patient]))
        & is_plain_timed
        & ~np.isnan(origin)
    ).any():
        index = int(is_invalid.argmax())
        states = ("has a time zone", "has none") if has_zone[index] else ("has no time zone", "has one")
        raise InputError(
            f"{view.format_cell(index)} {states[0]}, but `start: {env.start}` {states[1]}; "
            "name the zone of the plain times, as in `time_zone: Europe/Berlin`"
        )


def _reject_placeholder_dates(view: ColumnView, times: Times) -> None:
    if times.kind == "dates" and times.value.min() < SPREADSHEET_EPOCH[1]:
        is_placeholder = (times.value >= SPREADSHEET_EPOCH[0]) & (times.value < SPREADSHEET_EPOCH[1])
        if is_placeholder.any():
            raise InputError(
                f"{view.format_cell(int(is_placeholder.argmax()))} has a placeholder date; if it is a "
                "time of day, name the column in `clock`, and otherwise list it under `missing`"
            )


def _are_serial_days(values: Array) -> bool:
    return bool(SERIAL_DAY_RANGE[0] < values.min() < values.max() < SERIAL_DAY_RANGE[1])
