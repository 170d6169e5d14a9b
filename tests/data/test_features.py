import math

import numpy as np
import pytest
from builders import build_records
from hypothesis import given
from hypothesis import strategies as st

from ras.data.features import SUMMARY_NAMES, compute_summaries

ROWS = st.lists(st.tuples(st.integers(0, 2), st.integers(0, 1), st.integers(0, 8), st.integers(-5, 5)))


def summarise_rows(rows, patient, time):
    return compute_summaries(build_records(rows), np.array([patient]), np.array([float(time)]), 2, horizon=8)[
        0
    ]


def test_summaries_match_closed_form_values():
    summaries = summarise_rows([(0, 0, 1, 4), (0, 0, 2, 1), (0, 0, 5, 99)], patient=0, time=3)
    recent = (4 / math.e + 1) / (1 / math.e + 1)  # the decay time is horizon / 8 = 1
    expected = {"last": 1, "mean": 2.5, "min": 1, "max": 4, "recent": recent}
    expected |= {"count": math.log(3) / 2, "freshness": 1 / math.e}
    assert dict(zip(SUMMARY_NAMES, summaries, strict=False)) == pytest.approx(expected)
    assert not summaries[len(SUMMARY_NAMES) :].any()


@given(ROWS, st.integers(0, 2), st.integers(0, 8))
def test_summaries_ignore_later_rows_other_patients_and_row_order(rows, patient, time):
    history = [row for row in reversed(rows) if row[0] == patient and row[2] <= time]
    np.testing.assert_allclose(
        summarise_rows(rows, patient, time), summarise_rows(history, patient, time), atol=1e-6
    )


@pytest.mark.parametrize("age", [50, 200, 800, 1e6])
def test_values_long_before_time_zero_keep_their_relative_weights(age):
    rows = [(0, 0, -3 * age, 9), (0, 0, -age - 1, 4), (0, 0, -age, 1), (0, 0, 2, 7)]
    before, after = (dict(zip(SUMMARY_NAMES, summarise_rows(rows, 0, time), strict=False)) for time in (1, 3))
    assert (before["recent"], before["freshness"]) == pytest.approx(((4 / math.e + 1) / (1 / math.e + 1), 0))
    assert (after["recent"], after["freshness"]) == pytest.approx((7, 1 / math.e))
