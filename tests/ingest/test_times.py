"""Dates without a time of day, time zones, dummy dates and birth dates. All times are in hours."""

import pandas as pd
import pytest
from exports import WIDE, get_rows, read_export, read_frames

from ras import InputError

HOURLY = {
    "tests": {"liver": {"price": 1, "variables": ["bili"]}},
    "free": [],
    "time_unit": "hours",
    "start": "in",
}
LAST_SECOND = pytest.approx(40 - 1 / 3600)  # of 2 March, after a start on 1 March at 08:00
DEATH = {"event": "death", "time": "death", "within": 24, "competing": []}


def read_hours(directory, times, start="2020-03-01 08:00", **keys):
    text = "id,in,day,bili,died\n" + "".join(
        f"1,{start},{time},{index},0\n" for index, time in enumerate(times)
    )
    return [time for _, time, _ in get_rows(read_export(directory, text, **HOURLY | keys), "bili")]


def read_age(directory, birth, start="2026-06-25", **keys):
    text = f"id,in,born,day,bili,died\n1,{start},{birth},0,1,0"
    keys = HOURLY | {"free": ["age"], "birth": "born"} | keys
    return get_rows(read_export(directory, text, **keys), "age")[0][2]


def test_date_among_timed_rows_is_known_at_the_end_of_its_day(tmp_path):
    assert read_hours(tmp_path, ["2020-03-01 10:00", "2020-03-02", "2020-03-03 00:00"]) == [
        2,
        LAST_SECOND,
        40,
    ]


@pytest.mark.parametrize(("midnight", "expected"), [("auto", LAST_SECOND), ("exact", 16)])
def test_excess_of_midnights_in_a_typed_column_means_dates(midnight, expected):
    start = pd.Series(pd.date_range("2020-03-01 08:00", periods=20))
    hours = [*range(1, 11), *[16] * 10]
    table = pd.DataFrame(
        {"id": range(20), "in": start, "day": start + pd.to_timedelta(hours, "h"), "bili": 1, "died": 0}
    )
    ingested = read_frames(
        records={"table": table, "patient": "id", "time": "day", "midnight": midnight}, **HOURLY
    )
    assert [time for _, time, _ in get_rows(ingested, "bili")] == [*hours[:10], *[expected] * 10]


@pytest.mark.parametrize("death", ["2020-03-02", "2020-03-02 00:00:00"])
@pytest.mark.parametrize(
    ("discharge", "expected"), [("2020-03-09 10:00", LAST_SECOND), ("2020-03-02 20:00", 36)]
)
def test_date_only_death_keeps_the_results_of_that_day(tmp_path, death, discharge, expected):
    text = f"id,in,out,death,day,bili\n1,2020-03-01 08:00,{discharge},{death},2020-03-02 14:00,1"
    cohort = read_export(tmp_path, text, outcome=DEATH, end="out", **HOURLY).cohort
    assert (cohort.records.time.tolist(), cohort.ending_time.tolist()) == ([30], [expected])
    assert not cohort.censoring.censored.any()


def test_plain_date_beside_zoned_times_is_local(tmp_path):
    assert read_hours(tmp_path, ["2020-03-01T09:00+10:00"], start="2020-03-01") == [9]
    assert read_hours(tmp_path, ["2020-03-01T09:00+10:00", "2020-03-02"], "2020-03-01T08:00+10:00") == [
        1,
        LAST_SECOND,
    ]


def test_time_zone_key_localises_plain_times_across_a_clock_change(tmp_path):
    times = ["2020-03-29 08:00", "2020-03-29T12:00Z"]
    assert read_hours(tmp_path, times, "2020-03-28 08:00", time_zone="Europe/Berlin") == [23, 29]


@pytest.mark.parametrize("dummy_date", ["1899-12-30", "1900-01-01", "1970-01-01"])
def test_dummy_date_is_ignored_in_a_clock_and_rejected_in_a_time(tmp_path, dummy_date):
    text = f"id,in,day,at,bili,died\n1,2020-03-01 08:00,2020-03-02,{dummy_date} 14:30:00,1,0"
    assert get_rows(read_export(tmp_path, text, records=WIDE | {"clock": "at"}, **HOURLY), "bili") == [
        ("1", 30.5, 1)
    ]
    with pytest.raises(InputError, match=r"column at: .*`clock`"):
        read_export(tmp_path, records=WIDE | {"time": "at"}, **HOURLY)


@pytest.mark.parametrize(("birth", "age"), [("25/06/50", 76), ("25/06/86", 40), ("25/06/06", 20)])
def test_two_digit_birth_year_precedes_the_start(tmp_path, birth, age):
    assert read_age(tmp_path, birth) == pytest.approx(age, abs=0.01)


def test_ambiguous_or_masked_birth_dates_are_rejected(tmp_path):
    with pytest.raises(
        InputError, match=r"column born: '25/06/24' may be the birth of a child or of a centenarian"
    ):
        read_age(tmp_path, "25/06/24")
    with pytest.raises(InputError, match="add `max_years_of_age: 90`"):
        read_age(tmp_path, "1726-06-25")
    assert read_age(tmp_path, "1726-06-25", max_years_of_age=90) == 90
    assert read_age(tmp_path, "1986-06-25", start="2026-06-25T08:00+10:00") == pytest.approx(40, abs=0.01)
