"""Expanding Hydra's sweep overrides, `key=a,b` and `key=range(3)`, into the overrides of each run."""

import itertools
import math
import re
from collections.abc import Sequence
from pathlib import Path

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.errors import HydraException

from ras.config.overrides import TEXT_KEYS, escape_override, unescape_config
from ras.config.paths import expand_user_path
from ras.errors import InputError

MAX_RUN_COUNT = 1000


def expand_sweep(overrides: Sequence[str]) -> dict[str, list[str]]:
    """Return each run's overrides, by a run name such as seed-0_alpha-0.1.

    Raises:
        InputError: The sweep is malformed, empty or too large, or two runs would have the same name.
    """
    choices = [_expand_override(override) for override in overrides]
    if math.prod(map(len, choices)) > MAX_RUN_COUNT:
        raise InputError(f"a sweep may have {MAX_RUN_COUNT:,} runs at most")
    swept_indices = [index for index, alternatives in enumerate(choices) if len(alternatives) > 1]
    runs: dict[str, list[str]] = {}
    for combination in itertools.product(*choices):
        name = "_".join(_format_run_name(combination[index]) for index in swept_indices) or "run"
        if name in runs:
            raise InputError(f"two runs of the sweep would both be called {name}")
        runs[name] = list(combination)
    return runs


def _expand_override(override: str) -> list[str]:
    key, separator, value = override.partition("=")
    if key == "env.file" and not expand_user_path(value).is_file():
        return [f"{key}={path}" for path in value.split(",")]
    if not separator or key in (*TEXT_KEYS, "env.file"):
        return [override]
    try:
        parsed = OverridesParser.create().parse_override(escape_override(override))
        if not parsed.is_sweep_override():
            return [override]
        values = list(itertools.islice(parsed.sweep_string_iterator(), MAX_RUN_COUNT + 1))
    except (HydraException, ArithmeticError, ValueError):
        raise InputError(f"cannot read {override}: a sweep is written key=a,b or key=range(5)") from None
    if not values:
        raise InputError(f"{override} has no values, so the sweep has no runs")
    return [f"{key}={unescape_config(value)}" for value in values]


def _format_run_name(override: str) -> str:
    key, _, value = override.lstrip("+").partition("=")
    return re.sub(r"[^\w.]+", "-", Path(value).stem if key == "env.file" else f"{key}={value}").strip("-.")
