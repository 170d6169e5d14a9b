"""The benchmark format: a manifest, and per seed a run directory and a score file for each method."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import pydantic

from ras.config.benchmark import BenchmarkSettings
from ras.config.schema import validate_settings
from ras.config.train import TrainSettings
from ras.errors import InputError
from ras.filesystem import flatten_settings, is_unused, lock_directory, require_same_settings
from ras.storage.env_migration import migrate_format_4_env
from ras.storage.migrations import FORMAT_4_CLOSING_WEIGHT, add_format_4_settings
from ras.storage.run_files import read_versioned_json, write_json
from ras.storage.run_format import FORMAT_VERSION

MANIFEST_FILE = "benchmark.json"  # the format, the data's fingerprint, and the settings by dotted key
# These may differ when a benchmark is continued.
MUTABLE_KEYS = (
    *("out", "seeds", "methods", "jobs", "only", "delay"),
    *("train.device", "train.static_shapes", "train.threads", "train.env.data"),
)


def get_seed_directory(benchmark_directory: Path, seed: int) -> Path:
    return benchmark_directory / f"seed-{seed}"


def get_scores_path(benchmark_directory: Path, seed: int, method: str) -> Path:
    return get_seed_directory(benchmark_directory, seed) / f"{method}.npz"


def adopt_older_benchmark_settings(directory: Path, settings: BenchmarkSettings) -> BenchmarkSettings:
    """For a benchmark of format 4, set what that format lacks to its values of then, so that seeds agree."""
    if not (directory / MANIFEST_FILE).exists():
        return settings
    stored, version = read_versioned_json(directory / MANIFEST_FILE)
    if version != 4:
        return settings
    values = add_format_4_settings(
        pydantic.TypeAdapter(TrainSettings).dump_python(settings.train, mode="json")
    )
    if settings.train.policy.closing is None:
        values["policy"]["closing"] = FORMAT_4_CLOSING_WEIGHT
    # Built-in cohorts have gained keys that change their data.
    env_keys = {"data", *(key.split(".")[2] for key in stored if key.startswith("train.env."))}
    values["env"] = migrate_format_4_env(
        {key: value for key, value in values["env"].items() if key in env_keys}
    )
    return replace(settings, train=validate_settings(TrainSettings, values))


def claim_benchmark_directory(
    directory: Path, settings: BenchmarkSettings, data_fingerprint: str | None
) -> None:
    """Write the manifest of a new benchmark, or check that an existing one has the same settings and data.

    Raises:
        InputError: The directory holds something else.
    """
    path = directory / MANIFEST_FILE
    flat_settings = flatten_settings(replace(settings, published={}), MUTABLE_KEYS)
    requested = {"format": FORMAT_VERSION} | flat_settings | {"data": data_fingerprint}
    if not is_unused(directory) and not path.exists():
        raise InputError(f"{directory} already exists and holds no benchmark; choose another out=")
    if not path.exists():
        with lock_directory(directory, timeout_seconds=5):  # jobs with only= may start together
            if not path.exists():
                write_json(path, requested)
    stored, version = read_versioned_json(path)
    require_same_settings(
        directory, _migrate_format_4(stored, requested) if version == 4 else stored, requested
    )


def _migrate_format_4(stored: dict[str, Any], requested: dict[str, Any]) -> dict[str, Any]:
    """Take the keys that format 4 lacks from `requested`. The fingerprint covers how the tables are read."""
    user_named = ("train.env.tests.", "train.env.categories.")
    added = {key: value for key, value in requested.items() if not key.startswith(user_named)}
    kept = {key: value for key, value in stored.items() if key in requested or key.startswith(user_named)}
    return added | kept | {key: requested.get(key) for key in ("format", "train.env.records")}
