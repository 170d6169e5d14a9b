"""Checking the patient model against hidden values of the validation patients."""

from dataclasses import replace
from itertools import groupby

import numpy as np
import pandas as pd

from ras.arrays import Array
from ras.config.rules import Rules
from ras.data.cohort import Cohort, subsample_cohort
from ras.data.records import Records, mark_group_starts
from ras.data.splits import DevelopmentSplit
from ras.metrics.result_source import VariableQuality, compute_crps, is_covered
from ras.models.result_sampler import ResultSampler

MAX_PATIENTS = 400  # per test
DRAW_COUNT = 19  # the extremes of 19 draws bound a 90% interval
MIN_HIDDEN_VALUES = 20
PERIOD_COUNT = 8
MIN_PATIENTS_PER_PERIOD = 20


def assess_variables(
    sampler: ResultSampler, split: DevelopmentSplit, allow_replay: bool
) -> dict[str, VariableQuality]:
    """Return the quality of each priced variable.

    With `allow_replay`, a variable is replayed unless the model beats carrying its last value forward.
    """
    rules = sampler.rules
    errors = pd.concat(
        _score_hidden_visits(sampler, split.validation, columns) for columns in rules.test_column_mask
    )
    qualities = {}
    for name in rules.priced:
        rows, column = errors[errors["variable"] == name], rules.columns.index(name)
        hidden_count = int((rows["column"] == column).sum())
        crps, carry_forward_error, coverage = (
            float(rows[metric].mean()) if hidden_count >= MIN_HIDDEN_VALUES else None
            for metric in ("crps", "carry_forward_error", "is_covered")
        )
        is_better = crps is not None and carry_forward_error is not None and crps < carry_forward_error
        records = split.training.records.where(split.training.records.column == column)
        qualities[name] = VariableQuality(
            training_records=len(records),
            hidden_values=hidden_count,
            crps=crps,
            carry_forward_error=carry_forward_error,
            coverage=coverage,
            sparse_periods=_find_sparse_periods(records.patient, records.time, rules),
            is_replayed=allow_replay and not is_better,
        )
    return qualities


def _score_hidden_visits(sampler: ResultSampler, cohort: Cohort, test_columns: Array) -> pd.DataFrame:
    """Hide all results of one random visit per patient, and predict those of one test.

    Args:
        test_columns: Boolean [priced column]. Only visits at which one of these is repeated are hidden.
    """
    rules = sampler.rules
    results, _, is_repeat = _find_repeats(sampler, cohort, test_columns)
    cohort = subsample_cohort(cohort.take(np.unique(results.patient[is_repeat])), MAX_PATIENTS)
    results, tick, is_repeat = _find_repeats(sampler, cohort, test_columns)
    candidates = np.random.default_rng(0).permutation(np.flatnonzero(is_repeat))
    hidden_tick = np.zeros(len(cohort), dtype=int)
    hidden_tick[results.patient[candidates]] = tick[candidates]
    is_hidden = tick == hidden_tick[results.patient]
    is_visible = (cohort.records.column < rules.free_column_count) | np.isnan(cohort.records.value)
    is_visible[~is_visible] = ~is_hidden

    samples, start = np.empty((rules.priced_column_count, len(cohort), DRAW_COUNT)), 0
    for block, paths in sampler.iterate_paths(
        replace(cohort, records=cohort.records.where(is_visible)), DRAW_COUNT, seed=0
    ):
        patients = slice(start, start := start + len(block))
        samples[:, patients] = np.take_along_axis(paths, hidden_tick[None, patients, None, None], axis=3)[
            ..., 0
        ]
    rows = np.flatnonzero(is_hidden & is_repeat)
    column, observed = results.column[rows], results.value[rows]
    predicted = sampler.convert_to_scaled(samples)[column - rules.free_column_count, results.patient[rows]]
    return pd.DataFrame(
        {
            "variable": np.array(rules.columns)[column],
            "column": column,
            "crps": compute_crps(predicted, observed),
            "carry_forward_error": np.abs(results.value[rows - 1] - observed),
            "is_covered": is_covered(predicted, observed),
        }
    )


def _find_repeats(
    sampler: ResultSampler, cohort: Cohort, test_columns: Array
) -> tuple[Records, Array, Array]:
    """Return the scaled results, their ticks, and whether each repeats one of `test_columns`."""
    results, tick = sampler.locate_results(cohort.records)
    is_repeat = mark_group_starts(results.patient, results.column, tick) & ~mark_group_starts(
        results.patient, results.column
    )
    return results, tick, is_repeat & test_columns[results.column - sampler.rules.free_column_count]


def _find_sparse_periods(patient: Array, time: Array, rules: Rules) -> tuple[tuple[float, float], ...]:
    """Return the merged periods of the horizon in which too few patients have a record."""
    period_count = min(PERIOD_COUNT, len(rules.ticks) - 1)
    edges = rules.round_times(np.linspace(0, rules.horizon, period_count + 1)).tolist()
    period = (time / rules.horizon * period_count).astype(int).clip(0, period_count - 1)
    patient_counts = np.bincount(
        np.unique(patient * period_count + period) % period_count, minlength=period_count
    )
    groups = groupby(range(period_count), key=lambda index: patient_counts[index] < MIN_PATIENTS_PER_PERIOD)
    sparse_groups = [list(indices) for is_sparse, indices in groups if is_sparse]
    return tuple((edges[indices[0]], edges[indices[-1] + 1]) for indices in sparse_groups)
