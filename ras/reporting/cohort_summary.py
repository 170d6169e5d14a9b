"""The cohort summary that `ras check` prints."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd

from ras.config.environments import RecordedEnv
from ras.config.names import format_names, normalise_category
from ras.config.rules import Rules
from ras.data.censoring import CENSORED, COMPETING, EVENT
from ras.data.cohort import Cohort
from ras.data.records import mark_group_starts
from ras.data.splits import compute_fingerprint
from ras.ingest.ingestion_report import IngestionReport
from ras.ingest.source_table import USED
from ras.reporting.rendering import format_cell


def format_cohort_summary(
    cohort: Cohort, rules: Rules, report: IngestionReport | None, split_summary: str
) -> str:
    """Return the patients, rows, variables, outcome and recorded cost of `cohort` as text.

    Args:
        report: None for a simulated cohort.
        split_summary: How many patients train, validate and test.
    """
    with ThreadPoolExecutor() as pool:  # each section takes a pass over all records
        recorded_care = None if cohort.simulated else pool.submit(_format_recorded_care, cohort, rules)
        variables = pool.submit(lambda: pd.DataFrame(_describe_variables(cohort, rules, report)))
        sections = [
            [f"{len(cohort):,} patients: {split_summary}", *_format_patients(cohort, rules, report)],
            list(_format_rows(report)) if report else [],
            [variables.result().to_string(index=False)],
            [*_format_outcome(cohort, rules), *(_format_outcome_values(report, rules) if report else ())],
            [recorded_care.result()] if recorded_care else [],
        ]
    return "\n\n".join("\n".join(lines) for lines in sections if lines)


def _format_patients(cohort: Cohort, rules: Rules, report: IngestionReport | None) -> Iterator[str]:
    stay_counts = pd.Series(cohort.persons).value_counts()
    if len(stay_counts) < len(cohort):
        yield f"  stays of {len(stay_counts):,} persons, up to {stay_counts.max():,} each, split by person"
    for reason, count in report.excluded_patients.items() if report else ():
        yield f"  left out: {count:,} ({reason})"
    unit, wait = rules.time_unit, rules.wait
    shortest, median, longest = map(format_cell, np.quantile(cohort.follow_up, [0, 0.5, 1]))
    yield f"  without any value: {len(cohort) - mark_group_starts(cohort.records.patient).sum():,}"
    yield f"  follow-up: {shortest} to {longest} {unit}, median {median}"
    yield f"  waits on offer: {wait.min:g} to {rules.longest_wait:g} {unit}, in steps of {wait.step:g}"
    yield f"  fingerprint: {compute_fingerprint(cohort)[:12]}"


def _format_rows(report: IngestionReport) -> Iterator[str]:
    for label, statuses in report.rows.items():
        yield f"{label}: {statuses.total():,} rows, {statuses[USED]:,} used"
        yield from (
            f"  left out: {count:,} ({reason})" for reason, count in statuses.most_common() if reason != USED
        )
        if count := report.date_only_rows[label]:
            yield f"  {count:,} without a time of day count from the end of their day"
    if report.unnamed_variables:
        yield f"Variables that the cohort does not name: {format_names(report.unnamed_variables)}"


def _describe_variables(
    cohort: Cohort, rules: Rules, report: IngestionReport | None
) -> Iterator[dict[str, str]]:
    records, units = cohort.records, rules.units if isinstance(rules, RecordedEnv) else {}
    order = np.argsort(records.column.astype(np.min_scalar_type(len(rules.columns))), kind="stable")
    rows_by_column = np.split(order, np.cumsum(np.bincount(records.column, minlength=len(rules.columns))))
    for name in rules.variables:
        rows = rows_by_column[first_column := rules.columns.index(name)]
        if categories := rules.categories.get(name):
            distribution = ", ".join(
                f"{category} {records.value[rows_by_column[column]].sum():,.0f}"
                for column, category in enumerate(categories, first_column)
            )
        elif len(rows):
            values = np.sort(records.value[rows])
            median = values[[(len(values) - 1) // 2, len(values) // 2]].mean()
            distribution = (
                f"{' / '.join(map(format_cell, (values[0], median, values[-1])))} {units.get(name, '')}"
            )
        else:
            distribution = "none"
        yield {
            "variable": name,
            "from": ", ".join(test for test, spec in rules.tests.items() if name in spec.variables) or "free",
            "cells": f"{report.cell_counts.get(name, len(rows)) if report else len(rows):,}",
            "values": f"{len(rows):,}",
            "patients": f"{mark_group_starts(records.patient[rows]).sum():,}",
            "least / median / most": "; ".join(
                [distribution.strip(), *(_format_notes(report, name) if report else ())]
            ),
        }


def _format_notes(report: IngestionReport, name: str) -> Iterator[str]:
    notes = {
        "with < or > read as their limit": report.bound_counts,
        "marked as missing": report.missing_code_counts,
        "outside the valid range": report.invalid_counts,
    }
    yield from (f"{counts[name]:,} {note}" for note, counts in notes.items() if counts[name])
    if count := report.by_person_counts[name]:
        yield f"{report.cell_counts[name] - count:,} by id, {count:,} by person and time"


def _format_outcome(cohort: Cohort, rules: Rules) -> Iterator[str]:
    is_labelled, weights = cohort.labelled, cohort.weights
    yield f"Outcome, at {is_labelled.sum():,} labelled times of {is_labelled.any(axis=1).sum():,} patients:"
    for index, name in enumerate(rules.classes):
        has_class = is_labelled & (cohort.labels == index)
        share = weights[has_class].sum() / max(weights.sum(), 1)
        yield f"  {name}: {share:.1%} of the times, {has_class.any(axis=1).sum():,} patients"
    if not cohort.censoring:
        return
    counts = np.bincount(cohort.censoring.kind, minlength=3)
    competing = f", {counts[COMPETING]:,} a competing event" * bool(counts[COMPETING])
    yield f"  {counts[EVENT]:,} patients have the event{competing}, and {counts[CENSORED]:,} are censored"
    if weights[:, 0].any():
        has_event = cohort.labels[:, 0] == 1
        rate = np.average(has_event, weights=weights[:, 0])
        window = f"{cohort.censoring.within:g} {rules.time_unit}"
        yield f"  {has_event.sum():,} have it within {window} of the start, a rate of {rate:.1%}"
    unlabelled_count = (cohort.is_followed(cohort.times) & ~is_labelled).sum()
    yield f"  {unlabelled_count:,} times have no label, because follow-up ends within their window"


def _format_outcome_values(report: IngestionReport, env: Rules) -> Iterator[str]:
    """List every value of the outcome, since one that `equals` omits counts as no event."""
    if not isinstance(env, RecordedEnv):
        return
    roles = dict.fromkeys(map(normalise_category, env.outcome.equals), "the event")
    roles |= dict.fromkeys(map(normalise_category, env.outcome.competing or ()), "a competing event")
    for role in ("the event", "a competing event", "no event"):
        if values := [
            f"{text} ({count:,} rows)"
            for text, count in report.outcome_values.items()
            if roles.get(normalise_category(text), "no event") == role
        ]:
            yield f"  read as {role}: {format_names(values)}"


def _format_recorded_care(cohort: Cohort, rules: Rules) -> str:
    cost, visit_count = cohort.compute_recorded_care(rules)
    return f"Recorded care costs {format_cell(cost)} per patient, in {visit_count:.1f} visits with tests"
