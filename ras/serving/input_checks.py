"""Checks of new patients' values against a run's training data: impossible values, and other units."""

import sys
from dataclasses import replace

import numpy as np
import pandas as pd

from ras.arrays import Array
from ras.data.cohort import Cohort
from ras.errors import InputError
from ras.storage.run import Run

MIN_SHIFT_PATIENT_COUNT = 10  # fewer patients may all be extreme by chance
SHIFT_MARGIN = 0.1  # of the training range, beyond which a batch's median must lie


class ValueChecks:
    """The limits of each numeric column. Array arguments have shape [row]; NaN passes every check."""

    def __init__(self, run: Run) -> None:
        self._rules, self._training_knots = run.settings.env, run.models.scaler.knots
        limits = [run.plausible_ranges.get(name, (-np.inf, np.inf)) for name in self._rules.columns]
        self._low, self._high = np.array(limits).T

    def is_implausible(self, column: Array, value: Array) -> Array:
        """Return whether each finite `value` lies outside the plausible range of its `column`."""
        is_outside: Array = np.isfinite(value) & ((value < self._low[column]) | (value > self._high[column]))
        return is_outside

    def format_implausible(self, column: int, value: float) -> str:
        limits = f"{self._low[column]:g} to {self._high[column]:g}"
        return f"{self._rules.columns[column]} {value:g} is outside the plausible range, {limits}"

    def find_unit_shifts(self, patient: Array, column: Array, value: Array) -> dict[int, str]:
        """Return a message for each column whose median over patients lies beyond the training values."""
        medians = pd.Series(value).groupby([column, patient]).median().dropna()
        summary, messages = medians.groupby(level=0).agg(["median", "size"]), {}
        for index, median, patient_count in summary.itertuples():
            name, knots = self._rules.columns[index], self._training_knots[index]
            margin = SHIFT_MARGIN * (knots[-1] - knots[0])
            is_testable = name not in self._rules.categories and margin > 0
            is_shifted = median < knots[0] - margin or median > knots[-1] + margin
            if is_testable and is_shifted and patient_count >= MIN_SHIFT_PATIENT_COUNT:
                unit = getattr(self._rules, "units", {}).get(name, "")
                messages[index] = (
                    f"{name} seems to be in another unit: its median is {median:.3g} in these "
                    f"{patient_count:,} patients, and was {np.median(knots):.2g} {unit}".rstrip()
                    + " in training"
                )
        return messages

    def screen_values(self, patient: Array, column: Array, value: Array) -> Array:
        """Return `is_implausible`. Raise `InputError` if a whole variable seems to be in another unit."""
        if shifts := self.find_unit_shifts(patient, column, value):
            raise InputError("; ".join(shifts.values()))
        return self.is_implausible(column, value)


def screen_site_cohort(cohort: Cohort, run: Run) -> Cohort:
    """Return another site's `cohort` without the values that `run` finds implausible, and print their counts.

    Raises:
        InputError: A variable seems to be in another unit.
    """
    records = cohort.records
    is_implausible = ValueChecks(run).screen_values(records.patient, records.column, records.value)
    if is_implausible.any():
        counts = pd.Series(np.array(run.settings.env.columns)[records.column[is_implausible]]).value_counts()
        summary = ", ".join(f"{count:,} of {name}" for name, count in counts.items())
        print(f"Left out values outside the run's plausible ranges: {summary}", file=sys.stderr)
    return replace(cohort, records=records.where(~is_implausible))
