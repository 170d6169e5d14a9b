"""Patients with their records and labels."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from ras.arrays import Array
from ras.config.rules import TIME_TOLERANCE, Rules
from ras.data.censoring import COMPETING, Censoring
from ras.data.orders import RecordedOrders, infer_orders
from ras.data.records import Records, add_tolerance

UNKNOWN_LABEL = -1  # a label before the first recorded state, or whose window was cut short by censoring
MAX_BLOCK_PATIENTS, MAX_BLOCK_CELLS = 512, 100_000  # limits of one lookup: patients, and patients times ticks


@dataclass(frozen=True, kw_only=True)
class Cohort:
    ids: Array  # [patient]
    records: Records
    follow_up: Array  # [patient]: when each patient's follow-up ends
    times: Array  # [time]: when there are labels, from 0 to the horizon
    labels: Array  # [patient, time]: class indices, or UNKNOWN_LABEL; ignored after follow-up
    max_age: float = np.inf  # of a recorded value that answers an order
    true_risk: Array | None = None  # [patient, time, class]; only simulated patients have one
    censoring: Censoring | None = None  # only an event within a window has it
    # [patient]: equal for the stays of one person; `ids` by default
    persons: Array = field(default_factory=lambda: np.empty(0))

    def __post_init__(self) -> None:
        if not len(self.persons):
            object.__setattr__(self, "persons", self.ids)

    @property
    def ending_time(self) -> Array | None:
        """Time of the event, competing event or censoring, shape [patient]; None for other outcomes."""
        return None if self.censoring is None else self.censoring.time

    @property
    def ending_kind(self) -> Array | None:
        """CENSORED, EVENT or COMPETING of `ras.data.censoring`, shape [patient]; None for other outcomes."""
        return None if self.censoring is None else self.censoring.kind

    def __len__(self) -> int:
        return len(self.ids)

    @property
    def simulated(self) -> bool:
        """Simulated variables are recorded at each of `times`, and are linear in interpolated."""
        return self.true_risk is not None

    def take(self, patient_indices: Array) -> Self:
        """Return the patients at the ascending `patient_indices`."""
        return replace(
            self,
            ids=self.ids[patient_indices],
            persons=self.persons[patient_indices],
            records=self.records.select_patients(patient_indices),
            follow_up=self.follow_up[patient_indices],
            labels=self.labels[patient_indices],
            true_risk=None if self.true_risk is None else self.true_risk[patient_indices],
            censoring=self.censoring and self.censoring.take(patient_indices),
        )

    def blocks(self, time_count: int) -> Iterator[Self]:
        """Yield consecutive groups of patients, small enough for a lookup at `time_count` times."""
        size = min(MAX_BLOCK_PATIENTS, MAX_BLOCK_CELLS // time_count)
        for start in range(0, len(self), size):
            yield self.take(np.arange(start, min(start + size, len(self))))

    def is_followed(self, times: Array) -> Array:
        """Return whether each of `times` lies within follow-up, shape [patient, time]."""
        return times <= self.follow_up[:, None] * (1 + TIME_TOLERANCE)

    @cached_property
    def weights(self) -> Array:
        """Each label's weight, shape [patient, time]; 0 if it is unknown or after follow-up."""
        known = self.is_followed(self.times) & (self.labels != UNKNOWN_LABEL)
        weights: Array = known * (
            self.censoring.compute_weights(self.times) if self.censoring else np.float32(1)
        )
        return weights

    @property
    def labelled(self) -> Array:
        return self.weights > 0

    def results(self, rules: Rules) -> Array:
        """Return the result of an order, or NaN, shape [patient, tick, priced column]."""
        return np.concatenate([block._look_up_results(rules) for block in self.blocks(len(rules.ticks))])

    def _look_up_results(self, rules: Rules) -> Array:
        times = self.times if self.simulated else rules.ticks
        row = self.records.latest(np.arange(len(self))[:, None], times, len(rules.columns))
        row = row[..., rules.free_column_count :]
        is_recent = times[:, None] <= add_tolerance(np.append(self.records.time, 0)[row] + self.max_age)
        values = np.where(is_recent, np.append(self.records.value, np.nan)[row], np.nan)
        return interpolate_paths(values, self.times, rules.ticks) if self.simulated else values

    def compute_recorded_care(self, rules: Rules) -> tuple[float, float]:
        """Return the recorded orders' mean cost, and mean number of visits, per patient."""

        def compute_costs(start: int) -> Array:
            first_row, end_row = np.searchsorted(self.records.patient, [start, start + MAX_BLOCK_PATIENTS])
            records = self.records.where(slice(first_row, end_row))
            return rules.compute_visit_cost(_infer_recorded_orders(records, rules).tests)

        costs = np.concatenate(list(map(compute_costs, range(0, len(self), MAX_BLOCK_PATIENTS))))
        return float(costs.sum() / len(self)), len(costs) / len(self)

    def orders(self, rules: Rules) -> Array:
        """Return the recorded orders, delayed to a multiple of `wait.min`, shape [patient, tick, test]."""
        patient, time, tests, _ = _infer_recorded_orders(self.records, rules)
        is_taken_at_start = (time <= 0)[:, None] & rules.taken_at_start
        visit, test = np.nonzero(tests & ~is_taken_at_start)
        end = len(rules.ticks) - 1
        slots = np.append(np.arange(rules.waits.start, end, rules.waits.start), end)
        tick = slots[np.searchsorted(add_tolerance(rules.ticks[slots]), time[visit]).clip(max=len(slots) - 1)]
        table = np.zeros((len(self), end + 1, len(rules.tests)), dtype=bool)
        table[patient[visit], tick, test] = True
        return table


def _infer_recorded_orders(records: Records, rules: Rules) -> RecordedOrders:
    results = records.where(records.column >= rules.free_column_count) if rules.free else records
    return infer_orders(results.patient, results.column, results.time, rules)


def concatenate_cohorts(cohorts: Sequence[Cohort]) -> Cohort:
    """Return the patients of several recorded cohorts, in order."""
    if len(cohorts) == 1:
        return cohorts[0]
    offsets = np.cumsum([0, *map(len, cohorts)])
    records = [
        replace(cohort.records, patient=cohort.records.patient + offsets[index])
        for index, cohort in enumerate(cohorts)
    ]
    arrays: dict[str, Any] = {
        name: np.concatenate([getattr(cohort, name) for cohort in cohorts])
        for name in ("ids", "persons", "follow_up", "labels")
    }
    if endings := [cohort.censoring for cohort in cohorts if cohort.censoring]:
        time, censored, within, _ = zip(*endings, strict=True)
        competing = np.concatenate([ending.kind for ending in endings]) == COMPETING
        arrays["censoring"] = Censoring(np.concatenate(time), np.concatenate(censored), within[0], competing)
    return replace(cohorts[0], records=Records.concatenate(records), **arrays)


def subsample_cohort(cohort: Cohort, max_count: int) -> Cohort:
    """Return at most `max_count` evenly spaced patients."""
    return (
        cohort if len(cohort) <= max_count else cohort.take(np.arange(max_count) * len(cohort) // max_count)
    )


def interpolate_paths(values: Array, grid: Array, times: Array) -> Array:
    """Interpolate `values` of shape [patient, grid, ...] linearly to shape [patient, time, ...]."""
    position = np.interp(times, grid, np.arange(len(grid)))
    left = np.minimum(position.astype(int), len(grid) - 2)
    share = (position - left).astype(values.dtype)[:, None]
    interpolated: Array = (1 - share) * values[:, left] + share * values[:, left + 1]
    return interpolated
