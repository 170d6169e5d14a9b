"""Finds the header among a table's first rows, and the requested columns in it."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from statistics import median

from ras.config.names import fold_name, match_names, normalise_name
from ras.errors import InputError

MAX_TITLE_ROWS = 100
UNNAMED_PREFIX = "Unnamed: "  # followed by the index, as in pandas


@dataclass(frozen=True)
class ColumnSelection:
    """The columns to read. Without any names, all columns are read.

    Attributes:
        rename: Maps names in the file to requested names.
        includes_unnamed: Whether reading all columns includes those with an empty header cell.
    """

    required: Sequence[str] = ()
    optional: Sequence[str] = ()
    rename: Mapping[str, str] = field(default_factory=dict)
    includes_unnamed: bool = False

    @property
    def selects_all(self) -> bool:
        return not self.required and not self.optional

    def find_header_row(self, rows: Sequence[Sequence[object]]) -> int | None:
        """Return the index of the first best-scoring row, since a title may contain a column's name."""
        scores = [self._score_row(row) for row in rows]
        if not any(scores):
            return None
        best = scores.index(max(scores))
        if not self.selects_all or not best or (previous_score := scores[best - 1]) < 2:
            return best
        number_count = sum(bool(re.fullmatch(r"-?[\d.,]+", str(cell).strip())) for cell in rows[best])
        is_record = number_count >= scores[best] / 2 and previous_score >= scores[best] - 2
        if is_record and not any(score > 1 for score in scores[: best - 1]):
            return best - 1  # the header above this record lacks a name
        later_scores = [score for score in scores[best + 1 :] if score]
        # A previous row as wide as the later ones means that the best row is a record with a surplus cell.
        return None if previous_score >= median(later_scores or [previous_score]) else best

    def find_indices(self, header: Sequence[object], file_name: str) -> dict[str, int]:
        """Return the index in `header` of each selected column that is present.

        Raises:
            InputError: A required column is absent, or a name matches several columns.
        """
        if not self._score_row(header):
            raise self.create_header_error(file_name, [header])
        spellings = [str(cell).strip() for cell in header]
        if self.includes_unnamed:
            spellings = [
                text if normalise_name(text) else f"{UNNAMED_PREFIX}{index}"
                for index, text in enumerate(spellings)
            ]
        for name, matches in match_names(spellings, self.rename).items():
            spellings = [self.rename[name] if text in matches else text for text in spellings]
        names = [*self.required, *self.optional] or list(filter(normalise_name, spellings))
        index_by_spelling, indices = {text: index for index, text in enumerate(spellings)}, {}
        for name, matches in match_names(spellings, names).items():
            if len(matches) > 1:
                written = " and ".join(dict.fromkeys(matches))
                raise InputError(f"{file_name}: the header names the column {name} twice, as {written}")
            indices[name] = index_by_spelling[matches[0]]
        if any(name not in indices for name in self.required):
            raise self.create_header_error(file_name, [header])
        return indices

    def create_header_error(self, file_name: str, rows: Sequence[Sequence[object]]) -> InputError:
        """Return the error for a file in which none of `rows` is a valid header."""

        def score_partial_match(row: Sequence[object]) -> tuple[int, int]:
            keys = self._get_keys(row)
            return sum(normalise_name(name) in keys for name in self.required), sum(map(bool, keys))

        best_row = max(rows, key=score_partial_match, default=[])
        if not any(map(normalise_name, best_row)):
            return InputError(f"{file_name} is empty")
        cells = ", ".join(str(cell)[:30] for cell in best_row[:15]) + (", …" if len(best_row) > 15 else "")
        if self.selects_all:
            return InputError(
                f"{file_name} has a column without a name; this row has a cell in it: {cells!r}"
            )
        absent = [name for name in self.required if normalise_name(name) not in self._get_keys(best_row)]
        absent = absent or [name for name in self.required if fold_name(name) not in map(fold_name, best_row)]
        return InputError(f"{file_name} has no column {', '.join(absent)}; its header seems to be: {cells!r}")

    @cached_property
    def _renamed_keys(self) -> dict[str, str]:
        return {normalise_name(source): normalise_name(target) for source, target in self.rename.items()}

    def _get_keys(self, row: Sequence[object]) -> list[str]:
        return [self._renamed_keys.get(key, key) for key in map(normalise_name, map(str, row))]

    def _score_row(self, row: Sequence[object]) -> int:
        """Return the number of selected names in `row`; 0 if it cannot be the header."""
        keys = self._get_keys(row)
        if self.selects_all:  # pandas and R leave the column of row numbers unnamed
            return sum(map(bool, keys)) + (not any(keys[:1]) and all(keys[1:3]) and any(keys))
        if not set(map(normalise_name, self.required)) <= set(keys):
            return 0
        return len(set(map(normalise_name, (*self.required, *self.optional))) & set(keys))
