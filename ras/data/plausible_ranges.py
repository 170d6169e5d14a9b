"""The range of each numeric variable outside which a value is a data error, such as 9999 or another unit."""

from decimal import ROUND_CEILING, ROUND_FLOOR, Context

import numpy as np
import pandas as pd

from ras.config.rules import Rules
from ras.data.records import Records

MIN_PATIENT_COUNT = 50  # a variable that fewer patients have gets no range
TAIL_FRACTION, MIN_TAIL_COUNT = 0.01, 5  # of the patients, whose extremes are ignored at each end
MIN_FACTOR, MAX_FACTOR = 1.25, 15.0  # between the remaining extreme and the limit
ZERO_FACTOR = 100.0  # a lower limit that is further below the remaining minimum becomes 0


def fit_plausible_ranges(records: Records, rules: Rules) -> dict[str, tuple[float, float]]:
    """Return the lower and upper limit of each numeric variable that enough patients have.

    The limits are rounded multiples of inner order statistics. They disclose no patient's value, and a few
    errors in `records` do not widen them.
    """
    table = pd.DataFrame({"column": records.column, "patient": records.patient, "value": records.value})
    summaries = table.dropna().groupby(["column", "patient"])["value"].agg(["min", "median", "max"])
    ranges = {}
    for column, name in enumerate(rules.columns):
        patients = summaries[summaries.index.get_level_values("column") == column]
        is_numeric = name in rules.variables and name not in rules.categories
        if is_numeric and len(patients) >= MIN_PATIENT_COUNT and (limits := _compute_limits(patients)):
            ranges[name] = limits
    return ranges


def _compute_limits(patients: pd.DataFrame) -> tuple[float, float] | None:
    """Return the limits from each patient's min, median and max; None if nearly all values are equal."""
    if patients[["min", "max"]].isin([0, 1]).all(axis=None):
        return 0.0, 1.0
    tail_count = max(MIN_TAIL_COUNT, int(TAIL_FRACTION * len(patients)))
    low, high = np.sort(patients["min"])[tail_count], np.sort(patients["max"])[-1 - tail_count]
    if low == high:
        return None
    if low > 0:
        # Three more times the log distance from the median: narrow for a temperature, wide for an enzyme.
        median = patients["median"].median()
        low_factor = max((median / low) ** 3, MIN_FACTOR)
        high_factor = np.clip((high / median) ** 3, MIN_FACTOR, MAX_FACTOR)
        has_zeros = (patients["min"] == 0).sum() >= MIN_TAIL_COUNT  # such as a heart rate in cardiac arrest
        low, high = 0 if has_zeros or low_factor > ZERO_FACTOR else low / low_factor, high * high_factor
    else:
        margin = (MAX_FACTOR - 1) * (high - low)
        low, high = 0 if patients["min"].min() >= 0 else low - margin, high + margin
    return _round_limit(low, ROUND_FLOOR), _round_limit(high, ROUND_CEILING)


def _round_limit(limit: float, rounding: str) -> float:
    return float(Context(prec=2, rounding=rounding).create_decimal(f"{limit:.6g}"))
