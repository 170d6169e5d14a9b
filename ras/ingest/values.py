"""A cohort's inputs: each variable's cells as numbers, at times since the start."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Literal

import numpy as np

from ras.arrays import Array
from ras.config.environments import AGE, RecordedEnv
from ras.data.records import mark_group_starts
from ras.data.variables import encode_categories
from ras.errors import InputError
from ras.ingest import time_alignment
from ras.ingest.joined_tables import JoinedTables, Problem
from ras.ingest.observations import Observations
from ras.ingest.source_table import SourceTable
from ras.ingest.units import convert_units
from ras.tables.dates import get_unit_seconds
from ras.tables.scan import THREAD_COUNT
from ras.tables.table import ColumnView

MAX_HUMAN_AGE = 125  # years
MAX_CENTENARIAN_AGE = 115  # with a two-digit year, an age up to this minus 100 has two readings


def read_values(
    tables: JoinedTables, env: RecordedEnv, lenient: Sequence[str] = ()
) -> dict[str, Observations]:
    """Return each variable's observations, sorted by patient and time. A category is its index.

    Numbers are converted to the variable's canonical unit, which is recorded in `tables.units`.

    Args:
        lenient: The variables whose unknown categories are excluded instead of rejected.

    Raises:
        InputError: A value is unreadable, in another unit or contradicted, unless `tables` collects problems.
    """
    # The variables of a long table have disjoint rows, so their order affects no row's status.
    is_independent = tables.problems is None and all(
        part.wide_names.isdisjoint(env.priced) for part in tables.parts
    )
    concurrent_names = env.priced if is_independent else ()
    values = {
        name: _read_variable(tables, env, name, name in lenient)
        for name in env.variables
        if name not in concurrent_names
    }
    with ThreadPoolExecutor(THREAD_COUNT) as pool:
        results = pool.map(lambda name: _read_variable(tables, env, name, name in lenient), concurrent_names)
        return values | dict(zip(concurrent_names, results, strict=True))


def _read_variable(tables: JoinedTables, env: RecordedEnv, name: str, is_lenient: bool) -> Observations:
    if name == AGE and env.birth:
        return _read_ages(tables, env.birth)
    if categories := env.categories.get(name):
        observations = _read_categories(tables, name, categories, is_lenient)
    else:
        observations = _read_numbers(tables, env, name)
    if not tables.has_start.all():
        observations = observations.exclude(
            ~tables.has_start[observations.patient], "a patient without a start"
        )
    if name in env.fixed:
        observations = observations.move_to_start()
    observations = observations.exclude(np.isnan(observations.time), "no time").drop_duplicates()
    observations = _drop_conflicts(tables, env, name, observations)
    return _trim_history(observations, None if name in env.free else env.max_age)


def _drop_invalid(
    tables: JoinedTables,
    name: str,
    observations: Observations,
    is_invalid: Array,
    kind: Literal["unreadable", "unit", "conflict"],
    get_reason: Callable[[int], str],
) -> Observations:
    """Raise InputError for the first invalid observation, or record each as a problem and drop it."""
    for index in map(int, np.flatnonzero(is_invalid)):
        cell, reason = observations.format_cell(index), get_reason(index)
        if tables.problems is None:
            count = f" ({is_invalid.sum():,} such rows)" * (kind != "conflict" and int(is_invalid.sum()) > 1)
            raise InputError(f"{cell}{count} {reason}")
        patient, time = int(observations.patient[index]), float(observations.time[index])
        tables.problems.append(Problem(patient, time, name, kind, f"{cell} {reason}"))
    reasons = {"unreadable": "an unreadable value", "unit": "another unit", "conflict": "a conflicting value"}
    return observations.exclude(is_invalid, reasons[kind])


def _read_categories(
    tables: JoinedTables, name: str, categories: Sequence[str], is_lenient: bool
) -> Observations:
    def encode_view(_: SourceTable, view: ColumnView) -> Array:
        column = view.data.encode()
        return column.expand(encode_categories(column.texts.tolist(), categories))

    observations = Observations.convert(tables.find_values(name, categories), encode_view)
    if is_lenient:
        return observations.exclude(observations.value < 0, "a text that too few training patients have")
    reason = f"is none of the `categories` of {name} ({', '.join(categories)}), and is not under `missing`"
    return _drop_invalid(tables, name, observations, observations.value < 0, "unreadable", lambda _: reason)


def _read_numbers(tables: JoinedTables, env: RecordedEnv, name: str) -> Observations:
    remedy = f"list it under `missing`, or all the values of {name} under `categories`"

    def parse_view(_: SourceTable, view: ColumnView) -> Array:
        if tables.problems is None or view.parsed_numbers.is_ambiguous.any():  # ambiguity concerns the file
            return view.to_numbers(remedy)
        return view.data.expand(view.parsed_numbers.value)

    observations = Observations.convert(tables.find_values(name), parse_view)
    is_unreadable = ~np.isfinite(observations.value)
    observations = _drop_invalid(
        tables, name, observations, is_unreadable, "unreadable", lambda _: "is not a number"
    )

    unit, values, other_unit = convert_units(name, observations, env)
    if unit:
        tables.units[name] = unit

    def describe_unit(index: int) -> str:
        return (
            f"is in {other_unit[index]}, but {name} is in {unit}; add `units: {{{name}: {unit}}}` and "
            f"`conversions: {{{name}: {{{other_unit[index]}: FACTOR}}}}`, or exclude those rows with `where`"
        )

    if values is not observations.value:
        observations = replace(observations, value=values)
        observations = _drop_invalid(
            tables, name, observations, other_unit.astype(bool), "unit", describe_unit
        )
        observations = observations.exclude(np.isnan(observations.value), "no unit, among several")
    if limits := env.valid.get(name):
        is_valid = observations.value > (-np.inf if limits.above is None else limits.above)
        is_valid &= observations.value < (np.inf if limits.below is None else limits.below)
        tables.invalid_counts[name] = int((~is_valid).sum())
        observations = observations.exclude(~is_valid, "outside the `valid` range")
    return observations


def _drop_conflicts(
    tables: JoinedTables, env: RecordedEnv, name: str, observations: Observations
) -> Observations:
    layouts = [part.layout for part, _ in observations.sources]
    static_labels = [layout.label for layout in layouts if not layout.time]
    # Training averages the numbers of a long table; a plan must not rest on the mean of two results.
    averages_long_tables = name not in env.categories and tables.problems is None
    is_averaged = np.array(
        [
            bool(layout.time and (layout.duplicates == "mean" or (layout.variable and averages_long_tables)))
            for layout in layouts
        ],
        dtype=bool,
    )
    if name in env.fixed:
        is_averaged[:], remedy = False, f"{name} changes, so take it out of `fixed`"
    elif not static_labels:
        remedy = "for one patient and time, `duplicates: mean` takes their mean"
    elif len(static_labels) == len(layouts):
        remedy = "name the table's `time`"
    else:
        raise InputError(
            f"{name} is in {static_labels[0]}, where it would count from time 0, and in a table with times; "
            "`rename` the one that is not meant, or list it under `fixed`"
        )

    def describe_conflict(index: int) -> str:
        return f"contradicts {observations.format_cell(index - 1)}; {remedy}"

    is_conflict = observations.find_conflicts(is_averaged)
    return _drop_invalid(tables, name, observations, is_conflict, "conflict", describe_conflict)


def _trim_history(observations: Observations, max_age: float | None) -> Observations:
    """Keep only the latest value up to time 0: for `max_age`, or without that as a value at time 0."""
    time = observations.time
    if not (time < 0).any():
        return observations
    visit = np.cumsum(mark_group_starts(observations.patient, time))
    latest_visit = np.zeros(observations.patient.max() + 1, dtype=int)
    np.maximum.at(latest_visit, observations.patient, visit * (time <= 0))
    is_stale = (visit < latest_visit[observations.patient]) | (max_age is not None and time < -max_age)
    observations = observations.exclude(is_stale, "before the start")
    return replace(observations, time=observations.time.clip(min=0)) if max_age is None else observations


def _read_ages(tables: JoinedTables, birth: str) -> Observations:
    env, calendar = tables.env, tables.calendar

    def compute_ages(part: SourceTable, view: ColumnView) -> Array:
        times = time_alignment.read_times(part, view, env)
        if calendar.kind == "numbers" or (times.kind == "numbers" and not tables.is_legacy):
            raise InputError(f"{view.format_cell()}: ages need dates, in `birth` and in `start`")
        patient = part.patient[view.rows]
        elapsed = times.value if times.kind == "numbers" else calendar.compute_elapsed(times, patient)
        ages: Array = -elapsed * get_unit_seconds(env.time_unit) / get_unit_seconds("years")
        if times.has_short_year.any() and not tables.is_legacy:
            is_ambiguous = times.has_short_year & (ages % 100 <= MAX_CENTENARIAN_AGE - 100)
            if is_ambiguous.any():
                cell = view.format_cell(int(is_ambiguous.argmax()))
                raise InputError(
                    f"{cell} may be the birth of a child or of a centenarian; years need four digits"
                )
            ages = np.where(times.has_short_year, ages % 100, ages)  # the latest century before the start
        return ages

    births = Observations.convert(tables.find_times(birth, "birth")[0], compute_ages).move_to_start()
    births = births.exclude(np.isnan(births.value), "a patient without a start").drop_duplicates()
    births.require_agreement("a patient has one date of birth")
    births.reject(births.value < 0, "is a birth after the start")
    if env.max_years_of_age:
        return replace(births, value=births.value.clip(max=env.max_years_of_age))
    if not tables.is_legacy:
        births.reject(
            births.value > MAX_HUMAN_AGE,
            f"gives an age above {MAX_HUMAN_AGE}; if high ages are masked, add `max_years_of_age: 90`, "
            "and otherwise list the date under `missing`",
        )
    return births
