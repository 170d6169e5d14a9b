"""Turns a table's `where` conditions into filters for the scan."""

import re
from collections.abc import Mapping
from functools import partial

import numpy as np
import pandas as pd

from ras.arrays import Array
from ras.config.table_layout import Condition
from ras.data.variables import encode_categories
from ras.errors import InputError
from ras.tables import dates
from ras.tables.scan import RowFilter
from ras.tables.table import MISSING_TEXTS, ColumnView


def build_row_filters(conditions: Mapping[str, Condition]) -> list[RowFilter]:
    """Return one filter per column; a row must pass all of them."""
    return [
        RowFilter(name, partial(_evaluate_condition, condition), f"`where` on {name}")
        for name, condition in conditions.items()
    ]


def _evaluate_condition(condition: Condition, view: ColumnView) -> Array:
    passes = ~_is_listed(view, condition.excludes)
    if condition.equals:
        passes &= _is_listed(view, condition.equals)
    for limit, compare in ((condition.above, np.greater), (condition.below, np.less)):
        if limit:
            passes &= compare(*_read_comparable_values(view, limit))
    return passes


def _is_listed(view: ColumnView, texts: tuple[str, ...]) -> Array:
    """Match text as a category, so that the codes 250.1 and 250.10 differ. "" matches a missing value."""
    if not texts:
        return np.zeros(len(view), dtype=bool)
    if view.data.is_text and not any(re.match(r"\d{4}-", text) for text in texts):
        is_listed = view.data.expand(encode_categories(view.data.texts.tolist(), texts) >= 0)
    else:
        is_listed = view.is_in(texts)
    return is_listed | view.is_in(MISSING_TEXTS) if "" in texts else is_listed


def _read_comparable_values(view: ColumnView, limit: str) -> tuple[Array, float]:
    """Return the cells, NaN where missing, and `limit`, as numbers or as local seconds since 1970."""
    values, filled = np.full(len(view), np.nan), view.drop_missing([view.column_name])  # a repeated header
    if re.match(r"\d{4}-", limit):
        limit_value = dates.parse_dates(pd.Series([limit], dtype=str), None, lambda: None).value[0]
        if len(filled) and not filled.holds_dates():
            raise InputError(f"{filled.format_cell()} is not a date, but `where` compares it with {limit}")
        values[filled.rows] = filled.to_times("days").value
    else:
        limit_value = pd.to_numeric(limit, errors="coerce")
        values[filled.rows] = filled.to_numbers(f"`where` compares it with {limit}")
    if np.isnan(limit_value):
        raise InputError(
            f"where.{view.column_name}: {limit} is neither a number nor a date such as 2020-03-01"
        )
    return values, limit_value
