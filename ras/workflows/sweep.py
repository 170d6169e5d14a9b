"""`ras train --multirun`: a run for each combination of settings."""

from collections.abc import Sequence
from pathlib import Path

from ras.config.compose import compose_train_settings
from ras.config.sweeps import expand_sweep
from ras.storage.run_directory import choose_run_directory, format_resume_hint, require_usable_directory
from ras.workflows.jobs import run_jobs


def run_sweep(overrides: Sequence[str], launcher_overrides: Sequence[str]) -> list[Path]:
    """Train every run, and return their directories. All settings are validated before the first starts."""
    run_overrides = expand_sweep(overrides)
    settings, *_ = map(compose_train_settings, run_overrides.values())
    directory = choose_run_directory(settings, "sweep")
    for name in run_overrides:
        require_usable_directory(directory / name, settings.resume)
    # Every job resumes, because a cluster may pre-empt and requeue it.
    commands = {
        name: ["train", *arguments, f"out={directory / name}", "resume=true"]
        for name, arguments in run_overrides.items()
    }
    try:
        run_jobs(commands, directory, launcher_overrides)
    except (KeyboardInterrupt, ValueError) as error:
        error.add_note(format_resume_hint(directory))
        raise
    return [directory / name for name in run_overrides]
