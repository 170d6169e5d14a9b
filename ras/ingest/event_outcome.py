"""Follow-up and labels for an `event` within a window, with censoring and competing events."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ras.arrays import Array
from ras.config.environments import RecordedEnv
from ras.config.names import normalise_category
from ras.config.table_layout import ALL_ENDINGS
from ras.data.censoring import COMPETING, EVENT, Censoring
from ras.data.cohort import UNKNOWN_LABEL, Cohort
from ras.data.records import add_tolerance
from ras.errors import InputError
from ras.ingest.joined_tables import JoinedTables
from ras.ingest.observations import Observations
from ras.ingest.outcomes import ENDS_BEFORE_START, NO_OUTCOME, FollowUp, read_end, read_outcome_values
from ras.ingest.time_alignment import select_times

# Without the key `competing`, the event rates of the two readings must differ by less than one of these.
MAX_RELATIVE_DIFFERENCE, MAX_ABSOLUTE_DIFFERENCE = 0.1, 0.002


class _Occurrences(NamedTuple):
    """All arrays have shape [patient]; an unknown time is NaN."""

    status: Array  # 0, EVENT or COMPETING; NaN if the patient has no outcome
    earliest_time: Array  # precedes `time` for a date without a time of day
    time: Array  # of the event, or of the ending that `outcome.time` gives
    competing_time: Array  # of the first competing event that has a row or column of its own
    last_status_time: Array


def read_event_outcome(tables: JoinedTables, last_record_time: Array) -> FollowUp:
    """Return the labels and the follow-up, which ends at the event, a competing event or censoring.

    Raises:
        InputError: An event has no time, or the follow-up of the other patients has no end.
    """
    env, within = tables.env, float(tables.env.outcome.within or 0)
    status, earliest_time, time, competing_time, last_status_time = _read_occurrences(tables, is_strict=True)
    is_open_ended = np.isnan(time) & np.isnan(competing_time) & (status != EVENT) & ~np.isnan(status)
    if env.outcome.time and not env.end and (is_open_ended & tables.has_start).any():
        # Censoring at the last record, while events count long after it, would overstate the risk.
        raise InputError(
            f"patients without the event have no {env.outcome.time}; name the column with the end of their "
            "follow-up in `end`, or write `end: horizon` if no event can have been missed"
        )
    if tables.is_legacy:
        time = time.clip(min=0)
    last_time = np.fmax.reduce([last_record_time, last_status_time, competing_time])
    end = read_end(tables, last_time) + within * (env.end == "horizon")
    stated_end = np.fmin(end if env.end_column else np.inf, competing_time)
    time = np.where((earliest_time <= stated_end) & (stated_end < time), stated_end, time)  # on the same day
    is_cut_off = time > stated_end
    exit_time = np.fmin(np.where(np.isnan(time), end, time), stated_end)
    has_event = (status == EVENT) & ~is_cut_off
    is_competing = ((status == COMPETING) & ~is_cut_off) | (competing_time <= exit_time)
    is_competing = (is_competing | (ALL_ENDINGS in (env.outcome.competing or ()))) & ~has_event

    censoring = Censoring(np.nan_to_num(exit_time), ~has_event & ~is_competing, within, is_competing)
    exclusions = {
        NO_OUTCOME: np.isnan(status + exit_time),
        "the event at or before the start": has_event & (exit_time <= 0) & (not tables.is_legacy),
        ENDS_BEFORE_START: exit_time < 0,
    }
    labels = compute_event_labels(censoring, env.ticks)
    return FollowUp(exclusions, exit_time, censoring.time.clip(max=env.horizon), labels, censoring)


def read_event_times(tables: JoinedTables) -> Array:
    """Return when each new patient had the event or a competing event, shape [patient].

    The time is NaN if the records show neither, and -inf for an event without a time.
    """
    if not (tables.env.outcome.event and tables.holds(tables.env.outcome.name)):
        return _read_competing_times(tables)
    status, earliest_time, _, competing_time, _ = _read_occurrences(tables, is_strict=False)
    time = np.where((status == EVENT) & np.isnan(earliest_time), -np.inf, earliest_time)
    return np.asarray(np.fmin(np.where(status > 0, time, np.nan), competing_time))


def compute_event_labels(censoring: Censoring, ticks: Array) -> Array:
    """Return whether the event occurs within the window after each tick, shape [patient, tick]."""
    window_end, time, kind = ticks + censoring.within, censoring.time[:, None], censoring.kind[:, None]
    is_event_free = (add_tolerance(time) >= window_end) | (kind == COMPETING)
    labels = np.where(
        (kind == EVENT) & (time <= add_tolerance(window_end)), 1, np.where(is_event_free, 0, UNKNOWN_LABEL)
    )
    labels[~censoring.censored[:, None] & (time <= add_tolerance(ticks))] = UNKNOWN_LABEL  # it has ended
    return np.asarray(labels)


def require_stated_competing(cohort: Cohort, env: RecordedEnv, other_values: list[str]) -> None:
    """Raise InputError if the event rate depends materially on whether the other endings are censoring.

    Args:
        other_values: The outcome's values other than the event, for the message.
    """
    endings = cohort.censoring
    if endings is None or not (endings.censored & (endings.time < env.horizon + endings.within)).any():
        return
    all_competing = Censoring(endings.time, np.zeros_like(endings.censored), endings.within, endings.censored)
    alternative = replace(
        cohort, censoring=all_competing, labels=compute_event_labels(all_competing, env.ticks)
    )
    is_compared = cohort.weights.any(axis=0)
    for description, ticks in (("from the start", env.ticks == 0), ("over all times", is_compared)):
        if not (ticks & is_compared).any():
            continue
        censoring_rate, competing_rate = (
            np.average(reading.labels[:, ticks] == 1, weights=reading.weights[:, ticks])
            for reading in (cohort, alternative)
        )
        if censoring_rate - competing_rate > max(
            MAX_RELATIVE_DIFFERENCE * competing_rate, MAX_ABSOLUTE_DIFFERENCE
        ):
            suggestion = ", ".join(
                other_values if env.outcome.time and 0 < len(other_values) < 10 else [ALL_ENDINGS]
            )
            raise InputError(
                f"outcome.competing is required: the event rate within {endings.within:g} {env.time_unit}, "
                f"{description}, is {censoring_rate:.1%} if the other endings are censoring, and "
                f"{competing_rate:.1%} if they rule the event out, as a discharge or another death does. "
                f"Add to `outcome` those that rule it out, as in `competing: [{suggestion}]`, "
                "or `competing: []` if all are losses to follow-up"
            )


def _read_occurrences(tables: JoinedTables, is_strict: bool) -> _Occurrences:
    outcome, count = tables.env.outcome, len(tables.ids)
    unknown, competing_time = np.full(count, np.nan), _read_competing_times(tables)
    has_values = any(len(view) for _, view in tables.find_values(outcome.name, outcome.equals))
    is_bare = not outcome.time and not has_values and (is_strict or not outcome.equals)
    if is_bare or outcome.time == outcome.event:  # rows without a value, or a date that survivors lack
        earliest_time, time = tables.read_ending(outcome.name, "outcome.time")
        return _Occurrences((~np.isnan(time)).astype(float), earliest_time, time, competing_time, unknown)

    statuses = read_outcome_values(tables).mark_consulted()
    is_event = (statuses.value == EVENT) & tables.has_start[statuses.patient] & is_strict
    if outcome.time:
        status = statuses.get_unique(count, "without `time`, the first row with the event counts")
        has_times = is_strict or tables.holds(outcome.time)
        earliest_time, time = (
            tables.read_ending(outcome.time, "outcome.time") if has_times else (unknown, unknown)
        )
        statuses.reject(
            is_event & np.isnan(time)[statuses.patient], f"is an event without a time in {outcome.time}"
        )
        return _Occurrences(status, earliest_time, time, competing_time, unknown)

    if any(part.layout.time is None for part, _ in statuses.sources):
        raise InputError(f"outcome: name the column that holds the time of {outcome.name}, in `time`")
    statuses.reject(is_event & np.isnan(statuses.time), "is an event without a time")
    events, competitors = (
        _read_row_times(tables, statuses.take(statuses.value == kind)) for kind in (EVENT, COMPETING)
    )
    time = events.get_minimum(count)
    earliest_time = events.take(events.value == time[events.patient]).get_last_time(count)
    competing_time = np.fmin(competing_time, competitors.get_minimum(count))
    status = (~np.isnan(time)).astype(float)
    return _Occurrences(status, earliest_time, time, competing_time, statuses.get_last_time(count))


def _read_row_times(tables: JoinedTables, statuses: Observations) -> Observations:
    return tables.read_endings(
        [
            (part, select_times(part, statuses.row[statuses.source == source], tables.env))
            for source, (part, _) in enumerate(statuses.sources)
        ]
    )


def _read_competing_times(tables: JoinedTables) -> Array:
    """Return the first time among the entries of `competing` that name a column or variable, not a value."""
    outcome, time = tables.env.outcome, np.full(len(tables.ids), np.nan)
    if names := list(filter(tables.holds, outcome.competing or ())):
        values = {
            normalise_category(text)
            for _, view in tables.find_values(outcome.name)
            for text in view.data.texts
        }
        for name in (name for name in names if normalise_category(name) not in values):
            time = np.fmin(time, tables.read_ending(name, "outcome.competing")[1])
    return time
