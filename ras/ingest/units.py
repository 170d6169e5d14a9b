"""Units of measurement: equivalent spellings, each variable's canonical unit, and stated conversions."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterator

import numpy as np

from ras.arrays import Array
from ras.config.environments import RecordedEnv
from ras.ingest import meds
from ras.ingest.observations import Observations
from ras.tables.column import Column
from ras.tables.table import MISSING_TEXTS

# Applied in order to the lower-case text without spaces. Only spellings of the same quantity are merged.
SPELLING_RULES = [
    (r"[\[\]{}]|\.$|^[x\u00d7*](?=10)", ""),
    (r"\u03bc|micro|mc(?=[glm])", "u"),
    (r"milli", "m"),
    (r"lit(?:er|re)s?", "l"),
    (r"gm|grams?", "g"),
    (r"(?<=10)(?:\*\*?|e|\^)?(?=\d)", "^"),
    (r"(?<=m)\^(?=\d)", ""),
    (r"/(?:mm3|cumm|cmm)", "/ul"),
    (r"^(?:k|thou|10\^3)/ul$|^/nl$", "10^9/l"),
    (r"^(?:m|mil|10\^6)/ul$|^/pl$", "10^12/l"),
    (r"iu|units?", "u"),
    (r"^(?:sec|seconds?)$", "s"),
    (r"^percent$", "%"),
    (r"^(?:\u00b0|deg\.?|degrees?)(?=[cf]$)", ""),
    (r"^(?:cel|celsius)$", "c"),
    (r"^(?:bpm|beats/min|breaths/min|insp/min|1/min)$", "/min"),
]


def normalise_unit(unit: str) -> str:
    """Return a key that is equal for spellings of one unit, such as mg/dL and MG/DL; "" for no unit."""
    key = "".join(unicodedata.normalize("NFKC", unit).casefold().split())
    for pattern, replacement in SPELLING_RULES:
        key = re.sub(pattern, replacement, key)
    return "" if key in MISSING_TEXTS else key


def convert_units(name: str, observations: Observations, env: RecordedEnv) -> tuple[str | None, Array, Array]:
    """Convert the values of the variable `name` to its canonical unit.

    That is `env.units[name]`, or else the most frequent unit. A value without a unit is taken to be in the
    canonical unit, unless the variable also occurs in a converted unit.

    Returns:
        The canonical unit, or None if no value has a unit; the values, NaN where the unit is unknown; and
        each observation's unit as written if it is neither canonical nor in `env.conversions`, else None.
    """
    unit_columns = list(_read_units(observations))
    spelling_counts = Counter[str]()
    for _, units in unit_columns:
        spelling_counts.update(dict(zip(units.texts, np.bincount(units.codes).tolist(), strict=True)))
    unit_counts = Counter[str]()
    for spelling, count in spelling_counts.items():
        unit_counts[normalise_unit(spelling)] += count
    spellings = sorted(
        filter(normalise_unit, spelling_counts),
        key=lambda spelling: (-unit_counts[normalise_unit(spelling)], -spelling_counts[spelling], spelling),
    )
    canonical = env.units.get(name) or next(iter(spellings), None)
    other_unit = np.broadcast_to(np.array(None), len(observations))
    if canonical is None or set(unit_counts) <= {normalise_unit(canonical), ""}:
        return canonical, observations.value, other_unit

    conversions = {
        normalise_unit(unit): (rule.factor, rule.offset)
        for unit, rule in env.conversions.get(name, {}).items()
    }
    if conversions.keys().isdisjoint(unit_counts):
        conversions[""] = (1.0, 0.0)
    conversions[normalise_unit(canonical)] = (1.0, 0.0)
    values, other_unit = observations.value.copy(), other_unit.copy()
    for indices, units in unit_columns:
        keys = list(map(normalise_unit, units.texts))
        factor, offset = np.array([conversions.get(key, (np.nan, np.nan)) for key in keys]).T
        values[indices] = values[indices] * units.expand(factor) + units.expand(offset)
        other_unit[indices] = units.expand(
            np.where(np.isnan(factor) & (np.array(keys) != ""), units.texts.to_numpy(), np.array(None))
        )
    return canonical, values, other_unit


def _read_units(observations: Observations) -> Iterator[tuple[Array, Column]]:
    """Yield, per table with a unit column, the indices of its observations and their units."""
    for source, (part, column_name) in enumerate(observations.sources):
        unit_column = part.layout.unit or (meds.UNIT_COLUMN if part.layout.format == "meds" else None)
        is_long = column_name == part.layout.value
        if unit_column and is_long and len(indices := np.flatnonzero(observations.source == source)):
            yield indices, part.table.select(unit_column, observations.row[indices]).data.encode()
