"""Patient subgroups, defined by the first recorded value of free variables."""

from collections.abc import Iterator, Sequence
from difflib import get_close_matches
from itertools import pairwise

import numpy as np
import pandas as pd

from ras.arrays import Array
from ras.config.rules import Rules
from ras.data.cohort import Cohort
from ras.data.records import mark_group_starts
from ras.errors import InputError

QUANTILE_COUNT = 4  # of a numeric variable; one with at most this many distinct values is split by value


def assign_subgroups(cohort: Cohort, rules: Rules, names: Sequence[str] | None) -> dict[str, Array]:
    """Return a membership mask, shape [patient], for each non-empty subgroup.

    Args:
        cohort: The patients to group.
        rules: Their variables.
        names: Free variables, in any letter case. None selects those that vary between patients and are
            constant within each, such as age and sex.

    Raises:
        InputError: If a name is not a free variable.
    """
    records = cohort.records
    is_first = mark_group_starts(records.patient, records.column)
    if names is None:
        is_change = ~is_first & mark_group_starts(records.value)
        time_varying = {rules.columns[column] for column in np.unique(records.column[is_change])}
        value_counts = pd.Series(records.value[is_first]).groupby(records.column[is_first]).nunique()
        informative = {rules.columns[column] for column in value_counts.index[value_counts > 1]}
        names = [name for name in rules.free if name in informative - time_varying]
    records = records.where(is_first & (records.column < rules.free_column_count))
    first_values = np.full((len(cohort), rules.free_column_count), np.nan)
    first_values[records.patient, records.column] = records.value

    subgroups = {}
    for name in (_resolve_free_variable(rules, name) for name in names):
        columns = first_values[:, [column == name for column in rules.columns[: rules.free_column_count]]]
        strata = [*_stratify(columns, rules.categories.get(name)), ("unknown", np.isnan(columns[:, 0]))]
        for label, is_member in strata:
            if is_member.any():
                subgroups[f"{name}: {rules.meanings.get(name, {}).get(label, label)}"] = is_member
    return subgroups


def _resolve_free_variable(rules: Rules, name: str) -> str:
    variables = {variable.casefold(): variable for variable in rules.free}
    if name.casefold() not in variables:
        suggestions = get_close_matches(name, rules.free, 1) or rules.free or ["none"]
        raise InputError(f"subgroups: {name} is not a free variable; available: {', '.join(suggestions)}")
    return variables[name.casefold()]


def _stratify(columns: Array, categories: Sequence[str] | None) -> Iterator[tuple[str, Array]]:
    """Yield each stratum's label and mask, from one variable's `columns`, shape [patient, column]."""
    values = columns[:, 0]
    distinct_values = np.unique(values[~np.isnan(values)])
    if categories:
        category_indices = np.where(np.isnan(values), -1, columns.argmax(axis=1))
        yield from ((category, category_indices == index) for index, category in enumerate(categories))
    elif len(distinct_values) <= QUANTILE_COUNT:
        yield from ((f"{value:g}", values == value) for value in distinct_values)
    else:
        probabilities = np.arange(1, QUANTILE_COUNT) / QUANTILE_COUNT
        edges = np.unique(np.nanquantile(values, probabilities, method="lower"))
        yield f"up to {edges[0]:.4g}", values <= edges[0]
        for low, high in pairwise(edges):
            yield f"over {low:.4g}, up to {high:.4g}", (values > low) & (values <= high)
        yield f"over {edges[-1]:.4g}", values > edges[-1]
