import json
import shutil
from pathlib import Path

import pandas as pd
import torch
import yaml
from builders import FAST_OVERRIDES, PATIENT_MODEL_OVERRIDES

from ras.config.compose import compose_train_settings
from ras.workflows.train import train

HYPERPARAMETERS_PATH = Path(__file__).parents[2] / "conf" / "hyperparameters.yaml"


def train_on_physionet2012(data_directory, run_directory, *overrides):
    env = ["env=physionet2012", f"env.data={data_directory}"]
    return train(compose_train_settings([*env, *FAST_OVERRIDES, f"out={run_directory}", *overrides]))


def read_weights(run_directory):
    return (run_directory / "weights.safetensors").read_bytes()


def flatten_keys(settings):
    return pd.json_normalize(settings).iloc[0].to_dict()


def read_json(path):
    return json.loads(path.read_text())


def test_weights_are_independent_of_test_patients_and_unused_outcome_columns(
    challenge, recorded_run, tmp_path
):
    data_directory = shutil.copytree(challenge, tmp_path / "data")
    for path in (data_directory / "set-b").iterdir():
        path.write_text(path.read_text() + "01:00,BUN,9000\n")
    for path in data_directory.glob("Outcomes-*"):
        path.write_text(path.read_text().replace(",10,5,7,-1,", ",30,20,2,3,"))
    train_on_physionet2012(data_directory, tmp_path / "run")
    assert read_weights(tmp_path / "run") == read_weights(recorded_run)


def test_seed_changes_the_weights_but_not_the_split(challenge, recorded_run, tmp_path):
    run = train_on_physionet2012(challenge, tmp_path, "seed=1")
    assert read_weights(tmp_path) != read_weights(recorded_run)
    assert run.data.fingerprint == read_json(recorded_run / "run.json")["data"]["fingerprint"]


def test_training_creates_no_tensor_on_the_default_device(challenge, recorded_run, tmp_path):
    with torch.device("meta"):  # a tensor created without `device=` has no data, so using it fails
        train_on_physionet2012(challenge, tmp_path)
    assert read_weights(tmp_path) == read_weights(recorded_run)


def test_the_patient_model_creates_no_tensor_on_the_default_device(challenge, tmp_path):
    train_on_physionet2012(challenge, tmp_path / "expected", *PATIENT_MODEL_OVERRIDES)
    with torch.device("meta"):
        train_on_physionet2012(challenge, tmp_path / "meta", *PATIENT_MODEL_OVERRIDES)
    assert read_weights(tmp_path / "meta") == read_weights(tmp_path / "expected")


def test_settings_json_records_every_hyperparameter(recorded_run):
    expected = flatten_keys(yaml.safe_load(HYPERPARAMETERS_PATH.read_text()))
    expected["predictor.weight_decay"] = 1.0  # null resolves to this for a small cohort
    expected["skill_significance"] = None  # from FAST_OVERRIDES
    stored = flatten_keys(read_json(recorded_run / "settings.json"))
    assert {key: stored[key] for key in expected} == expected


def test_hyperparameter_override_is_recorded_and_changes_the_weights(challenge, recorded_run, tmp_path):
    train_on_physionet2012(challenge, tmp_path, "imitation.random_fraction=0.5")
    assert read_json(tmp_path / "settings.json")["imitation"]["random_fraction"] == 0.5
    assert read_weights(tmp_path) != read_weights(recorded_run)
