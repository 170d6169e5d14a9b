"""Follow-up and labels for an outcome `column`: one label per patient, or a state that changes."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from ras.arrays import Array
from ras.config.names import NO, YES
from ras.config.table_layout import Outcome
from ras.data.censoring import COMPETING, Censoring
from ras.data.cohort import UNKNOWN_LABEL
from ras.data.records import Records, add_tolerance
from ras.data.variables import encode_categories
from ras.errors import InputError
from ras.ingest.joined_tables import JoinedTables
from ras.ingest.observations import Observations
from ras.ingest.source_table import SourceTable
from ras.tables.table import ColumnView

NO_OUTCOME, ENDS_BEFORE_START = "no outcome", "follow-up ends before the start"


class FollowUp(NamedTuple):
    """`labels` has shape [patient, tick], and the other arrays [patient]."""

    exclusions: dict[str, Array]  # per reason, the patients to leave out; the first reason counts
    exit_time: Array  # later records are not used
    duration: Array
    labels: Array
    censoring: Censoring | None = None


def read_column_outcome(tables: JoinedTables, last_record_time: Array) -> FollowUp:
    """Return the labels and the follow-up, which ends at `end`, or with the last record or state.

    Raises:
        InputError: A label is unknown or contradicted.
    """
    env, count = tables.env, len(tables.ids)
    labels = read_outcome_values(tables)
    has_label = labels.find_patients(count)
    has_no_prediction = np.zeros(count, dtype=bool)
    is_prediction = np.array([part.layout.format == "meds_labels" for part, _ in labels.sources])
    if is_prediction.any() and not tables.is_legacy:
        is_outside = (labels.time < 0) | (labels.time > add_tolerance(env.horizon))
        labels = labels.exclude(
            is_prediction[labels.source] & is_outside, "a prediction time outside follow-up"
        )
        has_no_prediction = has_label & ~labels.find_patients(count)
    if not env.outcome.per:
        labels = _validate_states(labels)
        last_record_time = labels.get_last_time(count)

    exit_time = read_end(tables, last_record_time)
    if is_prediction.any():  # MEDS allows no data after the prediction time
        prediction_time = np.nan_to_num(labels.get_last_time(count)).clip(min=0)
        exit_time = np.minimum(exit_time, prediction_time) if env.end else prediction_time
    # Without `end`, a last record between two ticks is still seen, at the second.
    next_tick = np.searchsorted(add_tolerance(env.ticks), exit_time).clip(max=len(env.ticks) - 1)
    duration = np.nan_to_num(exit_time).clip(max=env.horizon) if env.end else env.ticks[next_tick]

    if env.outcome.per:
        label = labels.mark_consulted().get_unique(
            count, "for a state that changes, leave out `per: patient`"
        )
        table = np.repeat(np.nan_to_num(label).astype(int)[:, None], len(env.ticks), axis=1)
    else:
        labels = labels.exclude(labels.time > add_tolerance(exit_time)[labels.patient], "after follow-up")
        table = _carry_states_forward(labels.mark_used(), count, env.ticks)
    exclusions = {
        "prediction time outside follow-up": has_no_prediction,
        ENDS_BEFORE_START: has_label & (exit_time < 0),
        NO_OUTCOME: ~has_label if env.outcome.per else ~labels.find_patients(count),
    }
    return FollowUp(exclusions, exit_time, duration, table)


def read_outcome_values(tables: JoinedTables) -> Observations:
    """Return the outcome's cells as class indices. For an event, 1 is the event and 2 a competing value."""
    outcome = tables.env.outcome
    categories = (*outcome.classes, *outcome.equals, *(outcome.competing or ()))
    return Observations.convert(
        tables.find_values(outcome.name, categories), partial(_encode_outcome, outcome)
    )


def read_end(tables: JoinedTables, default: Array) -> Array:
    """Return the end of follow-up that `end` states, or else `default`, at least 0; shape [patient]."""
    env = tables.env
    if env.end == "horizon":
        return np.full(len(default), env.horizon)
    stated = (
        tables.read_ending(env.end, "end", takes_last=True)[1] if env.end else np.full(len(default), np.nan)
    )
    end = np.where(np.isnan(stated), np.nan_to_num(default).clip(min=0), stated)
    return end.clip(min=0) if tables.is_legacy else end


def _validate_states(states: Observations) -> Observations:
    if static_paths := [part.layout.path for part, _ in states.sources if part.layout.time is None]:
        raise InputError(
            f"outcome: {static_paths[0]} has no times; for one label per patient, add `per: patient`"
        )
    states = states.exclude(np.isnan(states.time), "no time").drop_duplicates()
    states.require_agreement("a patient has one state at a time")
    return states


def _carry_states_forward(states: Observations, patient_count: int, ticks: Array) -> Array:
    column = np.zeros(len(states), dtype=np.int64)
    records = Records(states.patient.astype(np.int64), column, states.time, states.value)
    latest_row = records.latest(np.arange(patient_count)[:, None], ticks, 1)[..., 0]
    return np.asarray(np.append(states.value, UNKNOWN_LABEL)[latest_row], dtype=int)


def _encode_outcome(outcome: Outcome, _: SourceTable, view: ColumnView) -> Array:
    texts = view.data.texts.tolist()
    is_competing = encode_categories(texts, outcome.competing or ()) >= 0
    if outcome.equals:
        return view.data.expand(
            np.where(is_competing, COMPETING, encode_categories(texts, outcome.equals) >= 0)
        )
    names: Sequence[str] = outcome.classes or (*NO, *YES)
    indices = encode_categories(texts, names)
    view.reject(
        (indices < 0) & ~is_competing,
        f"is none of outcome.classes ({', '.join(names)}), and is not under `missing`"
        if outcome.classes
        else "is not 0 or 1, yes or no; say which values are the event with outcome.equals",
    )
    indices = indices if outcome.classes else np.where(is_competing, COMPETING, indices >= len(NO))
    return view.data.expand(indices.astype(float))
