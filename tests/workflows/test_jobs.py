import json
import os
import signal
import subprocess
import sys
import time

import psutil
import pytest
from builders import FAST_OVERRIDES

import ras
from ras.cli.main import main
from ras.workflows import jobs

OVERRIDES = [*FAST_OVERRIDES, "env.patients=100"]
requires_posix = pytest.mark.skipif(sys.platform == "win32", reason="submitit needs POSIX signals")


@requires_posix
@pytest.mark.parametrize("launcher", ["cores", "submitit_local"])
def test_failed_job_does_not_affect_the_others(launcher, tmp_path, capfd):
    output_directory = tmp_path / "my sweep, a=b"
    command = [
        "train",
        "--multirun",
        *OVERRIDES,
        "device=cuda:99,cpu",
        f"out={output_directory}",
        f"hydra/launcher={launcher}",
    ]
    assert main(command) == 2
    assert (
        "1 of 2 jobs failed, and the others are saved:\n  device-cuda-99: device=cuda:99, but"
        in capfd.readouterr().err
    )
    assert ras.load(output_directory / "device-cpu").point.cost > 0
    assert main(command) == 2
    assert "never overwritten" in capfd.readouterr().err


@requires_posix
def test_benchmark_runs_its_seeds_through_a_launcher(tmp_path):
    overrides = [
        *OVERRIDES,
        "env.test_patients=100",
        "methods=[]",
        "budgets=[30]",
        "ladder=[]",
        "seeds=[3,4]",
    ]
    assert main(["benchmark", *overrides, f"out={tmp_path}", "hydra/launcher=submitit_local"]) == 0
    assert [
        json.loads(path.read_text())["seed"] for path in sorted(tmp_path.glob("*/ras/settings.json"))
    ] == [3, 4]
    assert (tmp_path / "report.html").exists()


@requires_posix
def test_preempted_job_is_requeued_and_resumes(tmp_path):
    command = ["train", *OVERRIDES, f"out={tmp_path}", "hydra/launcher=submitit_local"]
    with subprocess.Popen([sys.executable, "-m", "ras", *command]) as sweep:
        while not (tmp_path / "run" / "checkpoint.safetensors").exists():
            assert sweep.poll() is None
            time.sleep(0.005)
        job = next(
            process
            for process in psutil.Process(sweep.pid).children(True)
            if "resume=true" in process.cmdline()
        )
        submitit_worker = job.parent()
        # Slurm sends SIGTERM to every process before submitit's SIGUSR2.
        submitit_worker.terminate()
        job.terminate()
        time.sleep(0.1)
        submitit_worker.send_signal(signal.SIGUSR2)
    assert sweep.returncode == 0
    assert len({path.suffixes[-2] for path in tmp_path.glob("run/events.*")}) == 2  # the writers' process ids
    assert ras.load(tmp_path / "run").point.cost > 0


@requires_posix
def test_killed_job_does_not_affect_the_others(tmp_path, monkeypatch):
    fake_python = tmp_path / "python"
    fake_python.write_text('#!/bin/sh\n[ "$3" = killed ] && kill -9 $$\nsleep 0.2; touch "$3"\n')
    fake_python.chmod(0o755)
    monkeypatch.setattr(sys, "executable", str(fake_python))
    with pytest.raises(ras.InputError, match=r"1 of 2 jobs failed.*\n  a: killed by signal 9$"):
        jobs.run_jobs({"a": ["killed"], "b": [str(tmp_path / "done")]}, tmp_path, [], job_count=2)
    assert (tmp_path / "done").exists()


@requires_posix
def test_slurm_script_requests_a_gpu_and_submission_errors_are_reported(tmp_path, monkeypatch, capsys):
    for name in ("sbatch", "srun"):
        (tmp_path / name).write_text(
            f'#!/bin/sh\ncp "$1" {tmp_path}/script\necho no such partition >&2; exit 1\n'
        )
        (tmp_path / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    launcher = ["hydra/launcher=slurm_gpu", "hydra.launcher.partition=short"]
    assert main(["train", "-m", "seed=0,1,2", "device=cuda", f"out={tmp_path / 'sweep'}", *launcher]) == 2
    assert "no such partition" in capsys.readouterr().err
    script = (tmp_path / "script").read_text()
    assert all(
        f"#SBATCH --{option}" in script for option in ("array=0-2", "gpus-per-node=1", "partition=short")
    )


def test_missing_launcher_error_names_its_extra(monkeypatch, capsys):
    monkeypatch.setattr("ras.errors.find_spec", lambda name: None)
    assert main(["benchmark", "hydra/launcher=slurm"]) == 2
    assert 'pip install ".[submitit]"' in capsys.readouterr().err


def test_parallel_jobs_default_to_the_cpu(tmp_path, monkeypatch):
    job_arguments = {}
    monkeypatch.setattr(jobs, "_run_job", job_arguments.__setitem__)
    jobs.run_jobs({"a": ["train"], "b": ["train", "device=cuda"]}, tmp_path, [], job_count=2)
    jobs.run_jobs({"serial": ["train"]}, tmp_path, [])
    assert job_arguments == {"a": ["train", "device=cpu"], "b": ["train", "device=cuda"], "serial": ["train"]}


def test_missing_slurm_creates_no_output_directory(monkeypatch, tmp_path, capsys):
    monkeypatch.setenv("PATH", str(tmp_path))
    assert main(["train", "-m", "seed=0,1", "hydra/launcher=slurm", f"out={tmp_path / 'sweep'}"]) == 2
    assert "there is no Slurm here" in capsys.readouterr().err
    assert not (tmp_path / "sweep").exists()
