"""Property-based tests: formatting an id, date or number and reading it back gives the original."""

import csv
import datetime as dt
import io
import tempfile
from decimal import Decimal
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from exports import read_frames
from hypothesis import given, settings
from hypothesis import strategies as st

from ras import InputError
from ras.config.names import normalise_name
from ras.config.table_layout import FileOptions
from ras.data.records import sort_rows
from ras.tables import delimited
from ras.tables.dates import parse_dates
from ras.tables.headers import ColumnSelection
from ras.tables.numbers import Notation, parse_numbers
from ras.tables.reader import read_table

DATE_FORMATS = {
    "%Y-%m-%d %H:%M:%S": None,
    "%Y/%m/%dT%H:%M:%S": None,
    "%d.%m.%Y %H:%M:%S": "day_first",
    "%m/%d/%Y, %I:%M:%S %p": "month_first",
    "%d%b%Y:%H:%M:%S": None,
    "%B %d, %Y %H:%M:%S": None,
}
MOMENTS = st.datetimes(dt.datetime(1901, 1, 1), dt.datetime(2299, 1, 1)).map(
    lambda time: time.replace(microsecond=0)
)
ID_FORMATS = [str, int, float, "{}.0".format, "{}.00".format, lambda number: Decimal(f"{number}.00")]
ONE_TEST = {"tests": {"liver": {"price": 1, "variables": ["bili"]}}, "free": []}


def count_seconds(moments):
    return [(moment - dt.datetime(1970, 1, 1)).total_seconds() for moment in moments]


def join_ids(lab_ids, outcome_ids):
    labs = pd.DataFrame({"id": lab_ids, "day": 0, "bili": np.arange(len(lab_ids))})
    outcomes = pd.DataFrame({"id": outcome_ids, "died": 0})
    layouts = [{"table": labs, "patient": "id", "time": "day"}, {"table": outcomes, "patient": "id"}]
    cohort = read_frames(records=layouts, **ONE_TEST).cohort
    return dict(zip(cohort.ids[cohort.records.patient], cohort.records.value, strict=True))


@given(
    st.lists(st.decimals(-(10**9), 10**9, places=3), min_size=1),
    st.booleans(),
    st.sampled_from(["", " ", "mark"]),
)
def test_numbers_round_trip_in_each_notation(numbers, has_decimal_comma, grouping):
    decimal_mark, thousands_mark = ",." if has_decimal_comma else ".,"
    marks = {ord("."): decimal_mark, ord(","): thousands_mark if grouping == "mark" else grouping}
    texts = pd.Series([f"{number:,f}".translate(marks) for number in numbers], dtype=str)
    parsed = parse_numbers(texts, Notation(not has_decimal_comma, has_decimal_comma))
    assert parsed.value.tolist() == list(map(float, numbers))


@given(st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=1))
def test_floats_round_trip_exactly(numbers):
    assert (
        parse_numbers(pd.Series(map(repr, numbers), dtype=str), Notation(True, False)).value.tolist()
        == numbers
    )


@given(st.lists(st.text("0123456789.,-+eE <>:/T\uff15\u0665²", max_size=12), min_size=1, max_size=5))
def test_arbitrary_text_is_parsed_or_rejected_without_another_exception(texts):
    view = read_table(pd.DataFrame({"cell": texts}), ColumnSelection(["cell"]), FileOptions()).select("cell")
    for convert in (lambda: view.to_numbers(""), lambda: view.to_times("days").value):
        try:
            values = convert()
        except InputError as error:
            message = str(error)
        else:
            message = "column cell" * bool(np.isfinite(values).all())
        assert "column cell" in message


@given(st.lists(MOMENTS, min_size=1, max_size=5), st.sampled_from(list(DATE_FORMATS)))
def test_dates_round_trip_in_each_format(moments, date_format):
    texts = pd.Series([moment.strftime(date_format) for moment in moments], dtype=str)
    assert parse_dates(texts, DATE_FORMATS[date_format], lambda: None).value.tolist() == count_seconds(
        moments
    )


@given(MOMENTS, st.integers(-48, 56))
def test_zoned_time_keeps_its_wall_clock_and_offset(moment, quarter_hours):
    text = moment.replace(tzinfo=dt.timezone(dt.timedelta(minutes=15 * quarter_hours))).isoformat()
    times = parse_dates(pd.Series([text], dtype=str), None, lambda: None)
    assert (times.value.tolist(), times.utc_offset.tolist()) == (
        count_seconds([moment]),
        [900 * quarter_hours],
    )


@given(MOMENTS)
def test_date_without_an_order_is_ambiguous_unless_both_readings_agree(moment):
    times = parse_dates(pd.Series([moment.strftime("%d/%m/%Y")], dtype=str), None, lambda: None)
    assert times.is_ambiguous.item() == (moment.day != moment.month)


@settings(max_examples=15)
@given(
    st.lists(st.integers(1, 10**14), min_size=1, max_size=5, unique=True), *[st.sampled_from(ID_FORMATS)] * 2
)
def test_ids_join_across_types(ids, format_lab_id, format_outcome_id):
    joined = join_ids(list(map(format_lab_id, ids)), list(map(format_outcome_id, ids)))
    assert joined == {str(number): index for index, number in enumerate(ids)}


@settings(max_examples=10)
@given(st.integers(2**53, 2**63 - 2))
def test_long_ids_stay_distinct_as_integers_and_are_rejected_as_floats(number):
    ids = [number, number + 1]
    assert join_ids(ids, list(map(str, ids))) == {str(number): 0, str(number + 1): 1}
    with pytest.raises(InputError, match=r"column id: .* floating-point"):
        join_ids(list(map(float, ids)), ids)


@given(st.text("0123456789", min_size=3, max_size=6), st.data())
def test_codes_with_the_dot_at_different_positions_stay_distinct(digits, data):
    first, second = data.draw(st.lists(st.integers(1, len(digits)), min_size=2, max_size=2, unique=True))
    assert normalise_name(f"{digits[:first]}.{digits[first:]}") != normalise_name(
        f"{digits[:second]}.{digits[second:]}"
    )


@given(st.lists(st.text('ab,"\né', max_size=6).map("x{}x".format), max_size=30), st.integers(40, 90))
def test_csv_cells_and_row_numbers_do_not_depend_on_the_block_size(cells, block_size):
    text = io.StringIO()
    csv.writer(text).writerows([("id", "note"), *enumerate(cells)])
    with tempfile.TemporaryDirectory() as directory, mock.patch.object(delimited, "BLOCK_SIZE", block_size):
        (path := Path(directory, "notes.csv")).write_bytes(text.getvalue().encode())
        table = read_table(path, ColumnSelection(["id", "note"]), FileOptions())
    assert table.select("note").get_texts().tolist() == cells
    assert table.row_number.tolist() == list(range(2, len(cells) + 2))


@given(st.lists(st.tuples(st.integers(0, 3), st.sampled_from([-1e9, 0, 1e-9, 2e-9, 7.5]), st.integers(0, 2))))
def test_sort_rows_equals_lexsort(rows):
    group, time, value = np.array(rows, dtype=float).reshape(-1, 3).T
    assert sort_rows(group.astype(int), time, value).tolist() == np.lexsort((value, time, group)).tolist()
