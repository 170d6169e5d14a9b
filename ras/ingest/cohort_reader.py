"""Builds a `Cohort` from a definition, with a report that accounts for every row."""

from collections import Counter
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from ras.arrays import Array
from ras.config.environments import RecordedEnv
from ras.config.names import format_names, normalise_category
from ras.config.table_layout import ALL_ENDINGS
from ras.data import splits
from ras.data.cohort import Cohort
from ras.data.features import count_features
from ras.data.records import Records, add_tolerance
from ras.data.variables import encode_categories, expand_to_columns
from ras.errors import InputError
from ras.ingest.categories import infer_categories
from ras.ingest.event_outcome import read_event_outcome, require_stated_competing
from ras.ingest.ingestion_report import IngestionReport
from ras.ingest.joined_tables import JoinedTables
from ras.ingest.observations import Observations
from ras.ingest.outcomes import read_column_outcome
from ras.ingest.persons import require_independent_stays
from ras.ingest.source_table import SourceTable
from ras.ingest.table_loader import SuppliedSources
from ras.ingest.values import read_values
from ras.memory import require_memory
from ras.tables.table import ColumnView

SPLIT_NAMES = {
    **dict.fromkeys(("train", "training"), splits.TRAINING),
    **dict.fromkeys(("validation", "val", "tuning", "dev"), splits.VALIDATION),
    **dict.fromkeys(("test", "held_out"), splits.TEST),
}
BYTES_PER_FEATURE = 10  # per patient and tick: a float32, and the copies that training makes


class IngestedCohort(NamedTuple):
    env: RecordedEnv  # completed from the files: categories, units, codes and which tables hold no input
    cohort: Cohort
    split: Array  # [patient]: TRAINING, VALIDATION or TEST
    report: IngestionReport


def read_cohort(env: RecordedEnv, split_seed: int, supplied: SuppliedSources) -> IngestedCohort:
    """Read the patients of a run, and assign each to a split.

    Raises:
        InputError: The files are invalid or ambiguous, or the definition lacks a key that they require.
    """
    tables = JoinedTables(env, supplied)
    tables.require_inputs(may_lack_rows=env.absent == "allow")
    if not env.person and not tables.is_legacy:
        require_independent_stays(tables.parts)
    split = _assign_splits(tables, split_seed)
    env = infer_categories(tables, (split >= 0) & (split != splits.TEST))
    ingested = _build_cohort(tables, env, split, lenient=env.inferred)
    _validate_outcome_keys(tables, ingested)
    return ingested._replace(env=_complete_definition(env, tables))


def read_site(env: RecordedEnv, supplied: SuppliedSources) -> IngestedCohort:
    """Read another site's patients, with the categories and units of `env`. All are test patients."""
    layouts = tuple(replace(layout, habits=()) for layout in env.records)  # the site has its own conventions
    tables = JoinedTables(replace(env, records=layouts, split=None), supplied)
    tables.require_inputs(may_lack_rows=True)
    return _build_cohort(tables, env, np.full(len(tables.ids), splits.TEST), lenient=())


def _validate_outcome_keys(tables: JoinedTables, ingested: IngestedCohort) -> None:
    outcome, values = ingested.env.outcome, list(ingested.report.outcome_values)
    present = set(map(normalise_category, values))
    if absent := [text for text in outcome.equals if normalise_category(text) not in present]:
        raise InputError(f"outcome.equals: no row has {absent[0]}; the values are {format_names(values, 20)}")
    if outcome.competing is None:
        other_values = [text for text in values if encode_categories([text], outcome.equals)[0] < 0]
        require_stated_competing(ingested.cohort, ingested.env, other_values)
    elif not outcome.equals and outcome.competing:
        present = {
            normalise_category(text)
            for _, view in tables.find_values(outcome.name)
            for text in view.data.texts
        }
    for name in outcome.competing or ():
        if name != ALL_ENDINGS and normalise_category(name) not in present and not tables.holds(name):
            hint = f"; the values are {format_names(values, 20)}" * bool(values)
            raise InputError(
                f"outcome.competing: {name} is no value of {outcome.name}, column or variable{hint}"
            )


def _complete_definition(env: RecordedEnv, tables: JoinedTables) -> RecordedEnv:
    """Add what a run needs to read new records in the same way."""
    layouts = []
    for index, layout in enumerate(env.records):
        parts = [part for part in tables.parts if part.layout is layout]
        conventions = set.intersection(*(part.table.get_conventions() for part in parts))
        holds_input = any(part.holds(name) for part in parts for name in tables.inputs)
        links_persons = any(other.person for other in env.records) and any(
            layout.patient and env.person in part.table.columns for part in parts
        )
        layouts.append(
            replace(
                layout,
                habits=tuple(sorted(conventions)),
                outcome_only=not holds_input and (layout.outcome_only or not links_persons),
                lookup=layout.lookup and replace(layout.lookup, codes=tables.lookup_codes[index]),
            )
        )
    outcome = replace(env.outcome, competing=env.outcome.competing or ())
    return replace(env, records=tuple(layouts), units=dict(sorted(tables.units.items())), outcome=outcome)


def _assign_splits(tables: JoinedTables, split_seed: int) -> Array:
    """Return each patient's split, or -1 for none. All stays of one person share a split."""
    env = tables.env
    if tables.split_column is None:
        test_share = 0 if env.test_site or env.folds else splits.TEST_SHARE
        return splits.assign_splits(tables.persons, split_seed, test_share)

    def encode_split(_: SourceTable, view: ColumnView) -> Array:
        indices = encode_categories(view.data.texts, list(SPLIT_NAMES))
        if env.split:  # MEDS allows further splits, whose patients are left out
            view.reject(indices < 0, f"is no split; choose from {', '.join(SPLIT_NAMES)}")
        return view.data.expand(np.array([*SPLIT_NAMES.values(), -1])[indices])

    tables.require_name(tables.split_column, "split")
    stated = Observations.convert(tables.find_values(tables.split_column), encode_split).mark_consulted()
    split = np.nan_to_num(stated.get_unique(len(tables.ids), "a patient is in one split"), nan=-1).astype(int)
    by_person = replace(stated, patient=pd.factorize(tables.persons)[0][stated.patient])
    by_person.get_unique(len(tables.ids), "all stays of one person are in one split")
    if splits.VALIDATION in split:
        return split
    return np.where(split == splits.TRAINING, splits.assign_splits(tables.persons, split_seed, 0), split)


def _find_absent_patients(tables: JoinedTables) -> dict[str, Array]:
    """Return, per `required` table, the patients who have no row in it."""
    absent: dict[str, Array] = {}
    for part in filter(lambda part: part.layout.required, tables.parts):
        is_absent = absent.setdefault(
            f"no selected row in {part.layout.label}", np.ones(len(tables.ids), dtype=bool)
        )
        is_absent[part.patient[part.rows]] = False
        part.mark_consulted(part.rows)
    return absent


def _build_cohort(
    tables: JoinedTables, env: RecordedEnv, split: Array, lenient: tuple[str, ...]
) -> IngestedCohort:
    patient_count, tick_count = len(tables.ids), len(env.ticks)
    description = f"{patient_count:,} patients over {tick_count} steps"
    remedy = "raise wait.step, or use fewer patients or variables"
    require_memory(
        patient_count * tick_count * (env.priced_column_count + 8) * BYTES_PER_FEATURE, description, remedy
    )
    values = read_values(tables, env, lenient)
    last_record_time = np.fmax.reduce(
        [observations.get_last_time(patient_count) for observations in values.values()]
    )
    tables.require_name(env.outcome.name, "outcome")
    follow_up = (read_event_outcome if env.outcome.event else read_column_outcome)(tables, last_record_time)
    exclusions = _find_absent_patients(tables) | {"no start": ~tables.has_start} | follow_up.exclusions
    exclusions["in no split"] = split < 0
    reasons = np.select(list(exclusions.values()), list(exclusions), "")
    if (is_excluded := reasons != "").all():
        raise InputError(f"none of the {patient_count:,} patients is left: {', '.join(np.unique(reasons))}")

    pieces, kept_index, last_time = [], np.cumsum(~is_excluded) - 1, add_tolerance(follow_up.exit_time)
    for name in env.variables:
        observations = values.pop(name)
        observations = observations.exclude(is_excluded[observations.patient], "a patient who is left out")
        observations = observations.exclude(
            observations.time > last_time[observations.patient], "after follow-up"
        )
        observations = observations.exclude(
            observations.time > add_tolerance(env.ticks[-1]), "beyond the horizon"
        )
        patient, column = (
            kept_index[observations.patient],
            np.full(len(observations), env.columns.index(name)),
        )
        pieces.append(
            expand_to_columns(patient, column, observations.time, observations.mark_used().value, env)
        )
    kept = np.flatnonzero(~is_excluded)
    report = IngestionReport.from_tables(tables, env, Counter(reasons[is_excluded].tolist()))
    cohort = Cohort(
        ids=tables.ids[kept],
        persons=tables.persons[kept],
        records=Records.concatenate(pieces),
        follow_up=follow_up.duration[kept],
        times=env.ticks,
        labels=follow_up.labels[kept],
        max_age=env.max_age,
        censoring=follow_up.censoring and follow_up.censoring.take(kept),
    )
    feature_count = cohort.is_followed(env.ticks).sum() * count_features(env, len(env.columns))
    require_memory(
        feature_count * BYTES_PER_FEATURE, f"{description}, with {len(env.columns)} variables,", remedy
    )
    return IngestedCohort(env, cohort, split[kept], report)
