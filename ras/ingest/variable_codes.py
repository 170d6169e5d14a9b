"""Matches a long table's variable codes to the cohort's names, through `rename` and `lookup`."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path

import pandas as pd

from ras.config.names import fold_name, format_names, match_names, normalise_name
from ras.config.table_layout import Lookup, TableLayout
from ras.errors import InputError
from ras.ingest.row_filters import build_row_filters
from ras.tables.headers import ColumnSelection
from ras.tables.reader import read_tables
from ras.tables.scan import ScanOptions

FLOAT_SUFFIX_PATTERN = r"^(\d+)[.,]0+$"


class CodeMatcher:
    """Maps the codes of one table to `names`.

    Args:
        lookup_source: The dictionary table, which is read unless the layout already stores its codes.
    """

    def __init__(
        self, layout: TableLayout, names: Sequence[str], lookup_source: Path | pd.DataFrame | None = None
    ) -> None:
        self._layout, self._lookup_codes = layout, {}
        if layout.lookup and layout.lookup.codes is not None:
            self._lookup_codes = layout.lookup.codes
        elif layout.lookup and lookup_source is not None:
            self._lookup_codes = _read_lookup(lookup_source, layout.lookup, layout.rename, names)
        self._present_codes: dict[str, set[str]] = defaultdict(set)
        name_by_key = {normalise_name(name): name for name in names} | {name: name for name in names}
        aliases: dict[str, str | None] = {name: name for name in names}
        aliases |= {code: name for name, codes in self._lookup_codes.items() for code in codes}
        renamed = {
            source: name_by_key.get(target) or name_by_key.get(normalise_name(target))
            for source, target in layout.rename.items()
        }
        renamed_keys = set(map(fold_name, renamed))
        self._aliases = {
            key: name for key, name in aliases.items() if fold_name(key) not in renamed_keys
        } | renamed
        self._keys = {normalise_name(alias) for alias, name in self._aliases.items() if name}

    def may_match(self, code: str) -> bool:
        """Return whether `code` can denote a name. The decision needs all codes; see `match_codes`."""
        return not self._keys.isdisjoint(map(normalise_name, (code, code.removesuffix(".0"))))

    def match_codes(self, codes: Iterable[str]) -> dict[str, str]:
        """Return the name of each of a table's distinct `codes` that has one.

        Raises:
            InputError: Different codes match one name, and neither `rename` nor `lookup.merge` allows it.
        """
        texts = pd.Series(list(codes), dtype=str)
        codes_by_spelling = defaultdict(list)
        for code, spelling in zip(texts, strip_float_suffix(texts), strict=True):
            codes_by_spelling[code if code in self._aliases else spelling].append(code)
        names: dict[str, str] = {}
        for alias, spellings in match_names(codes_by_spelling, self._aliases).items():
            if (name := self._aliases[alias]) is None:
                continue
            if len(set(map(fold_name, spellings))) > 1:
                raise InputError(
                    f"{self._layout.label}: the codes {format_names(spellings)} differ from {alias} in "
                    "punctuation only; write one of them exactly, or map those that are meant with `rename`"
                )
            names |= {code: name for spelling in spellings for code in codes_by_spelling[spelling]}
            if alias in self._lookup_codes.get(name, ()):
                self._present_codes[name].add(alias)
                self._require_one_code(name)
        return names

    def get_lookup_codes(self) -> dict[str, tuple[str, ...]]:
        """Return each name's codes for a run to store: those that the table has, or else all."""
        return {
            name: tuple(sorted(self._present_codes.get(name) or codes))
            for name, codes in self._lookup_codes.items()
        }

    def _require_one_code(self, name: str) -> None:
        lookup, codes = self._layout.lookup, sorted(self._present_codes[name])
        if lookup and len(codes) > 1 and fold_name(name) not in map(fold_name, lookup.merge):
            raise InputError(
                f"{lookup.path} gives the name {name} to the codes {format_names(codes)}; select among them "
                f"with the lookup's `where` or with `rename: {{{codes[0]}: {name}}}`, or, if they measure "
                f"the same quantity, add `merge: [{name}]` to the lookup"
            )


def strip_float_suffix(texts: pd.Series) -> pd.Series:
    """Turn 10001.0 into 10001, unless fractions are significant because some text is like 250.1."""
    if texts.str.fullmatch(r"\d+[.,]\d*[1-9]\d*").any():
        return texts
    return texts.str.replace(FLOAT_SUFFIX_PATTERN, r"\1", regex=True)


def _read_lookup(
    source: Path | pd.DataFrame, lookup: Lookup, rename: dict[str, str], names: Collection[str]
) -> dict[str, tuple[str, ...]]:
    """Return the codes whose label is one of `names`, or is renamed to one."""
    selection = ColumnSelection(
        list(dict.fromkeys([lookup.code, lookup.name, *lookup.where])), (), lookup.rename
    )
    codes_by_label: dict[str, set[str]] = defaultdict(set)
    for table in read_tables(source, selection, lookup, ScanOptions(build_row_filters(lookup.where))):
        codes = strip_float_suffix(pd.Series(table.select(lookup.code).get_texts()))
        for code, label in zip(codes, table.select(lookup.name).get_texts(), strict=True):
            codes_by_label[label].add(code)
    all_codes = set[str]().union(*codes_by_label.values())
    names_with_stated_code = {name for code, name in rename.items() if code in all_codes}
    aliases = {name: name for name in names if name not in names_with_stated_code} | rename
    codes_by_name: dict[str, set[str]] = defaultdict(set)
    for alias, labels in match_names(codes_by_label, aliases).items():
        if aliases[alias] in names:
            codes_by_name[aliases[alias]].update(*(codes_by_label[label] for label in labels))
    name_by_code: dict[str, str] = {}
    for name, codes_of_name in codes_by_name.items():
        for code in codes_of_name:
            if name_by_code.setdefault(code, name) != name:
                raise InputError(
                    f"{lookup.path} names the code {code} both {name_by_code[code]} and {name}; "
                    "select one with the lookup's `where`"
                )
    return {name: tuple(sorted(codes_of_name)) for name, codes_of_name in codes_by_name.items()}
