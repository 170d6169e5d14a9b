import re
import shutil

import filelock
import pandas as pd
import pytest
from builders import FAST_OVERRIDES, PATIENT_MODEL_OVERRIDES

import ras
from ras.cli.main import main
from ras.config.compose import compose_benchmark_settings
from ras.config.methods import METHOD_LABELS
from ras.storage.run_files import open_run

SMALL_SETTINGS = [
    *FAST_OVERRIDES,
    "effort=1",
    "env.patients=200",
    "env.test_patients=300",
    "budgets=[2,30]",
    "ladder=[]",
]


def run_benchmark(out, *overrides):
    return main(["benchmark", *SMALL_SETTINGS, f"out={out}", *overrides])


def get_modification_times(directory):
    return {
        file: file.stat().st_mtime_ns for file in directory.glob("seed-*/**/*.*") if file.suffix != ".lock"
    }


@pytest.fixture(scope="module")
def benchmark_directory(tmp_path_factory):
    out = tmp_path_factory.mktemp("benchmark")
    assert run_benchmark(out, "seeds=[0]") == 0
    return out


def test_synthetic_protocol_defaults_to_the_published_patient_count():
    assert compose_benchmark_settings().train.env.patients == 2000
    assert compose_benchmark_settings(["env.patients=500"]).train.env.patients == 500
    assert compose_benchmark_settings(["env=screening"]).published == {}


def test_all_methods_are_scored_and_tables_match_the_scores(benchmark_directory):
    scores, equal = (pd.read_csv(benchmark_directory / f"{name}.csv") for name in ("scores", "equal_budgets"))
    assert set(scores["method"]) == set(METHOD_LABELS) - {"clinicians"}
    assert scores.loc[scores["method"] == "fo", "cost"].tolist() == pytest.approx([27.9, 27.9])
    raw = scores[scores["budget"] == 30].set_index("method")["divergence"]
    table = equal[(equal["budget"] == 30) & (equal["measure"] == "divergence")].set_index("method")
    assert table["difference"].to_dict() == pytest.approx((raw - raw["ras"]).to_dict(), abs=1e-6)
    assert "fo" not in set(equal.loc[equal["budget"] == 2, "method"])


def test_scored_policy_equals_the_loaded_policy_at_each_budget(benchmark_directory):
    scores = pd.read_csv(benchmark_directory / "scores.csv").query("method == 'ras' and budget == 2")
    weight = ras.load(benchmark_directory / "seed-0" / "ras", budget=2).point.weight
    assert scores["setting"].tolist() == [f"λ = {weight:.4g}"]


def test_reports_label_published_values_and_have_no_external_resources(benchmark_directory):
    page, text = (
        (benchmark_directory / f"report.{extension}").read_text(encoding="utf-8")
        for extension in ("html", "md")
    )
    assert re.findall(r'(?:src|href)="(.{15})', page) == ["data:image/png;"] * 4
    assert "| RAS, as published | λ = 300 | 0.68 | 0.647 | 6.08 | 0.325 | 0.264 | 0.246 |" in text
    assert all((benchmark_directory / image).is_file() for image in re.findall(r"\((\w+\.png)\)", text))
    assert not re.search(r"\b(nan|None)\b", text)


def test_resumed_benchmark_recomputes_only_missing_scores(benchmark_directory, tmp_path):
    out = shutil.copytree(benchmark_directory, tmp_path / "copy")
    for name in ("nll.npz", "nll/run.json", "threshold.npz"):
        (out / "seed-0" / name).unlink()
    before = get_modification_times(out)
    assert run_benchmark(out, "seeds=[0]") == 0
    after = get_modification_times(out)
    assert {
        file.parent.name for file, modification_time in before.items() if after.get(file) != modification_time
    } == {"nll"}
    assert (out / "scores.csv").read_bytes() == (benchmark_directory / "scores.csv").read_bytes()


def test_additional_seed_draws_new_patients_in_a_separate_job(benchmark_directory, tmp_path):
    out = shutil.copytree(benchmark_directory, tmp_path / "copy")
    assert run_benchmark(out, "seeds=[0,1]", "methods=[never]", "jobs=2") == 0
    assert len({open_run(out / f"seed-{seed}" / "ras").data.fingerprint for seed in (0, 1)}) == 2
    assert pd.read_csv(out / "published.csv")["interval"].notna().all()
    assert not (out / "aversion.csv").exists()  # it was of the first report's methods


def test_changed_settings_locked_directory_and_corrupt_scores_are_rejected(
    benchmark_directory, tmp_path, capsys
):
    out = shutil.copytree(benchmark_directory, tmp_path / "copy")
    before = get_modification_times(out)
    assert run_benchmark(out, "seeds=[0]", "alpha=0.2") == 2
    for locked_directory in (out, out / "seed-0"):
        with filelock.FileLock(locked_directory / "job.lock"):
            assert run_benchmark(out, "seeds=[0]", "only=0" if locked_directory != out else "only=null") == 2
    assert run_benchmark(out / "seed-0" / "ras") == 2
    assert get_modification_times(out) == before
    (out / "seed-0" / "never.npz").write_bytes(b"PK\x03\x04")
    assert run_benchmark(out, "seeds=[0]") == 2
    errors = capsys.readouterr().err
    expected = (
        "was started with alpha=0.1",
        "another job is running",
        "holds no benchmark",
        "never.npz is damaged",
    )
    assert [message for message in expected if message not in errors] == []


def test_headline_reports_a_budget_infeasible_for_ras(tmp_path, capsys):
    assert run_benchmark(tmp_path, "seeds=[0]", "methods=[never]", "budgets=[0.1,30]") == 0
    assert "RAS cannot meet a budget of 0.1 in every seed; who can: never test." in capsys.readouterr().out


def test_recorded_benchmark_includes_clinicians_and_rejects_changed_data(challenge, tmp_path, capsys):
    data, out = shutil.copytree(challenge, tmp_path / "data"), tmp_path / "out"
    command = [
        "benchmark",
        "env=physionet2012",
        f"env.data={data}",
        f"out={out}",
        *FAST_OVERRIDES,
        "seeds=[0]",
    ]
    assert main([*command, "methods=[clinicians]"]) == 0
    table = pd.read_csv(out / "equal_budgets.csv")
    assert {"auroc_mean", "auroc_48h"} <= set(table.loc[table["method"] == "clinicians", "measure"])
    assert {"auprc", "sensitivity_0.5", "net_benefit_0.5"} <= set(table["measure"])
    assert "delay_0.5" not in set(table["measure"]) | set(pd.read_csv(out / "scores.csv"))
    headline = (out / "report.md").read_text(encoding="utf-8").splitlines()[2]
    assert headline.index("against observed events") < headline.index("divergence")
    assert "ICUType: medical" in (out / "report.html").read_text(encoding="utf-8")
    (data / "set-b" / "920001.txt").write_text("Time,Parameter,Value\n")
    assert main(command) == 2
    assert "was started with other data" in capsys.readouterr().err


def test_learned_methods_and_baselines_share_the_patient_model(challenge, tmp_path):
    command = ["benchmark", "env=physionet2012", f"env.data={challenge}", f"out={tmp_path}", "seeds=[0]"]
    command += [
        *FAST_OVERRIDES,
        *PATIENT_MODEL_OVERRIDES,
        "effort=1",
        "front.levels=3",
        "imitation.updates=5",
    ]
    assert (
        main(
            [*command, "methods=[nll,asac,regular,greedy,clinicians,shuffled]", "budgets=[3000]", "ladder=[]"]
        )
        == 0
    )
    scores = pd.read_csv(tmp_path / "scores.csv")
    assert scores["method"].nunique() == 7
    assert (scores["unanswered"] == 0).all()
