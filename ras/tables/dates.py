"""Date, time-of-day and duration parsing. The order of day and month is never guessed."""

import re
from collections.abc import Callable, Iterable
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ras.arrays import Array
from ras.errors import InputError
from ras.tables.numbers import convert_full_width

TimeKind = Literal["numbers", "dates"]
DAY = 86_400
UNIT_SECONDS = {"second": 1, "minute": 60, "hour": 3600, "day": DAY, "week": 7 * DAY}
UNIT_SECONDS |= {"month": 2_629_800, "year": 31_557_600}  # a year has 365.25 days
MAX_SECONDS = 3e10  # about the year 2900; later dates, such as 9999-12-31, are placeholders
SPREADSHEET_EPOCH = (-25_569 * DAY, -25_566 * DAY)  # 1899-12-30 to 1900-01-01: the date of a bare time of day
AMBIGUITY_MESSAGE = (
    "may have the day or the month first; say which with `dates: day_first` or `dates: month_first`"
)

_CLOCK = r"(?:,?[ T:]+\d.*)?"
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DAY = r"\d\d?(?:st|nd|rd|th|\.)?"
_DAY_AND_MONTH = rf"(?i:(?:[a-z]+,? )?(?:{_DAY}[- /]?{_MONTH},?[- /]?|{_MONTH}[- /]{_DAY}(?:,|,?[- /])))"
_COMPACT = r"(?:19|20)\d\d(?:0[1-9]|1[0-2])(?:0[1-9]|[12]\d|3[01])"
_YEAR_FIRST = rf"\d{{4}}[-/.]\d\d?[-/.]\d\d?|{_COMPACT}"
# With dashes, 20-03-04 may begin with its year, so it requires a stated format.
_YEAR_LAST = r"\d\d?(?:[/.] ?\d\d?[/.] ?(?:\d\d)?|-\d\d?-\d\d)\d\d"
_MONTH_NAME = rf"{_DAY_AND_MONTH}(?:\d\d)?\d\d|(?i:{_MONTH})[- /]\d{{4}}"
_DATE = f"{_YEAR_FIRST}|{_YEAR_LAST}|{_MONTH_NAME}"
_ZONE = r" ?(?:Z|UTC|GMT|(?:UTC|GMT)?[-+]\d\d(?::?\d\d)?)$"


class Times(NamedTuple):
    """Parsed times. All arrays have one shape.

    Attributes:
        value: A number in the environment's unit, or for dates local wall-clock seconds since 1970.
            NaN where the text is not a time.
        utc_offset: In seconds; NaN without a time zone.
        is_date_only: True for a date that was written without a time of day.
        has_short_year: True where the century was assumed.
        is_ambiguous: True where day and month, or the decimal mark, have two readings.
    """

    kind: TimeKind
    value: Array
    utc_offset: Array
    is_date_only: Array
    has_short_year: Array
    is_ambiguous: Array

    @classmethod
    def create(cls, kind: TimeKind, value: Array, **arrays: Array | float) -> "Times":
        """Return times whose omitted attributes are NaN or False. Scalars are broadcast without a copy."""
        defaults = {"utc_offset": np.nan} | dict.fromkeys(cls._fields[3:], False)
        return cls(
            kind, value, *(np.broadcast_to(array, len(value)) for array in (defaults | arrays).values())
        )

    def take(self, indices: Array) -> "Times":
        arrays = (
            array[indices] if array.strides[0] else np.broadcast_to(array[:1], len(indices))
            for array in self[1:]
        )
        return Times(self.kind, *arrays)


def get_unit_seconds(unit: str) -> int:
    """Return the length of `unit` in seconds. Raises InputError for an unknown unit."""
    if (name := unit.lower().removesuffix("s")) not in UNIT_SECONDS:
        raise InputError(f"time_unit: with dates or clock times, choose from {'s, '.join(UNIT_SECONDS)}s")
    return UNIT_SECONDS[name]


def are_dates(texts: pd.Series, stated_format: str | None) -> bool:
    """Return whether at least half of `texts` are dates, so that an error can name the exception."""
    if not len(texts):
        return False
    sample = convert_full_width(texts.iloc[:: 1 + len(texts) // 1000])
    is_date = sample.str.fullmatch(f"(?:{_DATE}){_CLOCK}").to_numpy()
    if stated_format and "%" in stated_format:
        is_date = is_date | ~np.isnan(_parse_seconds(sample, stated_format))
    return bool(is_date.mean() >= 0.5)


def infer_date_order(columns: Iterable[pd.Series], default: str | None = None) -> str | None:
    """Return day_first or month_first if the dates in `columns` prove it, as 25/03/2020 does.

    Without proof, return `default`; without that, dotted dates such as 03.04.2020 are day_first.
    """
    proves_day = proves_month = has_dots = False
    for texts in columns:
        dates = texts[texts.str.fullmatch(_YEAR_LAST + _CLOCK)]
        proves_day |= bool(dates.str.match(r"1[3-9]|[23]\d").any())
        proves_month |= bool(dates.str.match(r"\d\d?\D+(?:1[3-9]|[23]\d)").any())
        has_dots |= bool(dates.str.match(r"\d\d?\.").any())
    if proves_day != proves_month:
        return "day_first" if proves_day else "month_first"
    return default or ("day_first" if has_dots and not proves_day else None)


def parse_dates(texts: pd.Series, stated_format: str | None, get_order: Callable[[], str | None]) -> Times:
    """Parse dates with an optional time of day and zone.

    Args:
        stated_format: day_first, month_first, a strptime format, or None.
        get_order: Infers the order of day and month. It scans the table, so it is called only if required.
    """
    texts = convert_full_width(texts)
    if stated_format and "%" in stated_format:
        times = _parse_with_format(texts, stated_format)
        is_iso = texts.str.fullmatch(f"(?:{_YEAR_FIRST}){_CLOCK}").all()
        if not (is_iso and np.isnan(times.value).all()):  # another column of the table may have ISO dates
            return times
    # Dates and times of day repeat far more often than their combinations, so each is parsed apart.
    pattern = rf"^(?P<date>{_DATE})(?:,?[ T:]+(?P<clock>\d.*))?$"
    parts = pc.extract_regex(pa.array(texts, pa.large_string()), pattern)
    (date_codes, days), (clock_codes, clocks) = (
        pd.factorize(pd.Series(pc.struct_field(parts, name).fill_null(""), dtype=str))
        for name in ("date", "clock")
    )
    times = _parse_days(pd.Series(days), lambda: stated_format or get_order()).take(date_codes)
    clock_texts = pd.Series(clocks).str.replace(r"^(\d\d?)\.(\d\d)$", r"\1:\2", regex=True)
    clock_texts = clock_texts.str.replace(r"^(\d\d?)( ?[AaPp][Mm])?$", r"\1:00\2", regex=True)
    clock_times = parse_times_of_day(clock_texts).take(clock_codes)
    is_date_only = (clocks == "")[clock_codes]
    value = times.value + np.where(is_date_only, 0, clock_times.value)
    return times._replace(value=value, utc_offset=clock_times.utc_offset, is_date_only=is_date_only)


def convert_dates(values: pa.Array) -> Times:
    """Convert an Arrow date or timestamp array."""
    if pa.types.is_date(values.type):
        return Times.create("dates", count_seconds(values.cast(pa.timestamp("ms"))), is_date_only=True)
    if values.type.tz is None:
        return Times.create("dates", count_seconds(values))
    local_seconds = count_seconds(pc.local_timestamp(values))
    return Times.create("dates", local_seconds, utc_offset=(local_seconds - count_seconds(values)).round())


def count_seconds(values: pa.Array) -> Array:
    """Return an Arrow timestamp or duration array in seconds, with NaN for null."""
    ticks = values.cast(pa.int64()).to_numpy(zero_copy_only=False)
    if values.type.unit == "ns":
        ticks = ticks // 1000  # float64 holds microseconds since 1970 exactly, but not nanoseconds
    seconds: Array = ticks / {"s": 1, "ms": 1e3}.get(values.type.unit, 1e6)
    return seconds


def parse_durations(texts: pd.Series, unit: str) -> Array:
    """Parse hours:minutes or hours:minutes:seconds into `unit`; NaN for other text."""
    parts = texts.str.extract(r"^-?([0-9]+):([0-5][0-9])(?::([0-5][0-9](?:\.[0-9]+)?))?$").astype(float)
    hours: Array = (parts[0] + parts[1] / 60 + parts[2].fillna(0) / 3600).to_numpy()
    if np.isnan(hours).all():
        return hours.copy()
    signed: Array = np.where(texts.str.startswith("-"), -hours, hours) * (3600 / get_unit_seconds(unit))
    return signed


def parse_times_of_day(texts: pd.Series) -> Times:
    """Parse 14:30, 2:30 PM or 14:30:00+02:00 into seconds since midnight; NaN for other text."""
    texts = convert_full_width(texts)
    clocks = texts.str.replace(_ZONE, "", regex=True).str.replace(",", ".")
    clocks = "1970-01-01 " + clocks.where(clocks.str.fullmatch(r"\d\d?:\d\d[\d:.]*(?: ?[AaPp]\.?[Mm]\.?)?"))
    seconds = _parse_seconds(clocks, "ISO8601")
    seconds[np.isnan(seconds)] = _parse_seconds(clocks[np.isnan(seconds)], "mixed")
    return Times.create("numbers", seconds, utc_offset=_parse_utc_offsets(texts))


def localise_times(times: Times, time_zone: str) -> Times:
    """Express all dates in `time_zone`. A repeated or skipped local hour takes its later reading."""
    instants = pd.DatetimeIndex(
        pd.to_datetime((times.value - np.nan_to_num(times.utc_offset)) * 1e6, unit="us")
    )
    is_summer_time = np.zeros(len(instants), dtype=bool)
    assumed = instants.tz_localize(time_zone, ambiguous=is_summer_time, nonexistent="shift_forward")
    zoned = assumed.where(np.isnan(times.utc_offset), instants.tz_localize("UTC").tz_convert(time_zone))
    local_times = convert_dates(pa.array(zoned))
    return times._replace(value=local_times.value, utc_offset=local_times.utc_offset)


def _parse_with_format(texts: pd.Series, date_format: str) -> Times:
    utc_offset = _parse_utc_offsets(texts) if re.search("%[zZ]|Z$", date_format) else np.nan
    return Times.create(
        "dates",
        _parse_seconds(texts, date_format) + np.nan_to_num(utc_offset),
        utc_offset=utc_offset,
        is_date_only=not re.search("%[HIXc]", date_format),
        has_short_year="%y" in date_format,
    )


def _parse_days(texts: pd.Series, get_order: Callable[[], str | None]) -> Times:
    is_ambiguous = np.zeros(len(texts), dtype=bool)
    has_short_year = texts.str.fullmatch(rf"(?:\d\d?[/.] ?\d\d?[/.] ?|{_DAY_AND_MONTH})\d\d").to_numpy()
    if texts.str.fullmatch(_YEAR_LAST).any():
        order = get_order()
        day_first, month_first = (_move_year_first(texts, is_day_first) for is_day_first in (True, False))
        is_ambiguous = (day_first != month_first).to_numpy() & (order is None)
        texts = month_first if order == "month_first" else day_first
    seconds = _parse_seconds(texts.where(texts.str.fullmatch(_YEAR_FIRST)), "ISO8601")
    has_month_name = texts.str.fullmatch(_MONTH_NAME).to_numpy()
    seconds[has_month_name] = _parse_seconds(_add_century(texts[has_month_name], _DAY_AND_MONTH), "mixed")
    return Times.create("dates", seconds, has_short_year=has_short_year, is_ambiguous=is_ambiguous)


def _parse_utc_offsets(texts: pd.Series) -> Array:
    offsets, has_zone = np.full(len(texts), np.nan), texts.str.contains(_ZONE).to_numpy()
    parts = texts[has_zone].str.extract(r"([-+])(\d\d):?(\d\d)?$")
    sign, hours, minutes = (column for _, column in parts.items())
    magnitude = 3600 * hours.astype(float).fillna(0) + 60 * minutes.astype(float).fillna(0)
    offsets[has_zone] = np.where(sign == "-", -magnitude, magnitude)
    return offsets


def _move_year_first(texts: pd.Series, is_day_first: bool) -> pd.Series:
    replacement = r"\3-\2-\1" if is_day_first else r"\3-\1-\2"
    reordered = texts.str.replace(r"^(\d\d?)\D+(\d\d?)\D+(\d+)", replacement, regex=True)
    return _add_century(reordered, "").where(texts.str.fullmatch(_YEAR_LAST), texts)


def _add_century(texts: pd.Series, prefix_pattern: str) -> pd.Series:
    """Expand a two-digit year after `prefix_pattern` to 1969-2068, as POSIX does."""
    for century, years in {"19": r"69|[7-9]\d", "20": r"\d\d"}.items():
        texts = texts.str.replace(rf"^({prefix_pattern})({years})\b", rf"\g<1>{century}\2", regex=True)
    return texts


def _parse_seconds(texts: pd.Series, date_format: str) -> Array:
    try:
        instants = pd.to_datetime(texts, format=date_format, errors="coerce", utc=True, cache=False)
    except ValueError as error:
        raise InputError(f"dates: {error}") from None
    return np.array((instants.dt.as_unit("us") - pd.Timestamp(0, unit="s", tz="UTC")).dt.total_seconds())
