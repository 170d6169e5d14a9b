"""Parse wide column names into region, measure and node, and pair left regions with right ones."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from ras.config.names import normalise_name
from ras.errors import InputError

NO_NODE = -1  # the node of a measurement that is not part of a profile
DEFAULT_MEASURE = "value"  # the measure of a column whose name has none
MIN_PROFILE_NODES = 20  # fewer numbered columns are separate measures, not a profile
# A split must parse this fraction of the names. Otherwise each column is a region, as in FreeSurfer volumes.
MIN_PARSED_FRACTION = 0.8
SEPARATOR_PATTERNS = (r"__+", r"[:|/]", r"[_.]", r"[\s-]+")  # the first that most names contain is used
SPLIT_POSITIONS = (1, -1, 2, -2, 3, -3)  # in words; negative positions count from the end
WORD_PATTERN = r"[A-Z]+(?![a-z])|[A-Z]?[^\W\d_A-Z]+|\d+"
LEFT_WORDS, RIGHT_WORDS = ("left", "l", "lh"), ("right", "r", "rh")
KNOWN_MEASURES = {"fa", "md", "rd", "ad", "mk", "odi", "icvf", "vol", "volume", "thickness", "area", "suvr"}
PLACEHOLDER_PATTERNS = {"{region}": "(.+)", "{measure}": "(.+?)", "{node}": r"(\d+)"}


class MeasurementKey(NamedTuple):
    """Identifies one measurement of a visit. `node` is its position along a tract profile."""

    region: str
    measure: str
    node: int = NO_NODE


def parse_column_names(names: Sequence[str], pattern: str | None) -> dict[str, MeasurementKey]:
    """Map the column names of a wide table to their region, measure and node.

    Args:
        names: The column names.
        pattern: A template such as `{measure}_{region}_{node}`, or None to infer the format.

    Returns:
        The key of each name that matches the format; other names are omitted.

    Raises:
        InputError: `pattern` lacks `{region}`, repeats `{node}` or has an unknown placeholder.
    """
    if pattern:
        return dict(_parse_with_pattern(names, pattern))
    profile_columns = _find_profile_columns(names)
    if len(profile_columns) > len(names) / 2:
        stems = list(dict.fromkeys(stem for stem, _ in profile_columns.values()))
        mentions_measure = KNOWN_MEASURES & set(re.findall(WORD_PATTERN, " ".join(stems).lower()))
        keys_by_stem = _infer_split(stems, allow_unsplit=not mentions_measure)
        profile_keys = {
            name: keys_by_stem[stem]._replace(node=node)
            for name, (stem, node) in profile_columns.items()
            if stem in keys_by_stem
        }
        # Otherwise the numbers identify regions, as in fa_region_17.
        if _count_regions(profile_keys) > 1 or _count_regions(_infer_split(names)) == 1:
            return _infer_split([name for name in names if name not in profile_columns]) | profile_keys
    return _infer_split(names) or _treat_as_regions(names)


def find_bilateral_pairs(regions: Sequence[str]) -> dict[str, tuple[str, str]]:
    """Return each (left, right) pair among `regions`, keyed by the name without the side."""
    left_regions = _index_by_base_name(regions, LEFT_WORDS)
    right_regions = _index_by_base_name(regions, RIGHT_WORDS)
    return {
        base_name: (left_region, right_regions[key][1])
        for key, (base_name, left_region) in left_regions.items()
        if key in right_regions
    }


def _index_by_base_name(regions: Sequence[str], side_words: Sequence[str]) -> dict[str, tuple[str, str]]:
    """Return (base name, region) for each region of one side, keyed by the normalised base name."""
    return {
        normalise_name(base_name): (base_name, region)
        for region in regions
        if (base_name := _remove_side_word(region, side_words))
    }


def _remove_side_word(name: str, side_words: Sequence[str]) -> str | None:
    for word in re.finditer(WORD_PATTERN, name):
        if word[0].lower() in side_words:
            suffix = re.sub(r"^[\W_]+", "", name[word.end() :])
            return (name[: word.start()] + suffix).rstrip(" _.(-")
    return None


def _find_profile_columns(names: Sequence[str]) -> dict[str, tuple[str, int]]:
    """Return (stem, node) for each name, such as `cca_17`, whose stem has `MIN_PROFILE_NODES` or more."""
    numbered = {
        name: (match[1], int(match[2]))
        for name in names
        if (match := re.fullmatch(r"(.*[^\W_])[\W_]+(\d+)", name))
    }
    node_counts = Counter(stem for stem, _ in numbered.values())
    return {
        name: (stem, node)
        for name, (stem, node) in numbered.items()
        if node_counts[stem] >= MIN_PROFILE_NODES
    }


def _parse_with_pattern(names: Sequence[str], pattern: str) -> Iterator[tuple[str, MeasurementKey]]:
    tokens = re.split(r"(\{\w+\})", pattern)
    placeholders = tokens[1::2]
    if (
        "{region}" not in placeholders
        or not set(placeholders) <= set(PLACEHOLDER_PATTERNS)
        or placeholders.count("{node}") > 1
    ):
        raise InputError(
            f"names={pattern} must contain {{region}}; its only other placeholders are {{measure}} "
            "and at most one {node}"
        )
    regex = re.compile(
        "".join(PLACEHOLDER_PATTERNS.get(token, re.escape(token)) for token in tokens), re.IGNORECASE
    )
    for match in filter(None, map(regex.fullmatch, names)):
        captures: dict[str, list[str]] = {placeholder: [] for placeholder in PLACEHOLDER_PATTERNS}
        for placeholder, text in zip(placeholders, match.groups(), strict=True):
            captures[placeholder].append(text)
        region, measure, node = map("_".join, captures.values())
        yield match[0], MeasurementKey(region, measure or DEFAULT_MEASURE, int(node or NO_NODE))


def _infer_split(names: Sequence[str], allow_unsplit: bool = False) -> dict[str, MeasurementKey]:
    """Split all names at the word position that gives the fewest distinct regions and measures.

    Regions share their measures, so the correct position minimises that count.
    """
    separator = _infer_separator(names)
    tokens_by_name = {name: re.split(f"({separator})", name) for name in names}
    measure_first = _is_measure_first(tokens_by_name.values())
    candidates = []
    for position in SPLIT_POSITIONS:
        keys = {
            name: key
            for name, tokens in tokens_by_name.items()
            if (key := _split_tokens(tokens, position, measure_first))
        }
        if len(keys) >= MIN_PARSED_FRACTION * len(names):
            candidates.append(keys)
    if allow_unsplit:
        candidates.append(_treat_as_regions(names))

    def compute_cost(keys: dict[str, MeasurementKey]) -> tuple[int, int]:
        region_count = _count_regions(keys)
        measure_count = len({key.measure for key in keys.values()})
        unparsed_count = len(names) - len(keys)  # each counts as a new region and a new measure
        return region_count + measure_count + 2 * unparsed_count, -region_count

    return min(candidates, key=compute_cost, default={})


def _infer_separator(names: Sequence[str]) -> str:
    for separator in SEPARATOR_PATTERNS:
        if sum(bool(re.search(separator, name)) for name in names) > len(names) / 2:
            return separator
    return SEPARATOR_PATTERNS[0]


def _treat_as_regions(names: Sequence[str]) -> dict[str, MeasurementKey]:
    return {name: MeasurementKey(name, DEFAULT_MEASURE) for name in names}


def _count_regions(keys: dict[str, MeasurementKey]) -> int:
    return len({key.region for key in keys.values()})


def _is_measure_first(tokenised_names: Iterable[list[str]]) -> bool:
    """Return whether more names start with a known measure than have one in a later position."""
    leading_count = trailing_count = 0
    for first_token, *other_tokens in tokenised_names:
        leading_count += normalise_name(first_token) in KNOWN_MEASURES
        trailing_count += any(normalise_name(token) in KNOWN_MEASURES for token in other_tokens)
    return leading_count > trailing_count


def _split_tokens(tokens: list[str], position: int, measure_first: bool) -> MeasurementKey | None:
    """Split alternating words and separators at `position`. A side word always belongs to the region."""
    words = tokens[::2]
    side_words = (*LEFT_WORDS, *RIGHT_WORDS)
    word_indices = [index for index, word in enumerate(words) if word.strip().lower() not in side_words]
    if abs(position) >= len(word_indices):
        return None
    measure_indices = word_indices[:position] if measure_first else word_indices[position:]
    separator = tokens[1]
    region = separator.join(word for index, word in enumerate(words) if index not in measure_indices).strip()
    measure = separator.join(words[index] for index in measure_indices).strip()
    return MeasurementKey(region, measure) if region and measure else None
