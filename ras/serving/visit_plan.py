"""The table of `ras recommend`: each patient's next visit, or why there is none."""

from itertools import compress

import numpy as np
import pandas as pd

from ras.arrays import Array
from ras.config.environments import RecordedEnv
from ras.config.rules import Rules
from ras.data.records import add_tolerance
from ras.data.variables import find_first_columns
from ras.ingest.draws import merge_draws
from ras.ingest.history import read_queries
from ras.ingest.inference_records import InferenceRecords
from ras.serving.deployed_policy import DeployedPolicy
from ras.serving.input_checks import ValueChecks
from ras.tables.dates import DAY, get_unit_seconds

COLUMNS = ("patient", "last_visit", "next_visit", "tests", "price", "now", "risk", "overdue", "note")
OPTIONAL_COLUMNS = ("reason", "result_age", "alert")  # a plan of an earlier release has none
INVALID_DATA_NOTE = "no plan: invalid data"
MAX_REASON_COUNT = 3  # per patient


def build_visit_plan(
    policy: DeployedPolicy, checks: ValueChecks, records: InferenceRecords, now: str | None
) -> pd.DataFrame:
    """Return a row per patient of `records`, from what was known at `now`.

    Args:
        policy: With `screens_values` off, because `checks` are applied here.
        now: A date or a time since the start; None is each patient's latest record.

    Raises:
        InputError: `now` is not a time.
    """
    rules, calendar, patients = policy.rules, records.calendar, pd.RangeIndex(len(records.ids))
    history, now_time, cutoff_time = _truncate_history(records, now)
    data_errors = _find_data_errors(history, records, cutoff_time, checks, rules).reindex(patients)
    history = merge_draws(history, rules)
    last_visit = _get_latest_times(history[history["variable"].isin(rules.priced)], len(patients))
    exclusions = {
        "no start is recorded": np.isnan(now_time),
        "not yet started": now_time < 0,
        "no plan: the event or a competing event has occurred": records.event_times <= cutoff_time,
        "beyond the horizon": now_time > add_tolerance(rules.horizon),
        INVALID_DATA_NOTE: data_errors.notna().to_numpy(),
    }
    active = patients[~np.any(list(exclusions.values()), axis=0)]
    active_now = pd.Series(now_time)[active]
    risk = policy.risk(history, pd.DataFrame({"patient": active, "time": active_now})).iloc[:, -1]
    planning_time = pd.Series(np.nan_to_num(last_visit))[active]
    visits = _plan_next_visits(policy, history, planning_time, now_time)
    visit_time = visits["time"].reindex(patients).to_numpy(dtype=float)
    tests = [visits["tests"].get(patient, ()) for patient in patients]
    is_ordered = np.array([[test in names for test in rules.tests] for names in tests])

    missing_tests = _find_missing_start_tests(history, rules, len(patients))
    notes = exclusions | {
        f"take {names} first: it is due at the start": missing_tests == names
        for names in set(missing_tests) - {""}
    }
    notes |= {
        "no further visit": np.isnan(visit_time),
        "order nothing, and ask again then": ~is_ordered.any(axis=1),
    }
    note = np.select(list(notes.values()), list(notes), "")
    stop_reasons = _explain_stops(history, planning_time[visits["time"].isna()], rules).reindex(patients)
    by_day = calendar.kind != "numbers" and rules.wait.step * get_unit_seconds(rules.time_unit) >= DAY
    plan = pd.DataFrame(
        {
            "patient": records.ids,
            "last_visit": calendar.format_times(last_visit, by_day),
            "next_visit": calendar.format_times(visit_time, by_day),
            "tests": [" + ".join(names) for names in tests],
            "price": np.where(np.isnan(visit_time), 0, rules.compute_visit_cost(is_ordered).round(6)),
            "now": calendar.format_times(now_time, by_day),
            "risk": risk.reindex(patients).round(6),
            "overdue": add_tolerance(visit_time) < now_time,
            "note": note,
            "reason": data_errors.where(note == INVALID_DATA_NOTE, stop_reasons).astype("str"),
            "result_age": (
                active_now - _get_latest_result_times(history, rules, len(patients))[active]
            ).round(3),
        }
    )
    if policy.alert_threshold is not None:
        plan["alert"] = pd.Series(policy.compute_alerts(history, active_now), active, dtype="boolean")
    return plan


def _truncate_history(records: InferenceRecords, now: str | None) -> tuple[pd.DataFrame, Array, Array]:
    """Return the history up to `now`; and per patient, the time of the risk and the last time that counts.

    The time of the risk is NaN for a patient without a start.
    """
    history, calendar, patient_count = records.history, records.calendar, len(records.ids)
    if now is None:
        now_time = np.nan_to_num(_get_latest_times(history, patient_count)) + 0 * calendar.origin
        return history, now_time, np.full(patient_count, np.inf)
    begin_time, end_time = calendar.parse_moment(now, records.options)
    history = history[history["time"] <= end_time[history["patient"]]]
    now_time = np.maximum(begin_time, np.nan_to_num(_get_latest_times(history, patient_count)))
    return history, np.where(end_time < 0, end_time, now_time), end_time


def _find_data_errors(
    history: pd.DataFrame, records: InferenceRecords, cutoff_time: Array, checks: ValueChecks, rules: Rules
) -> pd.Series:
    """Return a message for each patient with an unreadable, conflicting or implausible value that counts."""
    max_age = rules.max_age if isinstance(rules, RecordedEnv) else 0
    first_times = {name: -max_age * (name in rules.at_start_variables) for name in rules.priced}
    errors = [
        (problem.patient, f"{problem.variable}: {problem.message}")
        for problem in records.problems
        if not (
            problem.time > cutoff_time[problem.patient]
            or problem.time < first_times.get(problem.variable, -np.inf)
        )
    ]
    patient, column = history["patient"].to_numpy(), find_first_columns(history["variable"], rules)
    value = pd.to_numeric(history["value"], errors="coerce").to_numpy(dtype=float, na_value=np.nan)
    shifts = checks.find_unit_shifts(patient, column, value)
    is_shifted = np.isin(column, list(shifts)) & ~np.isnan(value)
    errors += [
        (patient[row], shifts.get(column[row]) or checks.format_implausible(column[row], value[row]))
        for row in np.flatnonzero(is_shifted | checks.is_implausible(column, value))
    ]
    table = pd.DataFrame(errors, columns=["patient", "message"]).drop_duplicates()
    return table.groupby("patient").head(MAX_REASON_COUNT).groupby("patient")["message"].agg("; ".join)


def _plan_next_visits(
    policy: DeployedPolicy, history: pd.DataFrame, last_visit: pd.Series, now_time: Array
) -> pd.DataFrame:
    """A visit without tests leaves no record, so one whose time has passed counts as made."""
    visits = policy.recommend(history, last_visit)
    while True:
        has_passed = (visits["tests"].map(len) == 0) & (
            visits["time"] <= add_tolerance(now_time[visits.index])
        )
        if not has_passed.any():
            return visits
        visits.loc[has_passed] = policy.recommend(history, visits.loc[has_passed, "time"])


def _explain_stops(history: pd.DataFrame, last_visit: pd.Series, rules: Rules) -> pd.Series:
    """Return why each patient of `last_visit` gets no further visit: the cap, or else the horizon."""
    horizon = f"{rules.horizon:g} {rules.time_unit}"
    reasons = pd.Series(
        f"the next visit would not be before the horizon, {horizon}", last_visit.index, dtype=object
    )
    if rules.cap is not None and (
        totals := read_queries(history, last_visit.index, last_visit, rules).order_totals
    ):
        is_capped = totals.spent + max(rules.min_visit_cost, rules.empty_visit_fee) > add_tolerance(rules.cap)
        cap_reasons = [
            f"{spent:g} of the cap of {rules.cap:g} is spent, and the rest pays for no further visit"
            for spent in totals.spent[is_capped]
        ]
        reasons[is_capped] = np.array(cap_reasons, dtype=object)
    return reasons


def _find_missing_start_tests(history: pd.DataFrame, rules: Rules, patient_count: int) -> Array:
    """Return the joined names of the `at_start` tests that each patient has never had, shape [patient]."""
    results = (history[history["variable"].isin(rules.tests[test].variables)] for test in rules.at_start)
    latest_times = np.array([_get_latest_times(rows, patient_count) for rows in results])
    is_missing = np.isnan(latest_times).reshape(-1, patient_count)
    return np.array([" + ".join(compress(rules.at_start, row)) for row in is_missing.T])


def _get_latest_result_times(history: pd.DataFrame, rules: Rules, patient_count: int) -> Array:
    """Unlike the last visit, this ignores orders whose result is pending."""
    return _get_latest_times(
        history[history["variable"].isin(rules.priced) & history["value"].notna()], patient_count
    )


def _get_latest_times(rows: pd.DataFrame, patient_count: int) -> Array:
    return rows.groupby("patient")["time"].max().reindex(range(patient_count)).to_numpy(dtype=float)
