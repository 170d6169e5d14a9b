"""Each directory of tests/saved/ has a simulated cohort, and runs of that format with their outputs.

Every later version must open them. Never regenerate one: a new format gets a new directory.
"""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest
import safetensors.torch

from ras.cli.main import main
from ras.config.compose import compose_train_settings
from ras.envs.cohort_splits import CohortSplits
from ras.storage.run_files import open_run, save_run, write_settings
from ras.storage.run_format import FORMAT_VERSION

SAVED = Path(__file__).parents[1] / "saved"
MANIFESTS = sorted(SAVED.glob("*/*/run.json"))
FORMAT_4_OVERRIDES = [
    *("env.file=cohort.yaml", "device=cpu", "fallback=false", "policy.patients=16"),
    *("reference.width=4", "predictor.width=4", "policy.width=4"),
    *("reference.updates=100", "predictor.updates=80", "policy.updates=10"),
]


@pytest.fixture(params=MANIFESTS, ids=lambda path: "/".join(path.parts[-3:-1]))
def run(request, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(request.param.parents[1], tmp_path / "saved"))
    return request.param.parent.name


@pytest.fixture
def format_4(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(SAVED / "format-4", tmp_path / "saved"))


def assert_matches_saved(path, expected_path):
    """Another processor rounds differently, and later versions may add columns.

    The saved files of format 4 name the agreement with the reference without the prefix `reference_`.
    """
    expected = pd.read_csv(expected_path)
    expected.columns = expected.columns.str.replace(
        "^(?=delay_|missed_|false_alarms_)", "reference_", regex=True
    )
    pd.testing.assert_frame_equal(pd.read_csv(path)[list(expected)], expected, rtol=0.01, atol=1e-4)


def test_the_current_format_has_a_saved_run():
    assert (SAVED / f"format-{FORMAT_VERSION}").is_dir()


def test_the_cohort_file_gives_the_data_that_the_run_was_trained_on(run):
    saved = open_run(run)
    folds = f"env.folds={saved.settings.env.folds or 'null'}"
    split = CohortSplits(
        compose_train_settings(["env.file=cohort.yaml", folds]).env, 0
    ).get_development_split()
    assert split.compute_fingerprint() == saved.data.fingerprint


def test_the_run_gives_the_same_plan_and_front(run):
    assert main(["recommend", f"run={run}", "records=new.csv", "budget=30", "out=plan.csv"]) == 0
    assert_matches_saved("plan.csv", f"{run}/plan.csv")
    assert main(["evaluate", f"run={run}", "out=report", "thresholds=[0.3,0.5,0.7]"]) == 0
    assert_matches_saved("report/front.csv", f"{run}/front.csv")


def test_an_opened_run_saves_in_the_current_format_without_loss(run):
    original, weights = open_run(run), safetensors.torch.load_file(f"{run}/weights.safetensors")
    write_settings(Path(run), original.settings)
    save_run(original)
    assert json.loads(Path(run, "run.json").read_text())["format"] == FORMAT_VERSION
    saved = open_run(run)
    assert (saved.settings, saved.front, saved.data) == (original.settings, original.front, original.data)
    saved_weights = safetensors.torch.load_file(f"{run}/weights.safetensors")
    assert set(saved_weights) == set(weights)
    assert all(saved_weights[name].equal(tensor) for name, tensor in weights.items())


def test_a_format_4_benchmark_reports_its_scores_and_accepts_a_new_method(format_4):
    shutil.copy("benchmark/scores.csv", "expected.csv")
    command = ["benchmark", *FORMAT_4_OVERRIDES, "out=benchmark", "seeds=[0]", "effort=1"]
    command += ["budgets=[15,30]", "ladder=[10]"]
    assert main([*command, "methods=[neutral,fixed]"]) == 0
    assert_matches_saved("benchmark/scores.csv", "expected.csv")
    assert main([*command, "methods=[fixed]", "env.valid.bili.above=1.2"]) == 0  # a key that format 4 lacks
    assert main([*command, "methods=[fixed,fo]"]) == 0
    assert set(pd.read_csv("benchmark/scores.csv")["method"]) == {"ras", "fixed", "fo"}
    assert main([*command, "methods=[fixed]", "env.visit_fee=2"]) == 2


def test_an_interrupted_format_4_run_starts_again_from_its_stored_settings(format_4, capsys):
    assert main(["train", "env.file=cohort.yaml", "out=interrupted", "resume=true"]) == 0
    assert "starting again from its stored settings" in capsys.readouterr().err
    settings = open_run("interrupted").settings
    assert (settings.policy.width, settings.policy.updates) == (4, 10)


def test_resuming_a_finished_format_4_run_changes_no_file(format_4):
    before = {path: path.read_bytes() for path in Path("learned").iterdir()}
    assert main(["train", "env.file=cohort.yaml", "out=learned", "resume=true"]) == 0
    assert {path: path.read_bytes() for path in Path("learned").iterdir()} == before
