"""Reads new patients' records, in a cohort's own format, into the history that a policy takes."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import fields
from typing import NamedTuple

import numpy as np
import pandas as pd

from ras.arrays import Array
from ras.config.environments import Env, RecordedEnv
from ras.config.paths import expand_user_path
from ras.config.rules import Rules
from ras.config.table_layout import FileOptions, Outcome, TableLayout
from ras.ingest.calendar import Calendar
from ras.ingest.event_outcome import read_event_times
from ras.ingest.history import COLUMNS
from ras.ingest.ingestion_report import IngestionReport
from ras.ingest.joined_tables import JoinedTables, Problem
from ras.ingest.observations import Observations
from ras.ingest.sites import redirect_tables
from ras.ingest.values import read_values


class InferenceRecords(NamedTuple):
    ids: Array
    history: pd.DataFrame  # its patients are indices into `ids`
    calendar: Calendar
    options: FileOptions
    report: IngestionReport
    problems: list[Problem]
    event_times: Array  # [patient]; see `read_event_times`


def read_inference_records(env: Env, paths: Sequence[str]) -> InferenceRecords:
    """Read the input tables of `env` from `paths`: one per table, or their directory.

    An invalid value is returned among the `problems` of its patient.

    Raises:
        InputError: A file is absent or malformed, or the tables cannot be joined.
    """
    env = env if isinstance(env, RecordedEnv) else _create_history_env(env)
    layouts = [layout for layout in env.records if not layout.outcome_only]
    remedy = 'name their directory, or each in this order, as "records=[a.csv,b.csv]"'
    env = redirect_tables(env, layouts, [expand_user_path(path).absolute() for path in paths], remedy)
    tables = JoinedTables(env, {}, with_outcome=False, collects_problems=True)
    tables.require_inputs(may_lack_rows=True)
    pending_orders = [(name, _read_pending_orders(tables, name)) for name in env.priced]
    frames = []
    for name, observations in [*read_values(tables, env).items(), *pending_orders]:
        if name not in env.at_start_variables:  # only an order at time 0 can return an earlier result
            observations = observations.exclude(observations.time < 0, "before the start")
        values = observations.mark_used().value
        if categories := env.categories.get(name):
            values = np.array([*categories, None], dtype=object)[np.nan_to_num(values, nan=-1).astype(int)]
        columns = observations.patient, observations.time.clip(min=0), name, values
        frames.append(pd.DataFrame(dict(zip(COLUMNS, columns, strict=True))))
    history, event_times = pd.concat(frames, ignore_index=True), read_event_times(tables)
    report = IngestionReport.from_tables(tables, env, Counter())
    return InferenceRecords(
        tables.ids, history, tables.calendar, env.records[0], report, tables.problems or [], event_times
    )


def _read_pending_orders(tables: JoinedTables, name: str) -> Observations:
    """Return the orders without a result. An empty cell of a wide table is never one."""
    selection = []
    for part, _ in tables.find_values(name):
        view = part.select_cells(name)
        texts = [text for text in tables.env.pending if text or name in part.long_rows]
        selection.append((part, view.filter(view.is_in(texts))))
    orders = Observations.convert(selection, lambda _, view: np.full(len(view), np.nan))
    return orders.take(orders.time >= 0)


def _create_history_env(rules: Rules) -> RecordedEnv:
    """Return a definition for a simulated task, whose records are a long table like a policy's history."""
    layout = TableLayout(
        path="history.csv", patient="patient", time="time", variable="variable", value="value"
    )
    values = {field.name: getattr(rules, field.name) for field in fields(Rules)}
    return RecordedEnv(**values, records=(layout,), outcome=Outcome(column="(none)"), max_age=0)
