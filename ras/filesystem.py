"""Atomic writes and locks for output directories, which one job at a time may fill or resume."""

import json
import os
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

import filelock
import pandas as pd

from ras.errors import InputError

LOCK_FILE, TEMPORARY_SUFFIX = "job.lock", ".draft"


def write_atomically(path: Path, content: bytes) -> None:
    """Leave `path` either unchanged or complete, whenever the write fails."""
    temporary_path = path.with_name(path.name + TEMPORARY_SUFFIX)
    try:
        with temporary_path.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)


@contextmanager
def lock_directory(directory: Path, timeout_seconds: float = 0) -> Iterator[None]:
    """Create and lock `directory`. The operating system releases the lock however the process ends.

    Raises:
        InputError: Another job holds the lock.
    """
    directory.mkdir(parents=True, exist_ok=True)
    try:
        lock = filelock.FileLock(directory / LOCK_FILE).acquire(timeout=timeout_seconds)
    except filelock.Timeout:
        raise InputError(
            f"another job is running in {directory}; wait for it, or choose another out="
        ) from None
    with lock:
        yield


def is_unused(directory: Path) -> bool:
    """Return whether `directory` is absent or empty, apart from what a job leaves if killed at its start."""
    if not directory.is_dir():
        return not directory.exists()
    return all(
        path.name == LOCK_FILE or path.name.endswith(f".json{TEMPORARY_SUFFIX}")
        for path in directory.iterdir()
    )


def flatten_settings(settings: Any, excluded_keys: Collection[str]) -> dict[str, Any]:
    """Return a dataclass's values by dotted key, as JSON would store them."""
    flat = pd.json_normalize(asdict(settings)).iloc[0].drop(list(excluded_keys), errors="ignore")
    return dict(json.loads(flat.to_json(double_precision=15)))


def require_same_settings(directory: Path, stored: dict[str, Any], requested: dict[str, Any]) -> None:
    """Raise `InputError` for the first key whose `stored` and `requested` values differ."""
    for key in requested | stored:
        if requested.get(key) != stored.get(key):
            difference = "other data" if key == "data" else f"{key.removeprefix('train.')}={stored.get(key)}"
            raise InputError(
                f"{directory} was started with {difference}; use the same, or choose another out="
            )
