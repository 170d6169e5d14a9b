"""Infers the orders that produced recorded results."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from ras.arrays import Array
from ras.config.rules import Rules
from ras.data.records import Records, mark_group_starts, sort_rows


class OrderTotals(NamedTuple):
    spent: Array  # [query]
    ordered_at: Array  # [query, test]: the latest order's time, -inf for none


class RecordedOrders(NamedTuple):
    """A row per visit with tests, sorted by patient and time."""

    patient: Array
    time: Array
    tests: Array  # [visit, test]
    of_result: Array  # [result]: each result's visit

    def up_to(self, patient: Array, time: Array, rules: Rules) -> OrderTotals:
        """Return what each `patient` had spent and ordered by `time`. The tests `at_start` always count."""
        at_start = rules.taken_at_start
        first = (self.time == 0) & at_start.any()
        # `start_cost` holds the fee at time 0, and the prices of its tests.
        cost = np.where(
            first, (self.tests & ~at_start) @ np.array(rules.prices), rules.compute_visit_cost(self.tests)
        )
        visits = Records(self.patient, np.zeros_like(self.patient), self.time, cost)
        totals = np.append(pd.Series(cost).groupby(self.patient).cumsum(), 0)
        visit, test = np.nonzero(self.tests)
        orders = Records.from_rows(self.patient[visit], test, self.time[visit], self.time[visit])
        latest = np.append(orders.time, -np.inf)[orders.latest(patient, time, len(rules.tests))]
        spent = rules.start_cost + totals[visits.latest(patient, time, 1)[:, 0]]
        return OrderTotals(spent, np.where(at_start, latest.clip(min=0), latest))


def infer_orders(
    patient: Array, column: Array, time: Array, rules: Rules, named: Array | None = None
) -> RecordedOrders:
    """Group results into visits, and infer each visit's tests. All arrays have shape [result].

    A variable that only one test returns implies that test; any other implies the cheapest that returns it.

    Args:
        named: The index of the test that produced each result, or -1 where that is unknown.
    """
    named = np.full(len(time), -1) if named is None else named
    order = sort_rows(patient, time)
    first, visit = mark_group_starts(patient[order], time[order]), np.empty(len(time), dtype=int)
    visit[order] = np.cumsum(first) - 1
    returns_column, priced_column = rules.test_column_mask, column - rules.free_column_count
    only_test = np.where(returns_column.sum(axis=0) == 1, returns_column.argmax(axis=0), -1)
    known_test = np.where(named >= 0, named, only_test[priced_column])
    tests = np.zeros((first.sum(), len(rules.tests) + 1), dtype=bool)  # the last column absorbs the index -1
    tests[visit, known_test] = True
    tests, shared = tests[:, :-1], np.flatnonzero(known_test < 0)
    for test in np.argsort(rules.prices, kind="stable"):
        results = shared[returns_column[test, priced_column[shared]]]
        is_explained = (tests[visit[results]] & returns_column.T[priced_column[results]]).any(axis=1)
        tests[visit[results[~is_explained]], test] = True
    return RecordedOrders(patient[order[first]], time[order[first]], tests, visit)
