"""Validating a caller's `history` table, and converting it to records."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd

from ras.arrays import Array
from ras.config.environments import RecordedEnv
from ras.config.rules import TIME_TOLERANCE, Rules
from ras.data.orders import OrderTotals, infer_orders
from ras.data.records import Records, add_tolerance
from ras.data.variables import encode_categories, find_first_columns, parse_records
from ras.errors import InputError

COLUMNS = ("patient", "time", "variable", "value")

# From each row's patient, column and number, to whether the number is to be ignored.
ValueScreen = Callable[[Array, Array, Array], Array]


class HistoryQueries(NamedTuple):
    """Query i is about patient `patient[i]` of `records` at `time[i]`."""

    records: Records
    patient: Array
    time: Array
    order_totals: OrderTotals | None  # per query, if the rules have order limits
    ignored_rows: pd.DataFrame  # of the history


class _HistoryRows(NamedTuple):
    row: Array  # the index in the history
    patient: Array
    column: Array
    time: Array

    def take(self, selection: Array) -> "_HistoryRows":
        return _HistoryRows(*(field[selection] for field in self))


def read_queries(
    history: pd.DataFrame,
    patients: pd.Index,
    times: pd.Series,
    rules: Rules,
    screen: ValueScreen | None = None,
) -> HistoryQueries:
    """Return the queries about `patients` at `times`, both of shape [query].

    Args:
        screen: Selects values to ignore, besides those outside the cohort's `valid` ranges. Such
            a result counts as an order that came back empty.

    Raises:
        InputError: A column, id, variable, test, time or value is invalid.
    """
    query_time = _parse_times(times, "the time asked about")
    if (is_outside := (query_time < 0) | (query_time > rules.horizon * (1 + TIME_TOLERANCE))).any():
        raise InputError(
            f"time {query_time[is_outside][0]:g} is not between 0 and the horizon, "
            f"{rules.horizon:g} {rules.time_unit}"
        )
    if patients.hasnans:
        raise InputError("a patient asked about has no id")
    query_patient, ids = pd.factorize(patients)
    last_query_time = np.zeros(len(ids))
    np.maximum.at(last_query_time, query_patient, query_time)
    history, rows = _select_rows(history, pd.Index(ids), last_query_time, rules)

    values = history["value"].to_numpy()
    numbers = np.array(pd.to_numeric(values[rows.row], errors="coerce"), dtype=float)
    is_missing, is_ignored = np.zeros((2, len(history)), dtype=bool)
    is_missing[rows.row] = _is_outside_valid_range(rows.column, numbers, rules)
    if screen:
        is_ignored[rows.row] = screen(
            rows.patient, rows.column, np.where(is_missing[rows.row], np.nan, numbers)
        )
    if (is_missing := is_missing | is_ignored).any():
        values = np.where(is_missing, np.nan, values)
        rows = rows.take(~is_missing[rows.row] | (rows.column >= rules.free_column_count))

    available_time = np.full(len(history), np.nan)
    if "available" in history:
        is_given = history["available"].notna().to_numpy()
        available_time[is_given] = _parse_times(history["available"][is_given], "history's available")
    order_totals = None
    if rules.has_order_limits:
        is_result = rows.column >= rules.free_column_count
        results = rows.take(is_result)
        test_indices = _read_test_indices(history, results, rules)
        orders = infer_orders(results.patient, results.column, results.time, rules, test_indices)
        order_totals = orders.up_to(query_patient, query_time, rules)
        if rules.delayed_test_count:
            ordered_tests = orders.tests[orders.of_result]
            arrivals = _compute_arrivals(results, ordered_tests, test_indices, available_time, rules)
            rows = _HistoryRows(*map(np.concatenate, zip(rows.take(~is_result), arrivals, strict=True)))
    if (is_delayed := available_time[rows.row] > rows.time).any():
        arrival_time = np.where(is_delayed, available_time[rows.row], -np.inf)
        query_patient, row_patient, visible_rows = _split_by_arrivals(
            query_patient, query_time, rows.patient, arrival_time
        )
        rows = rows.take(visible_rows)._replace(patient=row_patient)

    records = parse_records(
        *rows[1:], values[rows.row], rules, lambda index: f"history, row {history.index[rows.row[index]]}"
    )
    return HistoryQueries(records, query_patient, query_time, order_totals, history[is_ignored])


def read_spent(spent: pd.Series, patients: pd.Index) -> Array:
    """Return the amount of each of `patients`; raise `InputError` for a missing or negative one."""
    if not isinstance(spent, pd.Series) or not (spent.index.equals(patients) or spent.index.is_unique):
        raise InputError("spent must be a Series of amounts, indexed like now")
    amounts = pd.to_numeric(spent.reindex(patients), errors="coerce").to_numpy(dtype=float, na_value=np.nan)
    if (is_invalid := ~(amounts >= 0)).any():
        raise InputError(f"spent needs a number, 0 or more, for patient {patients[int(is_invalid.argmax())]}")
    return amounts


def require_columns(table: pd.DataFrame, columns: tuple[str, ...], name: str) -> None:
    """Raise `InputError` unless the argument `name` is a DataFrame with each of `columns` once."""
    if missing := [column for column in columns if list(getattr(table, "columns", ())).count(column) != 1]:
        raise InputError(
            f"{name} must be a DataFrame of {', '.join(columns)}; {missing[0]} is missing or repeated"
        )


def _select_rows(
    history: pd.DataFrame, ids: pd.Index, last_query_time: Array, rules: Rules
) -> tuple[pd.DataFrame, _HistoryRows]:
    """Return the history of the patients `ids`, and its rows up to each patient's `last_query_time`."""
    if isinstance(history, pd.DataFrame) and history.empty:
        history = pd.DataFrame(columns=COLUMNS)
    require_columns(history, COLUMNS, "history")
    if history["value"].dtype.kind in "mM":
        raise InputError("history's value must be a number or a category, not a date or a duration")
    patient = _find_patient_indices(history["patient"], ids)
    history, patient = history[patient >= 0], patient[patient >= 0]
    time = _parse_times(history["time"], "history's time")
    if (time < 0).any():
        raise InputError(
            f"history, row {history.index[int(time.argmin())]}: time {time.min():g} is before time 0"
        )
    rows = np.flatnonzero(time <= add_tolerance(last_query_time)[patient])
    column = find_first_columns(history["variable"].iloc[rows], rules)
    if (column < 0).any():
        name = history["variable"].iloc[rows[column.argmin()]]
        raise InputError(f"history has the variable {name!r}; this run knows {', '.join(rules.variables)}")
    return history, _HistoryRows(rows, patient[rows], column, time[rows])


def _is_outside_valid_range(column: Array, numbers: Array, rules: Rules) -> Array:
    """The cohort's `valid` key declares such numbers, like a pressure of 0, to be no measurement."""
    is_outside = np.zeros(len(numbers), dtype=bool)
    for name, limits in rules.valid.items() if isinstance(rules, RecordedEnv) else ():
        if name in rules.columns:
            low = -np.inf if limits.above is None else limits.above
            high = np.inf if limits.below is None else limits.below
            is_outside |= (column == rules.columns.index(name)) & ((numbers <= low) | (numbers >= high))
    return is_outside


def _read_test_indices(history: pd.DataFrame, results: _HistoryRows, rules: Rules) -> Array:
    """Return the index of each result's test, or -1 where the history names none."""
    if "test" not in history:
        return np.full(len(results.row), -1)
    codes, names = pd.factorize(history["test"].iloc[results.row].replace("", None))
    test_indices = np.append(encode_categories(names, list(rules.tests)), -1)[codes]
    returns_column = rules.test_column_mask[test_indices, results.column - rules.free_column_count]
    if (is_invalid := (codes >= 0) & ((test_indices < 0) | ~returns_column)).any():
        index = int(is_invalid.argmax())
        raise InputError(
            f"history, row {history.index[int(results.row[index])]}: this run has no test "
            f"{names[int(codes[index])]!r} that returns {rules.columns[results.column[index]]}"
        )
    return test_indices


def _compute_arrivals(
    results: _HistoryRows, ordered_tests: Array, test_indices: Array, available_time: Array, rules: Rules
) -> _HistoryRows:
    """Move each result to the end of its test's turnaround, or to its `available_time` if that is earlier."""
    is_source = ordered_tests & rules.test_column_mask.T[results.column - rules.free_column_count]
    is_source &= (test_indices[:, None] < 0) | (test_indices[:, None] == np.arange(len(rules.tests)))
    result_indices, source_tests = np.nonzero(is_source)
    results = results.take(result_indices)
    due_time = results.time + np.array([test.turnaround for test in rules.tests.values()])[source_tests]
    arrival_time = np.fmin(due_time, available_time[results.row]).clip(min=results.time)
    return results._replace(time=rules.round_times(arrival_time))


def _parse_times(times: pd.Series, name: str) -> Array:
    if times.dtype.kind in "mM":
        raise InputError(f"{name} must be a number in the environment's unit, not a date or a duration")
    numbers = pd.to_numeric(times, errors="coerce").to_numpy(dtype=float, na_value=np.nan)
    if (is_invalid := ~np.isfinite(numbers)).any():
        row = int(is_invalid.argmax())
        raise InputError(f"{name} is '{times.iloc[row]}' in row {times.index[row]}, not a number")
    return numbers


def _find_patient_indices(patients: pd.Series, ids: pd.Index) -> Array:
    """Return each row's index in `ids`, or -1 if its patient is not queried."""
    codes, distinct_ids = pd.factorize(patients)
    if (codes < 0).any():
        raise InputError(f"history, row {patients.index[int(codes.argmin())]}: the patient has no id")
    indices = ids.get_indexer(distinct_ids)
    # Otherwise 7 and "7" would be two patients, one of them without results.
    if (indices < 0).any():
        mismatched_ids = _format_ids(distinct_ids[indices < 0]).intersection(_format_ids(ids))
        if len(mismatched_ids):
            raise InputError(f"patient {mismatched_ids[0]} is a number in one table and text in the other")
    return indices[codes]


def _format_ids(ids: pd.Index) -> pd.Index:
    return pd.Index([str(patient_id).removesuffix(".0") for patient_id in ids])


def _split_by_arrivals(
    query_patient: Array, query_time: Array, row_patient: Array, arrival_time: Array
) -> tuple[Array, Array, Array]:
    """Replicate each patient per set of arrived results, because a delayed result changes earlier states.

    Returns:
        The replica of each query; and the replica and the index of each row that is visible to a replica.
    """
    rows = pd.DataFrame({"patient": row_patient, "arrival_time": arrival_time})
    arrivals = Records.from_rows(row_patient, np.zeros_like(row_patient), arrival_time, arrival_time)
    last_arrival = np.append(arrivals.time, -np.inf)[arrivals.latest(query_patient, query_time, 1)[:, 0]]
    queries = pd.DataFrame({"patient": query_patient, "last_arrival": last_arrival})
    queries["replica"] = queries.groupby(["patient", "last_arrival"]).ngroup()
    visible = queries.drop_duplicates().merge(rows.reset_index(), on="patient")
    visible = visible[visible["arrival_time"] <= visible["last_arrival"]]
    return queries["replica"].to_numpy(), visible["replica"].to_numpy(), visible["index"].to_numpy()
