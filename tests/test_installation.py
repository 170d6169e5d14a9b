import os
import subprocess
import sys
from pathlib import Path

import pytest
from builders import FAST_OVERRIDES

ROOT = Path(__file__).parents[1]


def run_python(*arguments, **options):
    """Return the standard output of a Python subprocess, which must succeed."""
    result = subprocess.run([sys.executable, *map(str, arguments)], capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stderr
    return result.stdout


def test_installed_wheel_works_outside_the_repository(tmp_path):
    site = tmp_path / "site"
    run_python(
        "-m", "pip", "install", "--no-deps", "--no-index", "--no-build-isolation", "--target", site, ROOT
    )

    def run_ras(*arguments):
        return run_python(
            site / "bin" / "ras", *arguments, cwd=tmp_path, env=os.environ | {"PYTHONPATH": str(site)}
        )

    assert str(site) in run_ras("train", "--help")
    assert (site / "ras/shipped/conf/hydra/launcher/slurm.yaml").is_file()
    run_ras("train", *FAST_OVERRIDES, "env.patients=200", "env.test_patients=100", "out=run")
    assert str(tmp_path / "run/report/report.html") in run_ras("evaluate", "run=run")


@pytest.mark.parametrize("command", ["train", "evaluate"])
def test_top_level_script_runs_its_command(command, tmp_path):
    assert run_python(ROOT / f"{command}.py", "--help", cwd=tmp_path).startswith(f"usage: ras {command}")


def test_tensorboard_reads_the_events_of_a_run(synthetic_run):
    assert "policy/entropy" in run_python("-m", "tensorboard.main", "--inspect", "--logdir", synthetic_run)
