"""Running `ras` commands in parallel, locally or through one of Hydra's launchers.

Each job is a separate process, so one that is killed does not affect the others.
"""

import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import joblib
from hydra._internal.callbacks import Callbacks
from hydra.core.plugins import Plugins
from hydra.types import HydraContext

from ras.config.compose import compose_launcher_config
from ras.errors import InputError

Commands = Mapping[str, Sequence[str]]  # the arguments of `ras`, by the job's name
LOG_DIRECTORY = "jobs"
LOCAL_LAUNCHERS = ("cores", "joblib", "submitit_local")


def run_jobs(commands: Commands, directory: Path, launcher: Sequence[str], job_count: int = 1) -> None:
    """`launcher` are Hydra's overrides for one; without any, the jobs run here, `job_count` at a time."""
    if job_count > 1 or any(f"hydra/launcher={name}" in launcher for name in LOCAL_LAUNCHERS):
        commands = {name: _default_to_cpu(arguments) for name, arguments in commands.items()}
    if launcher:
        errors = _launch_jobs(commands, directory / LOG_DIRECTORY, launcher)
    else:
        errors = joblib.Parallel(job_count, prefer="threads")(
            joblib.delayed(_run_job)(*job) for job in commands.items()
        )
    if failed := [f"\n  {name}: {error}" for name, error in zip(commands, errors, strict=True) if error]:
        raise InputError(
            f"{len(failed)} of {len(commands)} jobs failed, and the others are saved:{''.join(failed)}"
        )


def _default_to_cpu(arguments: Sequence[str]) -> Sequence[str]:
    """With device=auto, all jobs on one machine would share its first GPU."""
    return (
        arguments
        if any(argument.startswith("device=") for argument in arguments)
        else [*arguments, "device=cpu"]
    )


def _launch_jobs(commands: Commands, log_directory: Path, overrides: Sequence[str]) -> list[str | None]:
    """Call the launcher as a sweeper does: `hydra.main` reads `sys.argv` and discards the jobs' results."""
    with compose_launcher_config(overrides, log_directory) as (config, loader):
        launcher = Plugins.instance().instantiate_launcher(
            HydraContext(loader, Callbacks(config)), partial(_run_indexed_job, list(commands.items())), config
        )
        log_hint = (
            f", with their logs in {log_directory}" if "submitit_folder" in config.hydra.launcher else ""
        )
        print(f"Waiting for {len(commands)} job{'s' * (len(commands) > 1)}{log_hint}", file=sys.stderr)
        try:
            finished_jobs = launcher.launch(
                [[f"job={index}"] for index in range(len(commands))], initial_job_idx=0
            )
        except (
            RuntimeError,
            ValueError,
        ) as error:  # a refused submission, or a job that the cluster terminated
            reason = str(error).strip().partition("\n")[0]
            raise InputError(
                f"the launcher failed, though other jobs may still be running: {reason}"
            ) from None
        except KeyboardInterrupt as interruption:
            if "partition" in config.hydra.launcher:
                interruption.add_note(
                    "Jobs that Slurm has accepted keep running; wait for them, or stop them with scancel."
                )
            raise
    return [job.return_value for job in finished_jobs]


def _run_indexed_job(jobs: Sequence[tuple[str, Sequence[str]]], config: Any) -> str | None:
    # Submitit ignores the SIGTERM that announces pre-emption, in order to be queued again. The command must
    # too, or its exit would be taken for the job's; it inherits a signal that is ignored, but no handler.
    if callable(signal.getsignal(signal.SIGTERM)):
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
    return _run_job(*jobs[config.job])


def _run_job(name: str, arguments: Sequence[str]) -> str | None:
    """Forward the job's progress output, and return its error message if it failed."""
    command, last_lines = [sys.executable, "-m", "ras", *arguments], ["no message"]
    with subprocess.Popen(
        command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, errors="replace"
    ) as job:
        try:
            for line in filter(None, map(str.strip, job.stderr or ())):
                print(f"{name}: {line}", file=sys.stderr, flush=True)
                last_lines = (
                    [line]
                    if line.startswith("ras: ") or not last_lines[0].startswith("ras: ")
                    else last_lines
                )
            job.wait()
        finally:
            job.kill()  # or a job that is queued again would find its directory locked
    if job.returncode < 0:
        return f"killed by signal {-job.returncode}"
    return last_lines[0].removeprefix("ras: ") if job.returncode else None
