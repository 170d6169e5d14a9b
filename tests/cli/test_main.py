import subprocess
import sys

import pytest
import torch
from builders import FAST_OVERRIDES

from ras.cli.main import main


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("trian", "no command trian"),
        ("train alhpa=0.2", "no setting alhpa; did you mean alpha?"),
        ("train data=here env=physionet2012", "did you mean env.data?"),
        ("train --seed 3", "settings are written as key=value"),
        (
            "train env=icu",
            "choose from adni, mimic3, pbc, physionet2012, physionet2019, records, screening, synthetic",
        ),
        ("train alpha=0", "alpha=0: input should be greater than 0"),
        ("train alpha=nan", "alpha=nan"),
        ("train alpha=0.1,0.2", "alpha=0.1,0.2"),
        ("train seed=(", "cannot read seed=("),
        ("train env.patients=many", "env.patients=many: input should be a valid integer"),
        ("train env.patients=99000000", "less than or equal to"),
        ("train env.wait.min=1.5", "env.wait: min must not exceed max"),
        ("train env.wait.step=0.3", "a multiple of step"),
        ("train env.tests.x0.price=-1", "env.tests.x0.price=-1"),
        ("train env.free=[x0]", "cannot be free and part of a test"),
        ("train env.free=[age]", "no variable age"),
        ("train env.classes=[a,b,c]", "env.classes"),
        ("train +speed=3", "no setting speed"),
        ("train device=gpu", "device=gpu"),
        (f"train device=cuda:{torch.cuda.device_count()}", "CUDA GPU"),
        ("train env=physionet2012", "Download set-a.tar.gz"),
        ("train device=cuda:01", "device=cuda:01"),
        ("train env=physionet2012 +env.categories.Age=[]", "env.categories.Age"),
        ("train method=rsa", "choose from as, asac, fo, neutral, nll, ras"),
        ("train method=as method.wait=0.33", "a multiple of 0.05 from 0.2 to 1"),
        ("train method.wait=0.5", "is for a fixed wait"),
        ("train -m seed=0,1 alpha=0.1,7", "alpha=7"),
        ("train -m seed=1,1", "both be called seed-1"),
        ("train -m seed=range(1000000000)", "1,000 runs at most"),
        ("train -m seed=interval(0,1)", "a sweep is written"),
        ("train -m seed=0,1 hydra/launcher=ray", "choose from cores"),
        ("train -m seed=0,1 hydra/launcher=cores hydra.launcher.jobs=2", "hydra.launcher.jobs"),
        ("train seed=0,1", "add --multirun"),
        ("benchmark seed=1", "use seeds=[...]"),
        ("benchmark method=as", "use methods=[...]"),
        ("benchmark sedes=[1]", "did you mean seeds?"),
        ("benchmark seeds=3", "should be a list"),
        ("benchmark seeds=[1,1]", "names one twice"),
        ("benchmark methods=[best]", "methods names best; choose from ras"),
        ("benchmark budgets=[]", "budgets"),
        ("benchmark env=icu", "choose from"),
        ("benchmark env=physionet2012", "Download set-a.tar.gz"),
        ("benchmark env.free=[age]", "no variable age"),
        ("benchmark device=gpu", "device=gpu"),
        ("evaluate run=. thresholds=0.5", "should be a list, written as [a,b]"),
        ("evaluate run=~old", "no run directory ~old"),
        ("evaluate run=null", "run=DIR"),
        ("evaluate run=nowhere", "no run directory nowhere"),
        ("evaluate run=.", "not a finished run"),
        ("evaluate run=. thresholds=[2]", "thresholds.0=2"),
    ],
)
def test_invalid_command_prints_a_short_error_and_creates_no_file(
    command, message, tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    assert main(command.split()) == 2
    error = capsys.readouterr().err
    assert message in error
    assert error.count("\n") <= 3
    assert not list(tmp_path.iterdir())


def test_existing_run_is_not_overwritten(synthetic_run, capsys):
    before = {path: path.read_bytes() for path in synthetic_run.iterdir()}
    assert main(["train", f"out={synthetic_run}"]) == 2
    assert "never overwritten" in capsys.readouterr().err
    assert {path: path.read_bytes() for path in synthetic_run.iterdir()} == before


def test_train_prints_progress_and_the_front(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert main(["train", "env.patients=50", "env.at_start=[x1]", "alpha=1", *FAST_OVERRIDES]) == 0
    captured = capsys.readouterr()
    [run_directory] = tmp_path.glob("runs/synthetic-*")
    assert "policy            100%" in captured.err
    assert "<- knee" in captured.out
    assert f"ras evaluate run=runs/{run_directory.name}" in captured.out


def test_help_lists_the_settings_without_loading_torch():
    code = "import sys, ras.cli.main as cli; cli.main(['train', '--help']); sys.exit('torch' in sys.modules)"
    stdout = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert all(text in stdout for text in ("alpha: 0.1", "physionet2012", "learning_rate"))
