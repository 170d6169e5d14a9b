"""Merging the results of one draw, whose timestamps differ by minutes, into one visit."""

import numpy as np
import pandas as pd

from ras.config.rules import Rules
from ras.data.records import subtract_tolerance
from ras.errors import InputError
from ras.tables.dates import DAY, get_unit_seconds


def compute_draw_window(rules: Rules) -> float:
    """Return the time within which results are one draw: half the shortest wait, and at most a day."""
    try:
        return min(rules.wait.min / 2, DAY / get_unit_seconds(rules.time_unit))
    except InputError:  # the unit of a simulated task has no length
        return rules.wait.step / 2


def merge_draws(history: pd.DataFrame, rules: Rules) -> pd.DataFrame:
    """Return `history` with each test result moved to the first timestamp of its draw.

    A draw ends after `compute_draw_window`, or when a variable repeats. With `at_start` tests, a draw begins
    at time 0.
    """
    window = subtract_tolerance(compute_draw_window(rules))
    results = history[history["variable"].isin(rules.priced)].sort_values(["patient", "time"])
    first_start = 0.0 if rules.at_start else -np.inf
    gaps = results["time"] - results.groupby("patient")["time"].shift(fill_value=first_start)
    results = results[results["patient"].isin(results["patient"][(gaps > 0) & (gaps < window)])]
    times, last_patient, start, variables = [], None, first_start, set[str]()
    reported = results["variable"].where(results["value"].notna(), "")  # a pending order is no repeat
    timestamps = reported.groupby([results["patient"], results["time"]]).agg(list).reset_index()
    for patient, time, names in timestamps.itertuples(index=False):
        if patient != last_patient:
            last_patient, start, variables = patient, first_start, set()
        if time - start >= window or variables.intersection(names):
            start, variables = time, set()
        variables.update(filter(None, names))
        times += [start] * len(names)
    merged = history.copy()
    merged.loc[results.index, "time"] = np.array(times, dtype=float)
    return merged
