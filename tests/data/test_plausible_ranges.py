import numpy as np
import pytest
from builders import SUGAR, build_records, build_rules
from hypothesis import given
from hypothesis import strategies as st

from ras.data.plausible_ranges import fit_plausible_ranges


def fit_range(values, patients=None):
    patients = range(len(values)) if patients is None else patients
    rows = [(patient, SUGAR, time, values[time]) for time, patient in enumerate(patients)]
    return fit_plausible_ranges(build_records(rows), build_rules()).get("sugar")


@pytest.mark.parametrize(
    ("low", "median", "high", "expected"),
    [
        (36, 37, 38, (28, 48)),  # the minimum factor, 1.25
        (2, 4, 8, (0.25, 64)),  # the cube of the ratio to the median
        (1, 30, 900, (0, 14000)),  # the maximum factors
        (0, 5, 20, (0, 300)),
        (-1, 0, 1, (-29, 29)),
        (0, 0, 1, (0, 1)),
        (7, 7, 7, None),
    ],
)
def test_limits_follow_the_spread(low, median, high, expected):
    assert fit_range([low] * 20 + [median] * 20 + [high] * 20) == expected


@given(st.lists(st.floats(-1e6, 1e6), min_size=1, max_size=30))
def test_one_patients_values_do_not_change_the_limits(values):
    others = [2] * 20 + [4] * 20 + [8] * 20
    assert fit_range(others + values, [*range(60), *[60] * len(values)]) == (0.25, 64)


@pytest.mark.parametrize(("zero_count", "expected"), [(4, 0.25), (5, 0)])
def test_zero_is_plausible_if_several_patients_have_it(zero_count, expected):
    assert fit_range([0] * zero_count + [2] * 20 + [4] * 20 + [8] * 20)[0] == expected


def test_rare_flag_is_plausible():
    assert fit_range([0] * 499 + [1]) == (0, 1)


def test_variable_of_few_patients_has_no_range():
    assert fit_range(np.linspace(1, 2, 490), np.arange(490) // 10) is None
