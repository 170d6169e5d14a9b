"""Maps named variables to the numbered columns of an environment."""

from collections.abc import Callable, Iterable, Sequence

import numpy as np
import pandas as pd

from ras.arrays import Array
from ras.config.names import match_names, normalise_category
from ras.config.rules import Rules
from ras.data.records import Records
from ras.errors import InputError


def find_first_columns(names: pd.Series, rules: Rules) -> Array:
    """Return the first column of each of `names`, in any spelling; -1 if it is no variable of `rules`."""
    codes, distinct = pd.factorize(names)
    spellings = list(map(str, distinct))
    matches = match_names(spellings, rules.variables)
    columns = {spelling: rules.columns.index(name) for name in matches for spelling in matches[name]}
    return np.array([*(columns.get(spelling, -1) for spelling in spellings), -1])[codes]


def encode_categories(texts: Iterable[object], categories: Sequence[str]) -> Array:
    """Return the index of each of `texts` in `categories`, or -1."""
    indices = {normalise_category(category): index for index, category in enumerate(categories)}
    return np.array([indices.get(normalise_category(text), -1) for text in texts], dtype=int)


def parse_records(
    patient: Array, column: Array, time: Array, value: Array, rules: Rules, locate: Callable[[int], str]
) -> Records:
    """Return the records of `value`s that are numbers, categories or missing. All arrays have shape [row].

    Raises:
        InputError: A value is none of those; `locate` describes its row.
    """

    def reject_rows(rows: Array, reason: str) -> None:
        if len(rows):
            variable = rules.columns[column[rows[0]]]
            raise InputError(f"{locate(int(rows[0]))}: {variable} '{value[rows[0]]}' {reason}")

    is_present = ~pd.isna(value)
    number = np.array(pd.to_numeric(value, errors="coerce"), dtype=float)
    for name in rules.categories.keys() & set(rules.variables):
        rows = np.flatnonzero((column == rules.columns.index(name)) & is_present)
        codes, distinct = pd.factorize(value[rows])
        number[rows] = encode_categories(distinct, rules.categories[name])[codes]
        reject_rows(rows[number[rows] < 0], f"is not one of {', '.join(rules.categories[name])}")
    reject_rows(np.flatnonzero(is_present & ~np.isfinite(number)), "is not a number")
    return expand_to_columns(patient, column, time, number, rules)


def expand_to_columns(patient: Array, column: Array, time: Array, number: Array, rules: Rules) -> Records:
    """Return records with each number in its variable's column, and each category index one-hot encoded."""
    numeric = ~np.array([name in rules.categories for name in rules.columns])[column]
    if numeric.all():
        return Records.from_rows(patient, column, time, number)
    parts = [(patient[numeric], column[numeric], time[numeric], number[numeric])]
    for name in rules.categories.keys() & set(rules.variables):
        rows = np.flatnonzero(column == rules.columns.index(name))
        for offset in range(len(rules.categories[name])):
            match = np.where(np.isnan(number[rows]), np.nan, number[rows] == offset)
            parts.append((patient[rows], column[rows] + offset, time[rows], match))
    return Records.from_rows(*map(np.concatenate, zip(*parts, strict=True)))
