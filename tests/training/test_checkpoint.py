"""Resuming a run after an interrupt, a kill, a full disk or a non-finite loss."""

import errno
import os
import shutil
import signal
import subprocess
import sys
import time
from types import SimpleNamespace

import filelock
import pytest
import safetensors.torch
import torch
from exports import create_visits, write_definition

import ras
from ras.cli.main import main
from ras.training import checkpoint
from ras.training.optimizer import ScheduledAdamW

# The optimizer takes 272 steps: 8 for the reference, 24 for the predictor, 200 in imitation and 40 in PPO.
OVERRIDES = ["reference.updates=8", "predictor.updates=24", "policy.updates=5", "policy.patients=8"]
OVERRIDES += ["device=cpu", "fallback=false"]
SYNTHETIC = ["env.patients=200", *OVERRIDES]


def run_train(run_directory, *overrides):
    """Return the exit status of `ras train`."""
    return main(["train", *overrides, f"out={run_directory}"])


def read_outputs(run_directory):
    names = ("weights.safetensors", "run.json")
    return [path.read_bytes() for name in names for path in sorted(run_directory.rglob(name))]


@pytest.fixture(scope="module")
def expected_run(tmp_path_factory):
    """The directory of an uninterrupted run."""
    run_directory = tmp_path_factory.mktemp("expected")
    assert run_train(run_directory, *SYNTHETIC) == 0
    return run_directory


@pytest.fixture
def injector(monkeypatch):
    """Count optimizer steps, apply `fault` to the loss at `fault_step`, and checkpoint every update."""
    injector, original_step = SimpleNamespace(step_count=0, fault_step=None, fault=None), ScheduledAdamW.step

    def step_with_fault(self, loss, **options):
        injector.step_count += 1
        original_step(
            self, injector.fault(loss) if injector.step_count == injector.fault_step else loss, **options
        )

    monkeypatch.setattr(ScheduledAdamW, "step", step_with_fault)
    monkeypatch.setattr(checkpoint, "SAVE_INTERVAL_SECONDS", 0)
    return injector


def raise_interrupt(_):
    raise KeyboardInterrupt


@pytest.mark.parametrize(
    ("fault_step", "resumed_step_count"), [(1, 272), (5, 268), (20, 256), (100, 240), (260, 200 + 16)]
)
def test_interrupted_run_resumes_to_the_same_weights(
    fault_step, resumed_step_count, injector, expected_run, tmp_path, capsys
):
    injector.fault_step, injector.fault = fault_step, raise_interrupt
    assert run_train(tmp_path, *SYNTHETIC) == 130
    assert f"resume=true out={tmp_path}" in capsys.readouterr().err
    injector.fault_step, injector.step_count = None, 0
    assert run_train(tmp_path, *SYNTHETIC, "resume=true") == 0
    assert injector.step_count == resumed_step_count
    assert read_outputs(tmp_path) == read_outputs(expected_run)
    assert not [path for path in tmp_path.iterdir() if path.stem in ("checkpoint", "job")]


def test_folds_with_a_joint_predictor_resume_only_on_the_same_data(injector, tmp_path, capsys):
    create_visits().to_csv(tmp_path / "visits.csv")
    overrides = [*write_definition(tmp_path, folds=3), *OVERRIDES, "method=asac"]
    assert run_train(tmp_path / "expected", *overrides) == 0
    injector.fault_step = injector.step_count * 3 // 4 - 20  # in the second fold's policy stage
    injector.fault, injector.step_count = raise_interrupt, 0
    assert run_train(tmp_path / "run", *overrides) == 130
    assert (tmp_path / "run" / "fold-1" / "checkpoint.safetensors").exists()
    create_visits().iloc[1:].to_csv(tmp_path / "visits.csv")
    assert run_train(tmp_path / "run", *overrides, "resume=true") == 2
    assert "started on other data" in capsys.readouterr().err
    create_visits().to_csv(tmp_path / "visits.csv")
    assert run_train(tmp_path / "run", *overrides, "resume=true") == 0
    assert read_outputs(tmp_path / "run") == read_outputs(tmp_path / "expected")


@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGKILL")
def test_killed_job_releases_its_lock_and_resumes(expected_run, tmp_path, capsys):
    command = [sys.executable, "-m", "ras", "train", *SYNTHETIC, f"out={tmp_path}"]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as job:
        while not (tmp_path / "checkpoint.safetensors").exists():
            assert job.poll() is None
            time.sleep(0.005)
        job.send_signal(signal.SIGSTOP)
        status_while_locked = run_train(tmp_path, *SYNTHETIC, "resume=true")
        job.kill()
    assert status_while_locked == 2
    assert "another job is running" in capsys.readouterr().err
    assert run_train(tmp_path, *SYNTHETIC, "resume=true") == 0
    assert read_outputs(tmp_path) == read_outputs(expected_run)


# The writes are the settings, 8 + 3 + 5 checkpoints, the weights and the manifest.
@pytest.mark.usefixtures("injector")
@pytest.mark.parametrize("failing_write", [1, 11, 18, 19])
def test_full_disk_corrupts_no_file(failing_write, expected_run, tmp_path, monkeypatch, capsys):
    descriptors = []

    def fsync_with_fault(descriptor):
        descriptors.append(descriptor)
        if len(descriptors) == failing_write:
            os.ftruncate(descriptor, 10)
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", fsync_with_fault)
    assert run_train(tmp_path, *SYNTHETIC) == 2
    assert "No space left" in capsys.readouterr().err
    assert not list(tmp_path.glob("*.draft"))
    assert run_train(tmp_path, *SYNTHETIC, "resume=true") == 0
    assert read_outputs(tmp_path) == read_outputs(expected_run)


@pytest.mark.parametrize(
    ("fault_step", "stage", "completed_count"),
    [(5, "reference", 4), (24, "predictor", 1), (250, "policy", 2)],
)
def test_nan_loss_stops_training_and_keeps_the_previous_checkpoint(
    fault_step, stage, completed_count, injector, expected_run, tmp_path, capsys
):
    injector.fault_step, injector.fault = fault_step, lambda loss: loss * torch.nan
    assert run_train(tmp_path, *SYNTHETIC) == 2
    assert f"the {stage}'s loss is not finite" in capsys.readouterr().err
    assert (
        safetensors.torch.load_file(tmp_path / "checkpoint.safetensors")[f"{stage}/done"] == completed_count
    )
    assert run_train(tmp_path, *SYNTHETIC, "resume=true") == 0
    assert read_outputs(tmp_path) == read_outputs(expected_run)


def test_benchmark_restarts_only_the_unfinished_run_when_static_shapes_changes(injector, tmp_path):
    command = ["benchmark", *SYNTHETIC, "env.test_patients=100", "methods=[neutral]", "budgets=[30]"]
    command += ["ladder=[]", "only=0", f"out={tmp_path}"]
    injector.fault_step, injector.fault = 272 + 220, raise_interrupt
    assert main(command) == 130
    injector.fault_step, injector.step_count = None, 0
    assert main([*command, "static_shapes=true"]) == 0
    assert injector.step_count == 200 + 40


def test_resume_starts_a_new_run_and_does_not_modify_a_finished_one(expected_run, tmp_path):
    run_directory = tmp_path / "new"
    assert run_train(run_directory, *SYNTHETIC, "resume=true") == 0
    assert read_outputs(run_directory) == read_outputs(expected_run)
    modification_times = {path: path.stat().st_mtime_ns for path in run_directory.iterdir()}
    assert run_train(run_directory, *SYNTHETIC, "resume=true", "threads=2") == 0
    assert {path: path.stat().st_mtime_ns for path in run_directory.iterdir()} == modification_times


def test_invalid_resume_fails_with_the_cause(expected_run, tmp_path, capsys):
    run_directory = shutil.copytree(expected_run, tmp_path / "run")
    (run_directory / "run.json").unlink()
    (run_directory / "checkpoint.safetensors").write_bytes(b"truncated")

    def capture_error(directory, *overrides):
        assert run_train(directory, *SYNTHETIC, *overrides) == 2
        return capsys.readouterr().err

    assert "add resume=true" in capture_error(run_directory)
    assert "started with alpha=0.1" in capture_error(run_directory, "resume=true", "alpha=0.2")
    assert "checkpoint.safetensors is damaged" in capture_error(run_directory, "resume=true")
    assert "never overwritten" in capture_error(tmp_path, "resume=true")
    assert "needs the directory" in capture_error("null", "resume=true")
    with filelock.FileLock(run_directory / "job.lock"):
        assert "another job is running" in capture_error(run_directory, "resume=true")
        with pytest.raises(ras.InputError, match="resume=true"):
            ras.load(run_directory)
