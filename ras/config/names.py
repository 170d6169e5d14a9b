"""Equivalence of column names, variable codes and category values."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterable
from functools import lru_cache

YES, NO = ("1", "yes", "y", "true", "t"), ("0", "no", "n", "false", "f")


@lru_cache(maxsize=100_000, typed=True)
def fold_name(name: object) -> str:
    """Return `name` without letter case, spaces, underscores and a final dot. Other punctuation stays."""
    text = unicodedata.normalize("NFKC", re.sub("[\u200b\ufeff]", "", str(name))).casefold().strip()
    text = text.removesuffix(".")
    return "_".join(re.sub(r"[\s_]", "", part) for part in re.split(r"(?<=\d)[\s_]+(?=\d)", text))


@lru_cache(maxsize=100_000, typed=True)
def normalise_name(name: object) -> str:
    """Return `fold_name(name)` without dots and dashes.

    A separator between digits and a final minus sign are kept: 250.1 is not 25.01, and CD4- is not CD4.
    """
    parts = re.split(r"(?<=\d)[_.\-]+(?=\d)", fold_name(name))
    return ".".join(re.sub(r"\.|-(?!$)", "", part) for part in parts).removeprefix("-")


def match_names(spellings: Iterable[str], names: Collection[str]) -> dict[str, list[str]]:
    """Return the `spellings` that denote each of `names`; a name without any is omitted.

    Spellings that differ from a name in punctuation match only if none differs in case and spacing alone,
    and if they do not denote another name. The caller must check them for ambiguity.
    """
    folded_names = set(map(fold_name, names))
    strict_matches, loose_matches = defaultdict(list), defaultdict(list)
    for spelling in spellings:
        if fold_name(spelling) in folded_names:
            strict_matches[fold_name(spelling)].append(spelling)
        else:
            loose_matches[normalise_name(spelling)].append(spelling)
    matches = {name: strict_matches[fold_name(name)] or loose_matches[normalise_name(name)] for name in names}
    return {name: matching for name, matching in matches.items() if matching}


def normalise_category(category: object) -> str:
    """Return `category` without letter case, extra spaces or a decimal zero. TRUE becomes 1, and FALSE 0."""
    text = " ".join(unicodedata.normalize("NFKC", str(category)).casefold().split())
    if re.fullmatch(r"-?\d([.,]\d+)?e[-+]\d\d", text):
        text = repr(float(text.replace(",", ".")))
    return {"true": "1", "false": "0"}.get(text) or re.sub(r"^(-?\d+)[.,]0+$", r"\1", text)


def format_names(names: Iterable[object], max_count: int = 30) -> str:
    """Return the first `max_count` of `names`, comma-separated, and the number of the others."""
    texts = list(map(str, names))
    return ", ".join(texts[:max_count]) + f" and {len(texts) - max_count:,} more" * (len(texts) > max_count)
