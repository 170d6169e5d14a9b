"""Number parsing for the notations of laboratories and spreadsheets: 2.5, 2,5, 1 700, >1700."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from ras.arrays import Array
from ras.config.table_layout import FileOptions

AMBIGUITY_MESSAGE = (
    "may hold a decimal mark or a thousands mark; say which with `decimal: point` or `decimal: comma`"
)
BOUND_PATTERN = r"(?:[<>]=?|[≤≥])\s*"
GROUP_SEPARATORS = "' \u2019\u00a0\u2009\u202f"
WITH_UNIT_PATTERN = rf"[$€£] ?[\d.,]+|(?:{BOUND_PATTERN})?-?[\d.,]+ ?[^\d\s.,:/-][^\d\s]*\d?"
AMBIGUOUS_PATTERN = r"[-+]?[1-9][0-9]{0,2}[.,][0-9]{3}"  # 1.234 and 1,234
PLAIN_PATTERN, INTEGER_PATTERN = r"-?[0-9]+(?:\.[0-9]+)?", "-?[0-9]+"
FULL_WIDTH_TO_ASCII = {code + 0xFEE0: code for code in range(0x21, 0x7F)} | {0x3000: 0x20}
EVIDENCE_BATCH_SIZE = 10_000


def _build_number_pattern(decimal_mark: str, thousands_mark: str) -> str:
    groups = "|".join(rf"(?:[{marks}][0-9]{{3}})+" for marks in (thousands_mark, GROUP_SEPARATORS))
    integer = rf"(?:[0-9]+|[1-9][0-9]{{0,2}}(?:{groups}))"
    return rf"[-+]?(?:{integer}(?:[{decimal_mark}][0-9]*)?|[{decimal_mark}][0-9]+)(?:[eE][-+]?[0-9]{{1,3}})?"


POINT_PATTERN, COMMA_PATTERN = _build_number_pattern(".", ","), _build_number_pattern(",", ".")


class Notation(NamedTuple):
    """Whether the mark in 1.234, and the mark in 1,234, is decimal; None where that is unknown."""

    is_point_decimal: bool | None
    is_comma_decimal: bool | None


class ParsedNumbers(NamedTuple):
    """Arrays of one shape."""

    value: Array  # NaN for text that is not a number
    is_bound: Array  # written as a limit, such as >1700
    is_ambiguous: Array


def infer_notation(columns: Iterable[pd.Series], separator: str | None, options: FileOptions) -> Notation:
    """Infer a table's notation from the numbers in its text `columns` that have only one reading.

    Args:
        separator: The file's delimiter, or None for a typed format.
    """
    if options.decimal:
        return Notation(options.decimal == "point", options.decimal == "comma")
    has_points = has_commas = False
    for texts in columns:
        has_points = has_points or _proves_decimal_mark(texts, ".", POINT_PATTERN, COMMA_PATTERN)
        has_commas = has_commas or _proves_decimal_mark(texts, ",", COMMA_PATTERN, POINT_PATTERN)
    if separator is None:  # numeric cells are formatted with points, which prove nothing about text cells
        return Notation(None, True) if has_commas else Notation(True, None)
    if not has_points and not has_commas:
        stored_mark = options.get_stored_convention(separator, "point", "comma")
        has_points, has_commas = stored_mark == "point", stored_mark == "comma"
    if has_points != has_commas:
        return Notation(has_points, has_commas)
    return Notation(None if has_commas or separator == ";" else True, None)


def parse_numbers(texts: pd.Series, notation: Notation) -> ParsedNumbers:
    """Parse trimmed `texts`. The result has their shape."""
    is_plain = texts.str.fullmatch(PLAIN_PATTERN if notation.is_point_decimal else INTEGER_PATTERN).to_numpy()
    parsed = ParsedNumbers(np.full(len(texts), np.nan), *np.zeros((2, len(texts)), dtype=bool))
    parsed.value[is_plain] = _cast_to_float(texts[is_plain])
    if not is_plain.all():
        for array, others in zip(parsed, _parse_formatted(texts[~is_plain], notation), strict=True):
            array[~is_plain] = others
    return parsed


def convert_numbers(values: pa.Array) -> ParsedNumbers:
    """Convert an integer, float or decimal array to float64. The float32 1.1 equals the text 1.1."""
    if not (pa.types.is_integer(values.type) or values.type == pa.float64()):
        values = values.cast(pa.string())
    value = values.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
    return ParsedNumbers(value, *np.zeros((2, len(values)), dtype=bool))


def convert_full_width(texts: pd.Series) -> pd.Series:
    """Replace full-width characters by ASCII. NFKC would also turn 10² into 102."""
    is_ascii = texts.str.isascii()
    return (
        texts
        if is_ascii.all()
        else texts.where(is_ascii, texts[~is_ascii].str.translate(FULL_WIDTH_TO_ASCII))
    )


def _proves_decimal_mark(texts: pd.Series, mark: str, pattern: str, other_pattern: str) -> bool:
    candidates = texts[texts.str.contains(mark, regex=False)]
    batches = (
        candidates.iloc[start : start + EVIDENCE_BATCH_SIZE]
        for start in range(0, len(candidates), EVIDENCE_BATCH_SIZE)
    )
    return any(
        (batch.str.fullmatch(pattern) & ~batch.str.fullmatch(other_pattern)).any() for batch in batches
    )


def _parse_formatted(texts: pd.Series, notation: Notation) -> ParsedNumbers:
    texts = convert_full_width(texts)
    is_bound = texts.str.match(BOUND_PATTERN).to_numpy()
    texts = texts.str.replace(f"^{BOUND_PATTERN}", "", regex=True).str.replace("\u2212", "-")
    fits_point, fits_comma, fits_both, has_comma = (
        texts.str.fullmatch(pattern).to_numpy()
        for pattern in (POINT_PATTERN, COMMA_PATTERN, AMBIGUOUS_PATTERN, ".*,.*")
    )
    is_point_decimal, is_comma_decimal = notation
    is_ambiguous = fits_both & np.where(has_comma, is_comma_decimal is None, is_point_decimal is None)
    uses_comma = fits_comma & ~fits_point
    uses_comma |= fits_both & np.where(has_comma, bool(is_comma_decimal), not is_point_decimal)
    value = np.full(len(texts), np.nan)
    for mask, thousands_mark in ((fits_point & ~uses_comma, ","), (uses_comma, ".")):
        digits = texts[mask].str.replace(f"[{thousands_mark}{GROUP_SEPARATORS}+]", "", regex=True)
        value[mask] = _cast_to_float(digits.str.replace(",", "."))
    return ParsedNumbers(value, is_bound & ~np.isnan(value), is_ambiguous)


def _cast_to_float(texts: pd.Series) -> Array:
    return np.asarray(pa.array(texts, pa.large_string()).cast(pa.float64()))
