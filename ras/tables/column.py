"""A typed table column: an Arrow array, dictionary-encoded where values repeat."""

import datetime
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ras.arrays import Array
from ras.tables.numbers import AMBIGUOUS_PATTERN

TEXT_TYPE = pa.large_string()
CARDINALITY_SAMPLE_SIZE = 50_000


@dataclass(frozen=True)
class Column:
    """Row i holds `levels[codes[i]]`, so a conversion runs once per level instead of once per row.

    Attributes:
        levels: Values in the file's type. Text is trimmed, and never null.
        indices: Each row's index into `levels`, which are then distinct. None means one level per row.
    """

    levels: pa.Array
    indices: Array | None = None

    @classmethod
    def from_chunks(cls, chunks: Sequence[pa.Array], may_stay_plain: bool = False) -> "Column":
        """Concatenate Arrow arrays. Chunks of different types are converted to text.

        Args:
            may_stay_plain: Skip dictionary encoding for types and texts whose values rarely repeat.
        """
        if not (chunks := [chunk for chunk in chunks if len(chunk)]):
            return cls(pa.array([], TEXT_TYPE), np.zeros(0, dtype=np.int32))
        if any(pa.types.is_dictionary(chunk.type) for chunk in chunks):
            return cls.concatenate([cls._from_dictionary(pc.dictionary_encode(chunk)) for chunk in chunks])
        values = pa.chunked_array(_unify_types(chunks))
        if may_stay_plain and _has_high_cardinality(values):
            return cls(_trim_text(values).combine_chunks())
        encoded = values.dictionary_encode(null_encoding="encode").chunks
        levels, codes = encoded[-1].dictionary, np.concatenate([chunk.indices for chunk in encoded])
        if not is_text_type(levels.type):
            return cls(levels, codes)
        trimmed = _trim_text(levels).dictionary_encode()
        has_merged = len(trimmed.dictionary) < len(levels)
        return cls(trimmed.dictionary, trimmed.indices.to_numpy()[codes] if has_merged else codes)

    @classmethod
    def from_series(cls, values: pd.Series) -> "Column":
        """Return the dictionary-encoded column of a pandas Series."""
        return cls.from_chunks([convert_series(values)])

    @classmethod
    def concatenate(cls, columns: Sequence["Column"]) -> "Column":
        """Return the rows of `columns`, one after another, with one shared dictionary."""
        merged = cls.from_chunks([column.levels for column in columns])
        bounds = pairwise(np.cumsum([0, *(len(column.levels) for column in columns)]))
        codes, row = np.empty(sum(map(len, columns)), dtype=np.int32), 0
        for column, (start, end) in zip(columns, bounds, strict=True):
            codes[row : row + len(column)] = column.expand(merged.codes[start:end])
            row += len(column)
        return cls(merged.levels, codes)

    @classmethod
    def _from_dictionary(cls, array: pa.DictionaryArray) -> "Column":
        levels, indices = array.dictionary, array.indices.cast(pa.int32())
        if indices.null_count:
            indices = indices.fill_null(len(levels))
            levels = pa.concat_arrays([levels, pa.nulls(1, levels.type)])
        return cls(levels, indices.to_numpy()).take(slice(None))

    def __len__(self) -> int:
        return len(self.levels if self.indices is None else self.indices)

    @property
    def codes(self) -> Array:
        """Each row's index into `levels`, shape [row]."""
        return np.arange(len(self.levels)) if self.indices is None else self.indices

    @property
    def is_text(self) -> bool:
        return is_text_type(self.levels.type)

    @property
    def is_numeric(self) -> bool:
        return _is_numeric_type(self.levels.type)

    @cached_property
    def texts(self) -> pd.Series:
        """The levels as text; a null is the empty text. Shape [level]."""
        return pd.Series(format_values(self.levels), dtype=str)

    def is_blank(self) -> Array:
        """Return whether each level is null, NaN or the empty text, shape [level]."""
        if _is_time_type(self.levels.type) and not self.levels.null_count:
            return np.zeros(len(self.levels), dtype=bool)
        is_blank = pc.equal(self.levels, "") if self.is_text else self.levels.is_null(nan_is_null=True)
        return np.asarray(is_blank)

    def expand(self, per_level: pd.Series | Array) -> Array:
        """Map an array of shape [level] to shape [row]."""
        per_row: Array = np.asarray(per_level)
        return per_row if self.indices is None else per_row[self.indices]

    def take(self, rows: Array | slice) -> "Column":
        """Return the column of `rows`, without the levels that do not occur in them."""
        if self.indices is None:
            return Column(self.levels[rows] if isinstance(rows, slice) else self.levels.take(rows))
        codes, is_used = self.indices[rows], np.zeros(len(self.levels), dtype=bool)
        is_used[codes] = True
        if is_used.all():
            return Column(self.levels, codes)
        return Column(self.levels.filter(is_used), (np.cumsum(is_used, dtype=np.int32) - 1)[codes])

    def encode(self) -> "Column":
        """Return the column with distinct levels."""
        return Column.from_chunks([self.levels]) if self.indices is None else self


def is_text_type(data_type: pa.DataType) -> bool:
    return bool(pa.types.is_string(data_type) or pa.types.is_large_string(data_type))


def decode_dictionary(array: pa.Array) -> pa.Array:
    return array.dictionary_decode() if pa.types.is_dictionary(array.type) else array


def convert_series(values: pd.Series) -> pa.Array:
    """Convert a Series to Arrow. Objects, intervals and periods become text."""
    is_category = isinstance(values.dtype, pd.CategoricalDtype)
    if is_category or values.dtype == object or isinstance(values.dtype, pd.IntervalDtype | pd.PeriodDtype):
        try:
            codes, levels = (values.cat.codes, values.cat.categories) if is_category else pd.factorize(values)
        except TypeError:  # unhashable cells, such as lists
            codes, levels = pd.factorize(values.map(str))
        dictionary = (
            convert_series(pd.Series(levels))
            if is_category
            else pa.array(map(_format_object, levels), TEXT_TYPE)
        )
        indices = pa.array(np.asarray(codes, dtype=np.int32), mask=np.asarray(codes) < 0)
        return pa.DictionaryArray.from_arrays(indices, decode_dictionary(dictionary))
    if isinstance(values.dtype, pd.SparseDtype):
        values = pd.Series(values.to_numpy())
    array = pa.array(values, from_pandas=True)
    return array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array


def format_values(values: pa.Array, is_unambiguous: bool = False) -> pa.Array:
    """Return the shortest text that gives each value back; the empty text for a null.

    Args:
        is_unambiguous: Write 1.234 as 1.2340, which no notation reads as a thousand.
    """
    data_type = values.type
    if pa.types.is_duration(data_type) or pa.types.is_nested(data_type):
        texts = ("" if value is None else _format_object(value) for value in values.to_pylist())
        return pa.array(texts, TEXT_TYPE)
    texts = values.cast(TEXT_TYPE)
    if pa.types.is_floating(data_type):
        numbers = values.cast(pa.float64()).to_numpy(zero_copy_only=False)
        # Beyond this limit a float no longer holds every integer; the exponent shows that it may be rounded.
        is_exact = np.abs(numbers) < (2**53 if data_type == pa.float64() else 2**24)
        is_integer = is_exact & (numbers == np.round(numbers))
        integers = pa.array(np.where(is_integer, numbers, 0).astype(np.int64)).cast(TEXT_TYPE)
        texts = pc.if_else(is_integer, integers, pc.if_else(np.isnan(numbers), None, texts))
        texts = pc.if_else(
            is_exact, texts, pc.ascii_upper(pc.replace_substring_regex(texts, r"^(-?\d+)$", r"\1e+00"))
        )
    elif pa.types.is_decimal(data_type):
        texts = pc.replace_substring_regex(texts, r"(\.\d*[1-9])0+$|\.0+$", r"\1")
    if is_unambiguous and _is_numeric_type(data_type):
        texts = pc.replace_substring_regex(texts, f"^({AMBIGUOUS_PATTERN})$", r"\10")
    return texts.fill_null("")


def _is_numeric_type(data_type: pa.DataType) -> bool:
    return any(test(data_type) for test in (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal))


def _is_time_type(data_type: pa.DataType) -> bool:
    return any(test(data_type) for test in (pa.types.is_timestamp, pa.types.is_date, pa.types.is_duration))


def _unify_types(chunks: Sequence[pa.Array]) -> list[pa.Array]:
    data_type, *other_types = {chunk.type for chunk in chunks if chunk.null_count < len(chunk)} or {TEXT_TYPE}
    if other_types or not (
        is_text_type(data_type) or _is_numeric_type(data_type) or _is_time_type(data_type)
    ):
        return [format_values(chunk, is_unambiguous=True) for chunk in chunks]
    return [chunk if chunk.type == data_type else pa.nulls(len(chunk), data_type) for chunk in chunks]


def _has_high_cardinality(values: pa.ChunkedArray) -> bool:
    if not is_text_type(values.type):
        return values.type == pa.float64() or _is_time_type(values.type)
    sample = values[:CARDINALITY_SAMPLE_SIZE].drop_null()
    return len(sample.unique()) > max(0.8 * len(sample), CARDINALITY_SAMPLE_SIZE / 10)


def _trim_text(values: pa.Array | pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    if not is_text_type(values.type):
        return values
    return pc.utf8_trim_whitespace(values).cast(TEXT_TYPE).fill_null("")


def _format_object(value: object) -> str:
    if isinstance(value, datetime.timedelta):
        minutes, seconds = divmod(abs(value.total_seconds()), 60)
        sign = "-" * (value.total_seconds() < 0)
        return f"{sign}{minutes // 60:.0f}:{minutes % 60:02.0f}:{seconds:09.6f}"
    if not isinstance(value, float):
        return str(value)
    if abs(value) >= 2**53:
        return f"{value:.16e}"
    return str(value).removesuffix(".0") + "0" * bool(re.fullmatch(AMBIGUOUS_PATTERN, str(value)))
