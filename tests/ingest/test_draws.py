import numpy as np
import pandas as pd
import pytest
from builders import build_rules

from ras.ingest.draws import compute_draw_window, merge_draws


def merge_times(*rows, **rule_overrides):
    history = pd.DataFrame(rows, columns=["patient", "time", "variable", "value"])
    return merge_draws(history, build_rules(**rule_overrides))["time"].tolist()


@pytest.mark.parametrize(
    ("time_unit", "min_wait", "expected"), [("days", 1, 0.5), ("days", 4, 1), ("units", 4, 0.5)]
)
def test_window_is_half_the_shortest_wait_and_at_most_a_day(time_unit, min_wait, expected):
    rules = build_rules(time_unit=time_unit, wait={"min": min_wait, "max": 4, "step": 1})
    assert compute_draw_window(rules) == expected


def test_window_starts_at_the_first_result_and_does_not_chain():
    assert merge_times((0, 2.6, "iron", 1), (0, 2.0, "sugar", 1), (0, 2.3, "salt", 1)) == [2.6, 2, 2]


def test_free_values_and_other_patients_are_not_merged():
    rows = (
        (0, 2.0, "pulse", 1),
        (0, 2.1, "salt", 1),
        (0, 2.2, "iron", 1),
        (1, 2.3, "sugar", 1),
        (1, 2.4, "salt", 1),
    )
    assert merge_times(*rows) == [2, 2.1, 2.1, 2.3, 2.3]


@pytest.mark.parametrize(("first_value", "expected"), [(1, [2, 2.1]), (np.nan, [2, 2])])
def test_repeated_result_is_a_new_draw_unless_the_first_was_pending(first_value, expected):
    assert merge_times((0, 2.0, "iron", first_value), (0, 2.1, "iron", 3)) == expected


def test_admission_draw_moves_to_time_0_only_with_at_start_tests():
    assert merge_times((0, 0.1, "iron", 1), at_start=["iron"]) == [0]
    assert merge_times((0, 0.1, "iron", 1)) == [0.1]
