"""The life cycle of a run directory: choosing, locking and resuming it."""

import shlex
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import Any

from ras.config.environments import RecordedEnv
from ras.config.paths import expand_user_path
from ras.config.train import TrainSettings
from ras.errors import InputError
from ras.filesystem import (
    LOCK_FILE,
    TEMPORARY_SUFFIX,
    flatten_settings,
    is_unused,
    lock_directory,
    require_same_settings,
)
from ras.storage.run_files import read_settings, read_versioned_json, write_settings
from ras.storage.run_format import (
    CHECKPOINT_FILE,
    FOLD_DIRECTORY,
    FORMAT_VERSION,
    MANIFEST_FILE,
    SETTINGS_FILE,
)

MUTABLE_KEYS = ("out", "resume", "threads", "env.data")  # may differ when a run is resumed


def get_fold_directory(run_directory: Path, index: int) -> Path:
    return run_directory / FOLD_DIRECTORY.format(index=index)


def choose_run_directory(settings: TrainSettings, name: str) -> Path:
    """Return `out`, or else a new directory that is named after `name` and the time."""
    if settings.resume and settings.out is None:
        raise InputError("resume=true needs the directory to continue: out=DIR")
    return expand_user_path(settings.out or f"runs/{name}-{datetime.now():%Y%m%d-%H%M%S}")


def format_resume_hint(directory: Path) -> str:
    return f"To continue, repeat the command with resume=true out={shlex.quote(str(directory))}"


def is_started(directory: Path) -> bool:
    return (directory / SETTINGS_FILE).is_file()


def is_finished(directory: Path) -> bool:
    return (directory / MANIFEST_FILE).is_file()


def require_usable_directory(directory: Path, resume: bool) -> None:
    """Raise `InputError` unless `directory` is unused, or holds a run and `resume` is set."""
    if not is_unused(directory) and not (resume and is_started(directory)):
        hint = (
            "add resume=true to continue it, or "
            if is_started(directory) and not is_finished(directory)
            else ""
        )
        raise InputError(
            f"{directory} already exists, and a run is never overwritten; {hint}choose another out="
        )


def adopt_older_settings(directory: Path, settings: TrainSettings) -> TrainSettings:
    """Return the stored settings of a run of an older format, because defaults have changed since.

    Only `MUTABLE_KEYS` are taken from `settings`. For any other directory, `settings` is returned unchanged.
    """
    if not _has_older_format(directory):
        return settings
    stored = read_settings(directory)
    env = stored.env
    if isinstance(env, RecordedEnv) and isinstance(settings.env, RecordedEnv):
        env = replace(env, data=settings.env.data)
    return replace(stored, env=env, out=settings.out, resume=settings.resume, threads=settings.threads)


@contextmanager
def claim_run_directory(directory: Path, settings: TrainSettings) -> Iterator[None]:
    """Lock a new directory and store `settings`, or with `resume` one that was started with the same.

    Raises:
        InputError: The directory is in use, or holds something else.
    """
    with lock_directory(directory):
        require_usable_directory(directory, settings.resume)
        if not _has_older_format(directory):
            if is_started(directory):
                require_same_settings(directory, _flatten(read_settings(directory)), _flatten(settings))
            else:
                write_settings(directory, settings)
        elif not is_finished(directory):
            print(
                f"{directory} is from an older release; starting again from its stored settings",
                file=sys.stderr,
            )
            (directory / CHECKPOINT_FILE).unlink(missing_ok=True)
            write_settings(directory, settings)
        yield
    if is_finished(directory):  # no job writes here again, so no lock is needed
        for name in (CHECKPOINT_FILE, CHECKPOINT_FILE + TEMPORARY_SUFFIX, LOCK_FILE):
            (directory / name).unlink(missing_ok=True)


def has_other_settings(directory: Path, settings: TrainSettings) -> bool:
    return is_started(directory) and _flatten(read_settings(directory)) != _flatten(settings)


def _has_older_format(directory: Path) -> bool:
    return is_started(directory) and read_versioned_json(directory / SETTINGS_FILE)[1] < FORMAT_VERSION


def _flatten(settings: TrainSettings) -> dict[str, Any]:
    return flatten_settings(replace(settings, device=settings.device.partition(":")[0]), MUTABLE_KEYS)
