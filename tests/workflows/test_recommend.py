"""The safeguards of `ras recommend`, on a cohort with dates, a cap and an event."""

import os
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml
from builders import FAST_OVERRIDES

import ras
from ras.cli.main import main

DAY = pd.Timedelta(days=1)
ENROLLED = pd.Timestamp("2027-01-02 08:00")
DEFINITION = {
    "records": [
        {"path": "labs.csv", "patient": "id", "time": "drawn", "variable": "analyte", "value": "result"},
        {"path": "patients.csv", "patient": "id"},
    ],
    "start": "enrolled",
    "time_unit": "days",
    "horizon": 360,
    "wait": {"min": 60, "max": 120},
    "max_age": 60,
    "visit_fee": 20,
    "tests": {"blood": {"price": 10, "variables": ["eGFR", "creatinine"]}},
    "at_start": ["blood"],
    "cap": 100,
    "outcome": {"event": "status", "equals": "dialysis", "time": "ended", "within": 180, "competing": []},
}


def write_training_files(directory, shuffles_labels=False, patient_count=900):
    """A low eGFR predicts early dialysis. Dates are month-first."""
    rng, ids = np.random.default_rng(0), np.arange(patient_count)
    baseline = rng.uniform(20, 100, patient_count)
    end_day = ((rng.permutation(baseline) if shuffles_labels else baseline) * 10 - 130).clip(max=600).round()
    enrolled = pd.Timestamp("2020-01-13") + ids * DAY
    patients = pd.DataFrame({"id": ids, "enrolled": enrolled, "ended": enrolled + end_day * DAY})
    patients["status"] = np.where(end_day < 600, "dialysis", "well")
    patient, visit = np.nonzero(np.arange(0, 360, 60) < end_day[:, None])
    egfr = baseline[patient] + rng.normal(0, 2, len(patient))
    labs = pd.DataFrame(
        {
            "id": patient,
            "drawn": enrolled[patient] + 60 * visit * DAY,
            "eGFR": egfr,
            "creatinine": 0.4 + 40 / egfr,
        }
    )
    labs = labs.melt(["id", "drawn"], var_name="analyte", value_name="result")
    for name, table in {"labs": labs, "patients": patients}.items():
        table.to_csv(directory / f"{name}.csv", index=False, date_format="%m/%d/%Y")
    (directory / "cohort.yaml").write_text(yaml.safe_dump(DEFINITION))


def train_cohort(directory, **options):
    write_training_files(directory, **options)
    overrides = ["reference.updates=100", "predictor.updates=80", "front.levels=7", "imitation.updates=30"]
    command = [
        "train",
        f"env.file={directory / 'cohort.yaml'}",
        *FAST_OVERRIDES,
        *overrides,
        "skill_significance=0.01",
    ]
    assert main([*command, f"out={directory / 'run'}"]) == 0
    return directory / "run"


@pytest.fixture(scope="module")
def trained_run(tmp_path_factory):
    return train_cohort(tmp_path_factory.mktemp("clinic"))


@pytest.fixture(autouse=True)
def working_directory(trained_run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(trained_run, "run")


def build_labs(days=(0, 60), patient_count=2):
    """Return equal patients 0, 1, ...; with the defaults, rows 0 to 3 are patient 0's."""
    results = {"eGFR": 41.0, "creatinine": 1.38}
    rows = [
        (patient, ENROLLED + day * DAY, *item)
        for patient in range(patient_count)
        for day in days
        for item in results.items()
    ]
    return pd.DataFrame(rows, columns=["id", "drawn", "analyte", "result"]).astype({"result": object})


def run_command(labs, *overrides, **patient_columns):
    labs.to_csv("labs.csv", index=False)
    pd.DataFrame({"id": labs["id"].unique(), "enrolled": ENROLLED} | patient_columns).to_csv(
        "patients.csv", index=False
    )
    return main(["recommend", "run=run", "records=[labs.csv,patients.csv]", "budget=100", *overrides])


def create_plan(labs, *overrides, **patient_columns):
    assert run_command(labs, *overrides, **patient_columns) == 0
    return pd.read_csv("plan.csv", dtype=str, keep_default_na=False)


@pytest.mark.parametrize(
    ("row", "reason"),
    [
        ((61, "eGFR", 9999), "eGFR 9999 is outside the plausible range"),
        ((61, "eGFR", -5), "eGFR -5 is outside the plausible range"),
        ((61, "creatinine", 122), "creatinine 122 is outside the plausible range"),
        ((61, "eGFR", "haemolysed"), "is not a number"),
        ((60, "eGFR", 88), "contradicts"),
    ],
)
def test_invalid_value_blocks_only_its_patient_and_only_from_its_time(row, reason, capsys):
    labs, expected = build_labs(), create_plan(build_labs())
    labs.loc[len(labs)] = 0, ENROLLED + row[0] * DAY, *row[1:]
    plan = create_plan(labs)
    assert plan.loc[0, ["next_visit", "tests", "risk", "note"]].tolist() == [
        "",
        "",
        "",
        "no plan: invalid data",
    ]
    assert reason in plan["reason"][0]
    assert plan["reason"][0].startswith(row[1])
    assert reason in capsys.readouterr().err
    pd.testing.assert_series_equal(plan.loc[1], expected.loc[1])
    pd.testing.assert_frame_equal(create_plan(labs, "now=30"), create_plan(build_labs(), "now=30"))


def test_extreme_but_possible_value_gets_a_plan():
    labs = build_labs()
    labs.loc[[2, 3], "result"] = 6, 14
    risks = create_plan(labs)["risk"].astype(float)
    assert risks[0] > risks[1]


def test_file_in_another_unit_blocks_every_patient_with_that_variable():
    labs = build_labs(patient_count=12)
    labs.loc[labs["analyte"] == "creatinine", "result"] = 13.8  # mg/L, within the plausible range
    plan = create_plan(labs[(labs["id"] < 11) | (labs["analyte"] == "eGFR")])
    assert plan.loc[plan["risk"] != "", "patient"].tolist() == ["11"]
    assert plan["reason"].str.contains("creatinine seems to be in another unit").sum() == 11


def test_no_plan_is_written_if_every_patient_has_invalid_data(capsys):
    assert run_command(build_labs().replace(1.38, 122)) == 2
    assert "creatinine 122" in capsys.readouterr().err
    assert not Path("plan.csv").exists()


def test_results_minutes_apart_are_one_visit():
    labs = build_labs()
    expected = create_plan(labs, "now=70")
    labs["drawn"] += pd.to_timedelta(labs.index % 2 * 7, unit="min")
    pd.testing.assert_frame_equal(create_plan(labs, "now=70"), expected)
    assert expected["next_visit"][0] != ""


def test_event_blocks_the_plan_once_it_has_occurred():
    outcome = {"status": ["dialysis", None], "ended": ["2027-03-10 09:00:00", None]}
    before, after = (
        create_plan(build_labs(), now, **outcome) for now in ("now=2027-03-09", "now=2027-03-10")
    )
    assert (before["next_visit"] != "").tolist() == [True, True]
    assert (after["next_visit"] != "").tolist() == [False, True]
    assert "event has occurred" in after["note"][0]


@pytest.mark.parametrize(
    ("days", "reason"), [((0, 60, 120), "90 of the cap of 100 is spent"), ((0, 330), "horizon, 360 days")]
)
def test_row_gives_the_reason_for_no_visit_and_the_age_of_the_latest_result(days, reason):
    row = create_plan(build_labs(days), "now=340").iloc[0]
    assert (row["next_visit"], row["note"], float(row["result_age"])) == (
        "",
        "no further visit",
        340 - days[-1],
    )
    assert reason in row["reason"]


def test_now_follows_the_date_order_of_the_run():
    assert create_plan(build_labs(), "now=04/03/2027")["now"][0] == "2027-04-03"


@pytest.mark.parametrize("now", ["1e99", "-1e99", "inf", "nan", "1e999", "99999-01-01"])
def test_out_of_range_now_is_refused(now, capsys):
    assert run_command(build_labs(), f"now={now}") == 2
    assert f"now={now}" in capsys.readouterr().err


@pytest.mark.parametrize(("now", "note"), [("1e12", "beyond the horizon"), ("-1e12", "not yet started")])
def test_now_without_a_date_gives_no_visit(now, note):
    assert create_plan(build_labs(), f"now={now}").loc[0, ["now", "next_visit", "note"]].tolist() == [
        "",
        "",
        note,
    ]


def test_alert_column_equals_the_python_result(capsys):
    labs = build_labs([0])
    labs["result"] = [22, 2.2, 95, 0.8]
    plan = create_plan(labs, "max_miss_rate=0.1")
    history = labs.set_axis(["patient", "time", "variable", "value"], axis=1).assign(time=0)
    expected = ras.load("run", 100, max_miss_rate=0.1).recommend(history, pd.Series([0, 0]))["alert"]
    assert plan["alert"].tolist() == expected.astype(str).tolist() == ["True", "False"]
    assert "95% confidence" in capsys.readouterr().out


def test_run_on_shuffled_labels_is_refused_unless_overridden(tmp_path_factory, capsys):
    run_override = f"run={train_cohort(tmp_path_factory.mktemp('shuffled'), shuffles_labels=True)}"
    assert capsys.readouterr().out.lstrip().startswith("No skill")
    assert run_command(build_labs(), run_override) == 2
    assert "No skill" in capsys.readouterr().err
    assert len(create_plan(build_labs(), run_override, "require_skill=false")) == 2


@pytest.mark.parametrize("column", ["note", "next_visit", "tests"])
def test_edited_plan_is_kept_and_an_unedited_one_is_replaced(column):
    for edit_count in (1, 2):
        create_plan(build_labs()).assign(**{column: f"moved by telephone {edit_count}"}).to_csv(
            "plan.csv", index=False
        )
    create_plan(build_labs())
    create_plan(build_labs(), "now=100")
    backups = sorted(Path().glob("plan-*"))
    assert [pd.read_csv(path)[column][0] for path in backups] == [
        "moved by telephone 1",
        "moved by telephone 2",
    ]


def test_sheet_added_to_a_workbook_is_kept():
    assert run_command(build_labs(), "out=plan.xlsx") == 0
    plan = pd.read_excel("plan.xlsx", engine="calamine")
    with pd.ExcelWriter("plan.xlsx", engine="xlsxwriter") as writer:
        plan.to_excel(writer, sheet_name="plan", index=False)
        pd.DataFrame({"call": ["patient 0"]}).to_excel(writer, sheet_name="calls", index=False)
    edited_content = Path("plan.xlsx").read_bytes()
    run_command(build_labs(), "out=plan.xlsx")
    assert edited_content in [path.read_bytes() for path in Path().glob("plan*.xlsx")]


def test_failed_write_leaves_the_earlier_plan(monkeypatch, capsys):
    def fail_to_sync(_):
        raise OSError(28, "No space left on device")

    create_plan(build_labs())
    content = Path("plan.csv").read_bytes()
    monkeypatch.setattr(os, "fsync", fail_to_sync)
    assert run_command(build_labs(), "now=100") == 2
    assert "plan.csv" in capsys.readouterr().err
    assert [path.read_bytes() for path in Path().glob("plan*")] == [content]


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions")
def test_new_plan_keeps_the_permissions_of_the_earlier_one():
    create_plan(build_labs())
    Path("plan.csv").chmod(0o600)
    create_plan(build_labs(), "now=100")
    assert Path("plan.csv").stat().st_mode & 0o777 == 0o600
