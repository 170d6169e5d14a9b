import json
import re
import shutil

import pytest

import ras
from ras.config.compose import compose_evaluate_settings
from ras.workflows.evaluate import evaluate


def test_run_contains_only_json_safetensors_and_events_and_no_patient_id(recorded_run):
    paths = sorted(path for path in recorded_run.iterdir() if path.name != "report")
    names = [path.name for path in paths if "tfevents" not in path.name]
    assert names == ["run.json", "settings.json", "weights.safetensors"]
    assert json.loads((recorded_run / "run.json").read_text())["format"] == 5
    content = b"".join(path.read_bytes() for path in paths)
    assert not re.search(rb"(?<![\d.a-f])9100[0-5]\d(?![\da-f])", content)  # not within a number or a digest


def replace_bytes(old, new):
    return lambda content: content.replace(old, new)


@pytest.mark.parametrize(
    ("file_name", "corrupt", "message"),
    [
        ("weights.safetensors", lambda content: content[:-1] + bytes([content[-1] ^ 1]), "checksum"),
        ("weights.safetensors", None, "not a finished run: it has no weights.safetensors"),
        ("run.json", lambda content: content[:99], "run.json is damaged"),
        ("run.json", lambda _: b"[]", "run.json is damaged"),
        ("run.json", replace_bytes(b'"format": 5', b'"format": 9'), "format 9.*upgrade"),
        ("settings.json", replace_bytes(b'"price": 0.1', b'"price": 9'), "env is not what"),
        (
            "settings.json",
            replace_bytes(b'"alpha"', b'"beta"'),
            "settings.json is damaged: there is no setting beta",
        ),
        ("settings.json", replace_bytes(b'"width": 32', b'"width": 9'), "does not describe"),
    ],
)
def test_corrupt_or_missing_file_fails_with_the_cause(synthetic_run, tmp_path, file_name, corrupt, message):
    path = shutil.copytree(synthetic_run, tmp_path / "run") / file_name
    if corrupt:
        path.write_bytes(corrupt(path.read_bytes()))
    else:
        path.unlink()
    with pytest.raises(ras.InputError, match=message):
        ras.load(path.parent)


def test_gpu_run_opens_and_evaluates_without_a_gpu(recorded_run, tmp_path):
    path = shutil.copytree(recorded_run, tmp_path / "run") / "settings.json"
    path.write_text(path.read_text().replace('"device": "cpu"', '"device": "cuda:3"'))
    results, _ = evaluate(compose_evaluate_settings([f"run={path.parent}"]))
    assert results.front["roc"].between(0, 1).all()
