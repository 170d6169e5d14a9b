"""Convert the cells of the feature table to sparse counts and dense numeric features."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.feature_extraction.text import CountVectorizer

from ras.arrays import Array
from ras.config.labels import LabelFiles
from ras.config.names import normalise_category
from ras.errors import InputError
from ras.labels.column_roles import ColumnRoles
from ras.tables.numbers import WITH_UNIT_PATTERN
from ras.tables.table import Table
from ras.tables.wide import read_numeric_columns

# Thresholds of the type inference; `text=`, `counts=` and `ignore=` override it.
MAX_CATEGORY_COUNT = 20  # more distinct values suggest names or free text
MIN_WORDS_PER_TEXT_CELL = 4  # on average; shorter cells suggest names or codes
MAX_MEDIAN_COUNT = 10  # a higher median suggests a measurement, such as age or pulse
MIN_BINARY_VOCABULARY_SIZE = 10  # fewer 0/1 columns suggest clinical flags, not a bag of words


@dataclass(frozen=True)
class FeatureMatrix:
    """The features of all cases, before preprocessing.

    Attributes:
        counts: Concept or word counts, shape [case, term].
        vocabulary: The names of the columns of `counts`, shape [term].
        numeric: Measurements (NaN where missing) and one-hot categories, shape [case, numeric feature].
        numeric_names: The names of the columns of `numeric`.
        is_text: Whether the terms are words from free text.
        excluded_columns: Table columns that are neither numeric, categorical nor text.
    """

    counts: sparse.csr_array
    vocabulary: Array
    numeric: Array
    numeric_names: list[str] = field(default_factory=list)
    is_text: bool = False
    excluded_columns: list[str] = field(default_factory=list)


def read_long_counts(
    table: Table, roles: ColumnRoles, rows: Array, case_indices: Array, missing: Sequence[str]
) -> FeatureMatrix:
    """Sum a table of (case, concept, count) rows. Without a count column, each row counts once.

    Args:
        table: The feature table. A row without a concept only declares its case.
        roles: Its column roles, with `concept` set.
        rows: The sorted indices of the rows to read, shape [row].
        case_indices: The case of each of `rows`, shape [row].
        missing: Additional missing-value markers.

    Raises:
        InputError: If a count is missing, negative or not a number.
    """
    assert roles.concept
    case_count = case_indices.max() + 1
    concept_cells = table.select(roles.concept, rows).drop_missing(missing)
    concept_indices, vocabulary = pd.factorize(concept_cells.get_texts().str.upper(), sort=True)
    row_counts = np.ones(len(concept_indices))
    if roles.count:
        cells = table.select(roles.count, concept_cells.rows)
        row_counts = cells.to_numbers("long counts require one in each row")
        cells.reject(cells.parsed_numbers.value < 0, "is a negative count; give measurements as a wide table")
    row_cases = case_indices[np.searchsorted(rows, concept_cells.rows)]
    counts = sparse.csr_array((row_counts, (row_cases, concept_indices)), shape=(case_count, len(vocabulary)))
    return FeatureMatrix(counts, vocabulary.to_numpy(), np.empty((case_count, 0)))


def read_wide_features(table: Table, roles: ColumnRoles, rows: Array, settings: LabelFiles) -> FeatureMatrix:
    """Read a table with one row per case, inferring which columns are counts, numbers, categories or text.

    Args:
        table: The feature table.
        roles: Its column roles.
        rows: The row of each case, shape [case].
        settings: Supplies `missing` and `counts`.

    Raises:
        InputError: If a numeric column has a non-numeric cell, a count is negative, or the text has no words.
    """
    numeric = read_numeric_columns(table, roles.untyped, rows, settings.missing)
    text_columns, one_hot_frames, excluded = list(roles.text), [], []
    for name in (name for name in roles.untyped if name not in numeric):
        cells = table.select(name, rows).drop_missing(settings.missing)
        values = cells.data.texts.map(normalise_category).astype(str)
        if 0 < values.nunique() <= min(MAX_CATEGORY_COUNT, len(cells.rows) / 2):
            categories = pd.Series(cells.data.expand(values), cells.rows).reindex(rows).reset_index(drop=True)
            one_hot_frames.append(pd.get_dummies(categories, prefix=name, prefix_sep=" is ", dtype=float))
        elif len(values) and values.str.count(" ").mean() + 1 >= MIN_WORDS_PER_TEXT_CELL:
            text_columns.append(name)
        elif (has_unit := values.str.fullmatch(WITH_UNIT_PATTERN)).sum() > len(values) / 2:
            cells.reject(
                has_unit, "is not a number; move the unit to the header, or list the column in ignore="
            )
        else:
            excluded.append(name)

    no_counts = sparse.csr_array((len(rows), 0))
    matrix = FeatureMatrix(no_counts, np.array([], str), np.empty(0), excluded_columns=excluded)
    if text_columns:
        counts, vocabulary = _count_words(table, text_columns, rows)
        matrix = replace(matrix, counts=counts, vocabulary=vocabulary, is_text=True)
    elif _is_count_matrix(numeric.to_numpy()) if settings.counts is None else settings.counts:
        if len(negative_columns := numeric.columns[(numeric < 0).any()]):
            raise InputError(
                f"counts=true, but the column {negative_columns[0]} of {table.files[0]} has negative numbers"
            )
        numeric = numeric.sort_index(axis=1, key=lambda names: names.str.upper())  # the order of long counts
        counts = sparse.csr_array(numeric.fillna(0).to_numpy(float))
        matrix = replace(matrix, counts=counts, vocabulary=numeric.columns.to_numpy())
        numeric = numeric[[]]
    numeric = pd.concat([numeric, *one_hot_frames], axis=1)
    return replace(matrix, numeric=numeric.to_numpy(float), numeric_names=list(numeric.columns))


def _is_count_matrix(values: Array) -> bool:
    """Tell counts from other integers, such as ages and flags. A pivot table writes its zeros as NaN."""
    filled = np.nan_to_num(values)
    if not values.size or (filled < 0).any() or (filled % 1).any():
        return False
    is_flag_table = filled.shape[1] < MIN_BINARY_VOCABULARY_SIZE and (filled.max(axis=0) <= 1).mean() > 0.5
    if is_flag_table or np.median(filled, axis=0).max() > MAX_MEDIAN_COUNT:
        return False
    has_zeros_in_most_columns = (values == 0).any(axis=0).mean() > 0.5 and not np.isnan(values).any()
    return bool(has_zeros_in_most_columns or (filled == 0).mean() > 0.5)


def _count_words(table: Table, text_columns: list[str], rows: Array) -> tuple[sparse.csr_array, Array]:
    """Return the bag of words of the concatenated `text_columns`, and its vocabulary."""
    vectorizer = CountVectorizer(stop_words="english", strip_accents="unicode", dtype=np.float64)
    documents = zip(*(table.select(name, rows).get_texts() for name in text_columns), strict=True)
    try:
        counts = vectorizer.fit_transform(map(" ".join, documents))
    except ValueError:
        raise InputError(
            f"{table.files[0]} has no words in {', '.join(text_columns)}; list the column in ignore="
        ) from None
    return sparse.csr_array(counts), vectorizer.get_feature_names_out()
