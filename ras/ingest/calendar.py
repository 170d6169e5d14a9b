"""Conversion between time since each patient's start and the times in the records."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from ras.arrays import Array
from ras.config.table_layout import FileOptions
from ras.errors import InputError
from ras.tables.dates import DAY, TimeKind, Times, get_unit_seconds
from ras.tables.headers import ColumnSelection
from ras.tables.reader import read_table

MAX_NUMERIC_TIME = 1e15
MIN_DATE_SECONDS, MAX_DATE_SECONDS = -30_610_224_000, 253_402_300_799  # the years 1000 to 9999


@dataclass(frozen=True)
class Calendar:
    """Each patient's time 0.

    Attributes:
        origin: A number, or for dates local wall-clock seconds since 1970; NaN if unknown. Shape [patient].
        unit: The environment's time unit.
        utc_offset: Of `origin`, in seconds; NaN without a time zone. Shape [patient].
    """

    kind: TimeKind
    origin: Array
    unit: str
    utc_offset: Array

    def compute_elapsed(self, times: Times, patient: Array) -> Array:
        """Return `times` since the start of `patient`, in `unit`. A date without a zone is local."""
        elapsed: Array = times.value - self.origin[patient]
        if self.kind == "numbers":
            return elapsed
        if not np.isnan(self.utc_offset).all():
            elapsed -= np.nan_to_num(times.utc_offset - self.utc_offset[patient])
        return elapsed / get_unit_seconds(self.unit)

    def parse_moment(self, text: str, options: FileOptions) -> tuple[Array, Array]:
        """Return when the moment `text` begins and ends, each of shape [patient]. A date lasts all day.

        Raises:
            InputError: `text` is not a time, or is a date although the records have none.
        """
        stored_order = next(
            (order for order in ("day_first", "month_first") if order in options.habits), None
        )
        date_options = FileOptions(dates=options.dates or stored_order)
        table = read_table(pd.DataFrame({"now": [text]}), ColumnSelection(["now"]), date_options)
        try:
            times = table.select("now").to_times(self.unit)
        except InputError:
            raise InputError(f"now={text}: write a date as 2027-03-01, or a number of {self.unit}") from None
        if times.kind == "numbers":
            if not np.abs(times.value) <= MAX_NUMERIC_TIME:
                raise InputError(f"now={text} is out of range: write a date, or a number of {self.unit}")
            elapsed = times.value - self.origin * (self.kind == "numbers")
            return elapsed, elapsed
        if self.kind == "numbers":
            raise InputError(f"now={text}: these records have no dates, so give a number of {self.unit}")
        begin = self.compute_elapsed(times, np.arange(len(self.origin)))
        return begin, begin + times.is_date_only * (DAY - 1) / get_unit_seconds(self.unit)

    def format_times(self, elapsed: Array, by_day: bool) -> pd.Series:
        """Return `elapsed` [patient] as numbers, local dates or local times; NaN if it has no date."""
        if self.kind == "numbers":
            return pd.Series(elapsed + self.origin).round(6)
        seconds = (self.origin + elapsed * get_unit_seconds(self.unit)).round()
        if by_day:  # rounding up to a whole day preserves every minimum gap
            seconds = np.where(self.origin % DAY == 0, np.ceil(seconds / DAY) * DAY, seconds)
        seconds = np.where((seconds >= MIN_DATE_SECONDS) & (seconds <= MAX_DATE_SECONDS), seconds, np.nan)
        moments = pd.Series(pd.to_datetime(seconds, unit="s"))
        if by_day:
            return moments.dt.strftime("%Y-%m-%d")
        return moments.dt.strftime("%Y-%m-%d %H:%M:%S") + pd.Series(map(_format_offset, self.utc_offset))


def _format_offset(seconds: float) -> str:
    if np.isnan(seconds):
        return ""
    hours, minutes = divmod(round(abs(seconds) / 60), 60)
    return f"{'-' if seconds < 0 else '+'}{hours:02}:{minutes:02}" if seconds else "Z"
