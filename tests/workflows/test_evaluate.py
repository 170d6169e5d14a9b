import re
import shutil

import pandas as pd
import pytest
from builders import FAST_OVERRIDES

import ras
from ras.cli.main import main
from ras.config.compose import compose_evaluate_settings
from ras.workflows.evaluate import evaluate


@pytest.fixture(scope="module")
def report(synthetic_run, tmp_path_factory):
    out = tmp_path_factory.mktemp("report")
    assert main(["evaluate", f"run={synthetic_run}", f"out={out}"]) == 0
    return out


def test_front_has_a_row_per_policy_between_the_bounds(report, synthetic_run):
    front, bounds = pd.read_csv(report / "front.csv"), pd.read_csv(report / "bounds.csv", index_col="tests")
    crossing_metrics = [
        f"{name}_{risk}" for name in ("delay", "missed", "false_alarms") for risk in (0.3, 0.5, 0.7)
    ]
    assert {
        "cost",
        "roc",
        "prc",
        "deficiency",
        "deficiency_q90",
        "deficiency_cvar",
        *crossing_metrics,
    } <= set(front)
    assert not front.isna().any(axis=None)
    assert bounds["cost"].tolist() == pytest.approx([0, 9 * 3.1])
    assert bounds["divergence"]["nothing"] > front["divergence"].iloc[0] > 2 * front["divergence"].iloc[-1]
    assert front["deficiency"].tolist() == pytest.approx(
        (front["cost"] + 600 * front["divergence"]).tolist(), rel=1e-4
    )
    for row in front.iloc[[0, len(front) // 2, -1]].itertuples():
        assert ras.load(synthetic_run, row.budget).point.weight == pytest.approx(row.weight, rel=1e-5)
    assert front.loc[front["knee"], "budget"].tolist() == [ras.load(synthetic_run).point.budget]


def test_report_embeds_its_figures_and_has_no_external_resources(report):
    page = (report / "report.html").read_text(encoding="utf-8")
    markup = re.sub(r"(?s)(<script[^>]*>).*?</script>", r"\1", page)
    assert re.findall(r'(?:src|href)="(.{15})', markup) == ["data:image/png;"] * 3
    assert all(text in page for text in ("(knee)", "testing nothing", "testing everything"))
    assert (report / "pareto.png").read_bytes().startswith(b"\x89PNG")


def test_recorded_report_counts_all_patients_and_omits_timelines(recorded_run, tmp_path):
    results, report = evaluate(compose_evaluate_settings([f"run={recorded_run}", f"out={tmp_path}"]))
    page = report.read_text(encoding="utf-8")
    assert (
        results.cohort.patient_count,
        results.cohort.unrecorded_count,
        page.count("data:image/png;base64,iVBOR"),
    ) == (60, 1, 2)
    assert "nothing recorded after time 0 are included: there are 1." in page
    assert {"auroc_mean", "auroc_48h", "auprc_48h", "unanswered"} <= set(results.front)
    assert not (tmp_path / "predictions").exists()


def test_recorded_front_has_event_metrics_at_thresholds_from_the_event_rate(recorded_run, tmp_path, capsys):
    assert main(["evaluate", f"run={recorded_run}", f"out={tmp_path}", "effort=null"]) == 0
    columns = set(pd.read_csv(tmp_path / "front.csv"))
    assert {"sensitivity_0.3", "ppv_0.5_low", "auprc", "reference_missed_0.6"} <= columns  # a third die
    assert not [name for name in columns if name.startswith(("delay", "missed", "false_alarms"))]
    assert set(pd.read_csv(tmp_path / "comparisons.csv")["baseline"]) == {"testing nothing", "recorded care"}
    assert "sensitivity_0.5" in capsys.readouterr().out


def test_miss_rate_with_too_few_events_is_rejected_before_reading_data(recorded_run):
    with pytest.raises(ras.InputError, match="needs at least 29 calibration patients"):
        ras.evaluate(recorded_run, overrides=["max_miss_rate=0.1", "env.data=absent"])


def test_run_without_skill_is_flagged_first(challenge, tmp_path, capsys):
    overrides = ["env=physionet2012", f"env.data={challenge}", *FAST_OVERRIDES, "skill_significance=1e-9"]
    assert main(["train", *overrides, f"out={tmp_path}"]) == 0
    capsys.readouterr()
    assert main(["evaluate", f"run={tmp_path}", "effort=null"]) == 0
    assert capsys.readouterr().out.split(":")[0].strip() == "No skill"
    page = (tmp_path / "report/report.html").read_text(encoding="utf-8")
    assert re.search(r'</h1>\s*<p class="warning" role="alert"><strong>No skill', page)


def test_predictions_are_removed_when_a_later_evaluation_omits_them(recorded_run, tmp_path):
    for is_exported in (True, False):
        ras.evaluate(recorded_run, overrides=[f"out={tmp_path}", "effort=null", f"predictions={is_exported}"])
        assert len(list(tmp_path.glob("predictions/*.csv"))) == 3 * is_exported


@pytest.mark.parametrize("has_training_data", [True, False])
def test_site_has_a_fixed_schedule_only_with_the_training_data(
    challenge, recorded_run, tmp_path, has_training_data
):
    data = shutil.copytree(challenge, tmp_path / "data")
    if not has_training_data:
        shutil.rmtree(data / "set-a")
    overrides = [f"run={recorded_run}", f"out={tmp_path}", "site=b", f"env.data={data}", "effort=0"]
    results, report = evaluate(compose_evaluate_settings(overrides))
    assert results.comparisons["baseline"].eq("best fixed schedule").any() == has_training_data
    assert ("no comparison with a fixed schedule" in report.read_text(encoding="utf-8")) != has_training_data


def test_site_with_a_variable_in_another_unit_is_rejected(challenge, recorded_run, tmp_path):
    data = shutil.copytree(challenge, tmp_path / "data")
    for path in (data / "set-b").iterdir():
        path.write_text(re.sub(r",HCT,(.*)", r",HCT,\1e-2", path.read_text()))
    with pytest.raises(ras.InputError, match=r"HCT.*unit"):
        ras.evaluate(recorded_run, overrides=[f"out={tmp_path}", "site=b", f"env.data={data}"])


def test_fixed_schedule_does_not_depend_on_the_test_patients(challenge, recorded_run, tmp_path):
    outcomes = shutil.copytree(challenge, tmp_path / "data") / "Outcomes-b.txt"
    outcomes.write_text(outcomes.read_text().replace(",0\n", ",1\n", 20))
    for path in sorted((tmp_path / "data" / "set-b").iterdir())[::2]:
        path.write_text(path.read_text().replace(",BUN,", ",HCT,"))
    original, changed = (
        evaluate(
            compose_evaluate_settings(
                [f"run={recorded_run}", f"out={tmp_path}", f"env.data={data}", "effort=1"]
            )
        )[0]
        for data in (challenge, tmp_path / "data")
    )
    assert not original.front.equals(changed.front)
    assert original.comparisons["setting"].equals(changed.comparisons["setting"])


def test_timelines_subgroups_and_budget_settings_are_applied(recorded_run, tmp_path):
    overrides = [f"run={recorded_run}", f"out={tmp_path}", "timelines=true", "subgroups=[hr]", "budget=1e6"]
    results, report = evaluate(compose_evaluate_settings(overrides))
    assert (
        len(results.examples),
        report.read_text(encoding="utf-8").count("data:image/png;base64,iVBOR"),
    ) == (4, 3)
    groups = results.description.diagnostics.subgroups
    assert groups["group"].str.startswith("HR: ").all()
    assert groups["patients"].sum() == 60
    risk_groups = results.description.diagnostics.risk_groups
    assert risk_groups["patients"].tolist() == [30, 15, 9, 6]
    assert results.description.budget == results.front["budget"].max()


def test_single_class_test_cohort_gives_reasons_instead_of_nan(challenge, recorded_run, tmp_path):
    outcomes = shutil.copytree(challenge, tmp_path / "data") / "Outcomes-b.txt"
    outcomes.write_text(outcomes.read_text().replace(",1\n", ",0\n"))
    evaluate(
        compose_evaluate_settings([f"run={recorded_run}", f"out={tmp_path}", f"env.data={outcomes.parent}"])
    )
    front = pd.read_csv(tmp_path / "front.csv")
    assert set(front["roc"]) == {"undefined: the test patients show 1 of 2 classes"}
    assert not front.isna().any(axis=None)


def test_multiple_runs_share_patients_and_their_names_are_escaped(recorded_run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = ["=cmd()", "<b>$a_b_c$"]
    for name in names:
        shutil.copytree(recorded_run, name)
    assert main(["evaluate", f"run={names}", "out=both"]) == 0
    first, second = (rows for _, rows in pd.read_csv("both/front.csv").groupby("run", sort=False))
    assert [first.pop("run").iloc[0], second.pop("run").iloc[0]] == ["'=cmd()", names[1]]
    pd.testing.assert_frame_equal(first, second.reset_index(drop=True))
    assert "<b>" not in (tmp_path / "both/report.html").read_text(encoding="utf-8")


def test_runs_with_different_rules_are_rejected(synthetic_run, recorded_run):
    with pytest.raises(ras.InputError, match=r"cannot be compared: env\.source differs"):
        evaluate(compose_evaluate_settings([f"run={synthetic_run},{recorded_run}", "out=never-made"]))


def test_runs_with_different_max_age_are_rejected(challenge, recorded_run, tmp_path):
    assert (
        main(
            [
                "train",
                "env=physionet2012",
                f"env.data={challenge}",
                "env.max_age=1",
                *FAST_OVERRIDES,
                f"out={tmp_path}",
            ]
        )
        == 0
    )
    with pytest.raises(ras.InputError, match=r"env\.max_age differs"):
        evaluate(
            compose_evaluate_settings([f"run=[{recorded_run},{recorded_run}/,{tmp_path}]", "out=never-made"])
        )


def test_overlap_of_test_and_training_patients_is_rejected(challenge, recorded_run, tmp_path):
    data = shutil.copytree(challenge, tmp_path / "data", ignore=shutil.ignore_patterns("*-b*"))
    shutil.copytree(data / "set-a", data / "set-b")
    shutil.copy(data / "Outcomes-a.txt", data / "Outcomes-b.txt")
    settings = compose_evaluate_settings([f"run={recorded_run}", f"env.data={data}"])
    with pytest.raises(ras.InputError, match="60 test patients are also training patients"):
        evaluate(settings)


def test_changed_training_data_are_rejected(challenge, recorded_run, tmp_path):
    data = shutil.copytree(challenge, tmp_path / "data")
    settings = compose_evaluate_settings([f"run={recorded_run}", f"env.data={data}"])
    (data / "set-a" / "910001.txt").write_text("Time,Parameter,Value\n")
    with pytest.raises(ras.InputError, match="not those that"):
        evaluate(settings)


def test_physionet2012_end_to_end(shared_data, tmp_path):
    overrides = [*FAST_OVERRIDES, "reference.updates=200", "predictor.updates=60"]
    assert (
        main(
            [
                "train",
                "env=physionet2012",
                f"env.data={shared_data / 'physionet2012'}",
                *overrides,
                f"out={tmp_path}",
            ]
        )
        == 0
    )
    results, report = evaluate(compose_evaluate_settings([f"run={tmp_path}"]))
    assert report.is_file()
    assert results.cohort.patient_count == 4000
    nothing, everything = results.bounds.to_dict("records")
    assert (nothing["cost"], everything["cost"]) == pytest.approx((0, 47 * (9.09 + 84.26)))
    assert 0.75 < nothing["auroc_48h"] < 0.9


def test_unrelated_report_file_is_not_overwritten(synthetic_run, tmp_path, capsys):
    (tmp_path / "report.html").write_text("mine")
    assert main(["evaluate", f"run={synthetic_run}", f"out={tmp_path}"]) == 2
    assert "of no earlier evaluation" in capsys.readouterr().err
    assert (tmp_path / "report.html").read_text() == "mine"


def test_parallel_scoring_equals_serial_scoring(recorded_run, tmp_path):
    serial, parallel = (
        evaluate(
            compose_evaluate_settings([f"run={recorded_run}", f"out={tmp_path}", f"jobs={jobs}", "effort=0"])
        )[0]
        for jobs in (1, 2)
    )
    pd.testing.assert_frame_equal(serial.front, parallel.front, check_exact=True)
    pd.testing.assert_frame_equal(serial.comparisons, parallel.comparisons, check_exact=True)


def test_sweep_directory_expands_to_its_runs(recorded_run, tmp_path):
    for name in "ab":
        shutil.copytree(recorded_run, tmp_path / "sweep" / name)
    results, _ = evaluate(
        compose_evaluate_settings([f"run={tmp_path / 'sweep'}", f"out={tmp_path}", "effort=null"])
    )
    assert results.runs["run"].tolist() == [str(tmp_path / "sweep" / name) for name in "ab"]
