"""From an export to a plan: the commands on a custom cohort."""

import re
import shutil
import subprocess
import sys

import gymnasium
import numpy as np
import pandas as pd
import pytest
import torch
from builders import FAST_OVERRIDES
from exports import RULES, WIDE, create_visits, melt_visits, write_definition
from gymnasium.utils.env_checker import check_env

import ras
from ras.baselines import fallback
from ras.cli.main import main
from ras.config.compose import compose_evaluate_settings, compose_train_settings
from ras.envs.cohort_splits import CohortSplits
from ras.envs.simulation import Courses
from ras.storage.run_files import open_run
from ras.training.cvar_objective import CVaRObjective
from ras.workflows.evaluate import evaluate

DATED = {"records": WIDE | {"time": "date"}, "start": "admitted"}
BRIEF_TRAINING = [*FAST_OVERRIDES, "reference.updates=150", "predictor.updates=80"]
MARKUP_NAME = "=<b>liver[x](y)${z}"


@pytest.fixture(scope="module")
def clinic(tmp_path_factory):
    """Its policy has hardly learned, so fixed plans serve."""
    directory = tmp_path_factory.mktemp("clinic")
    create_visits(150).to_csv(directory / "visits.csv", index=False)
    tests = {MARKUP_NAME: RULES["tests"]["liver"], "scan": RULES["tests"]["scan"]}
    overrides = write_definition(directory, **DATED, tests=tests, cap=40)
    assert (
        main(
            [
                "train",
                *overrides,
                *BRIEF_TRAINING,
                "fallback=null",
                "fallback_search.effort=4",
                f"out={directory / 'run'}",
            ]
        )
        == 0
    )
    return directory


def run_recommend(clinic, directory, table, *overrides, out="plan.csv"):
    table.to_csv(directory / "new.csv", index=False)
    command = [
        "recommend",
        f"run={clinic / 'run'}",
        f"records={directory / 'new.csv'}",
        f"out={directory / out}",
    ]
    assert main([*command, "budget=40", *overrides]) == 0
    reader = (
        pd.read_csv
        if out.endswith("csv")
        else lambda *path, **keys: pd.read_excel(*path, engine="calamine", **keys)
    )
    return reader(directory / out, dtype={"patient": str}).set_index("patient")


def test_check_shows_patients_rows_values_outcome_and_cost_without_torch(tmp_path):
    text = "id,day,sex,bili,alk.phos,scan,died\n"
    text += "".join(
        f"{n},0,F,>2,,,{n % 2}\n{n},20,F,4,9,clear,{n % 2}\n{n},500,F,4,9,,{n % 2}\n" for n in range(40)
    )
    (tmp_path / "visits.csv").write_text(text + "\n\n99,0,F,1,,,\n")
    code = "import sys, ras.cli.main as c; sys.exit(c.main() or 'torch' in sys.modules)"
    process = subprocess.run(
        [sys.executable, "-c", code, "check", *write_definition(tmp_path)], capture_output=True, check=True
    )
    text = " ".join(process.stdout.decode().split())
    expected = [
        "40 patients",
        "left out: 1 (no outcome)",
        "123 rows, 80 used",
        "40 (beyond the horizon)",
        "left out: 2 (empty)",
    ]
    expected += [
        "bili liver 121 80 40 2 / 3 / 4; 40 with < or >",
        "event: 50.0%",
        "costs 30 per patient, in 2.0 visits",
    ]
    assert [phrase for phrase in expected if phrase not in text] == []


@pytest.mark.parametrize("shape", [melt_visits, pd.DataFrame])
def test_a_starter_file_needs_only_prices_and_the_outcome(tmp_path, capsys, shape):
    shape(create_visits().drop(columns="day")).to_csv(table := tmp_path / "my visits.csv", index=False)
    assert main(["check", f"records={table}"]) == 0
    assert main(["check", f"records={table}"]) == 2
    command = ["check", f"env.file={(file := table.with_suffix('.yaml'))}"]
    assert main(command) == 2
    assert re.search(r"replace \?\?\? at (tests.(bili|alk.phos).price, ){2}outcome", capsys.readouterr().err)
    edited = file.read_text().replace('price: "???"', "price: 2")
    file.write_text(edited.replace('outcome: "???"', "outcome: {column: died, per: patient}"))
    assert main(command) == 0
    assert re.search(r"80 patients.*sex +free +480 .*bili +bili +480 ", capsys.readouterr().out, re.DOTALL)


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda text: text + "horizon: 5\n", r"cohort.yaml, line \d+: horizon is defined twice"),
        (lambda text: text + "tests: [\n", r"cohort.yaml, line \d+"),
        (lambda text: text.replace("max_age", "max_aeg"), "no setting env.max_aeg"),
        (lambda text: text.replace("- bili", "- billy"), "tests: there is no column or variable billy"),
        (
            lambda text: text.replace("time: day", "time: date"),
            "these are dates, so name a column of start dates",
        ),
        (lambda text: text + "cap: 3\n", "cap is below 5"),
        (lambda text: text + "folds: 5\nsplit: part\n", "keep one"),
        (
            lambda text: text.replace("per: patient", "per: patient\n  equals: 7"),
            "no row has 7; the values are 0, 1",
        ),
    ],
)
def test_invalid_definition_is_reported(tmp_path, capsys, edit, message):
    create_visits().to_csv(tmp_path / "visits.csv")
    overrides, file = write_definition(tmp_path), tmp_path / "cohort.yaml"
    file.write_text(edit(file.read_text()))
    assert main(["check", *overrides]) == 2
    assert re.search(message, capsys.readouterr().err)


def test_a_small_cohort_gets_small_networks_and_a_fixed_plan_where_learning_loses(clinic):
    run = open_run(clinic / "run")
    assert (run.settings.predictor.width, run.settings.fallback) == (32, True)
    knee = run.front.knee
    assert {test for _, test in knee.plan} == {0}  # the liver test, and never the useless scan
    results, report = evaluate(compose_evaluate_settings([f"run={run.directory}"]))
    page = report.read_text(encoding="utf-8")
    assert "learning did not beat the best fixed plan" in page
    assert "<b>" not in page
    aurocs = results.description.auroc_baselines.set_index("knowing")["auroc"]
    assert aurocs["the clock alone"] < 0.6 < 0.85 < aurocs["this policy"]
    assert results.bounds["cost"].max() <= 40


@pytest.mark.parametrize(("lead", "noise", "learned"), [(0.1, 0.05, True), (0.01, 0.3, False), (0, 0, False)])
def test_learned_policy_must_lead_by_a_standard_error(lead, noise, learned):
    fixed, signs = torch.ones(50), torch.tensor([1.0, -1]).repeat(25)
    assert fallback.has_lead(fixed - lead + noise * signs, fixed, CVaRObjective(1, 0), 1) == learned


def test_the_test_patients_change_no_byte_of_the_weights(tmp_path):
    table, weights = create_visits(), []
    table.to_csv(tmp_path / "visits.csv")
    is_test = (
        table["id"]
        .astype(str)
        .isin(CohortSplits(compose_train_settings(write_definition(tmp_path)).env, 0).get_test_cohort().ids)
    )
    changed = table.assign(bili=table["bili"] * (1 + 9 * is_test), scan=table["scan"].mask(is_test, "novel"))
    for name, variant in {"a": table, "b": changed.assign(died=table["died"] ^ is_test)}.items():
        variant.to_csv(tmp_path / "visits.csv")
        assert main(["train", *write_definition(tmp_path), *FAST_OVERRIDES, f"out={tmp_path / name}"]) == 0
        weights.append((tmp_path / name / "weights.safetensors").read_bytes())
    assert weights[0] == weights[1]


def test_cross_validation_tests_everyone_once_on_runs_that_never_saw_them(tmp_path):
    create_visits().to_csv(tmp_path / "visits.csv")
    overrides = [*write_definition(tmp_path), "env.folds=3"]
    folds = CohortSplits(compose_train_settings(overrides).env, 0).get_folds()
    assert sorted(int(name) for fold in folds for name in fold.get_test_cohort().ids) == list(range(1, 81))
    for fold in folds:
        assert (
            len(
                {
                    name
                    for part in (*fold.get_development_split(), fold.get_test_cohort())
                    for name in part.ids
                }
            )
            == 80
        )
        assert sum(map(len, (*fold.get_development_split(), fold.get_test_cohort()))) == 80
    assert main(["train", *overrides, *FAST_OVERRIDES, f"out={tmp_path / 'run'}"]) == 0
    data = open_run(tmp_path / "run").data
    assert data.training_patients + data.validation_patients == 80
    results, _ = evaluate(compose_evaluate_settings([f"run={tmp_path / 'run'}"]))
    assert (results.cohort.patient_count, results.fold_count) == (80, 3)
    shutil.copytree(tmp_path / "run/fold-0", tmp_path / "run/fold-1", dirs_exist_ok=True)
    with pytest.raises(ras.InputError, match="not those that"):
        evaluate(compose_evaluate_settings([f"run={tmp_path / 'run'}"]))


def test_a_benchmark_pools_its_folds_at_shares_of_recorded_care(tmp_path):
    create_visits().assign(scan=None).to_csv(tmp_path / "visits.csv")
    overrides = [
        *write_definition(tmp_path, folds=2),
        *FAST_OVERRIDES,
        "seeds=[0]",
        "methods=[never,clinicians]",
        f"out={tmp_path / 'b'}",
    ]
    assert main(["benchmark", *overrides]) == 0
    scores = pd.read_csv(tmp_path / "b/scores.csv").query("method == 'never'")
    assert {0.2 * 30, 0.5 * 30, 1.3 * 30} <= set(scores["budget"])  # six visits at 1 + 4
    report = (tmp_path / "b/report.md").read_text(encoding="utf-8")
    assert all(phrase in report for phrase in ("80 test patients", "pooled over 2 folds", "the clock alone"))


def test_site_is_evaluated_from_its_files_without_the_training_data(clinic, tmp_path):
    other = create_visits(30, seed=1)
    other.to_csv(tmp_path / "visits.csv")
    melt_visits(other).replace({"name": {"bili": "Bilirubin"}}).to_csv(tmp_path / "labs.csv")
    (tmp_path / "site.yaml").write_text(
        "records: {path: labs.csv, patient: id, time: day, variable: name, value: value,\n"
        "          rename: {Bilirubin: bili}}"
    )
    overrides = [f"run={clinic / 'run'}", "env.data=nowhere", f"out={tmp_path}"]
    from_directory, from_yaml = (
        evaluate(compose_evaluate_settings([*overrides, f"site={tmp_path / name}"]))[0]
        for name in ("", "site.yaml")
    )
    assert from_directory.cohort.patient_count == 30
    pd.testing.assert_frame_equal(from_directory.front, from_yaml.front)
    (tmp_path / "site.yaml").write_text("horizon: 50")
    for site, message in {tmp_path / "site.yaml": "horizon differs", clinic: "the same patients"}.items():
        with pytest.raises(ras.InputError, match=message):
            evaluate(compose_evaluate_settings([*overrides, f"site={site}"]))


def test_recommend_gives_the_policys_plan_in_dates(clinic, tmp_path):
    table = create_visits(6, seed=2).query("day == 0").drop(columns=["died", "day"]).assign(scan=None)
    plan = run_recommend(clinic, tmp_path, table)
    history = melt_visits(table).rename(columns={"id": "patient", "name": "variable"}).assign(time=0)
    expected = ras.load(clinic / "run", 40).recommend(history, pd.Series(0, table["id"]))
    due = table["admitted"].to_numpy() + pd.to_timedelta(expected["time"], unit="D")
    assert plan["next_visit"].tolist() == due.dt.strftime("%Y-%m-%d").tolist()
    assert plan["risk"].tolist() == pytest.approx(expected["risk"].tolist(), abs=1e-6)
    assert (set(plan["tests"]), set(plan["price"]), set(plan["overdue"])) == (
        {f"'{MARKUP_NAME}"},
        {1 + 4},
        {False},
    )


def test_now_hides_later_rows_and_says_who_is_overdue(clinic, tmp_path):
    starts = ["2019-01-01", "2020-05-01", "2020-06-30", "2021-01-01", None]
    table = pd.DataFrame({"id": list("abcde"), "admitted": starts, "date": starts, "sex": "F", "bili": 1.0})
    table = table.assign(scan=None, **{"alk.phos": 900})
    plan = run_recommend(clinic, tmp_path, table, "now=2020-06-30")
    assert plan["overdue"].tolist() == [False, True, False, False, False]
    assert plan["note"][list("ade")].tolist() == [
        "beyond the horizon",
        "not yet started",
        "no start is recorded",
    ]
    later = pd.concat([table, table[1:3].assign(date="2020-07-01", bili=30.0)])
    pd.testing.assert_frame_equal(run_recommend(clinic, tmp_path, later, "now=2020-06-30"), plan)


def test_a_pending_order_counts_towards_the_cap(clinic, tmp_path):
    table = create_visits(1)[:2].assign(bili=None, **{"alk.phos": None})
    assert run_recommend(clinic, tmp_path, table.assign(scan="Pending"))["note"].item() == "no further visit"
    assert run_recommend(clinic, tmp_path, table.assign(scan=None))["price"].item() == 5


def test_a_workbook_at_any_path_is_replaced_whole_by_new_patients_and_by_another_site(tmp_path):
    def write_workbook(file, table, sheets=("labs", "ends")):
        file.parent.mkdir(exist_ok=True)
        with pd.ExcelWriter(file) as workbook:
            for sheet, columns in zip(sheets, (table.columns.drop("died"), ["id", "died"]), strict=False):
                table[columns].to_excel(workbook, sheet_name=sheet)
        return str(file)

    path, run = (
        write_workbook(tmp_path / "training/workbook.xlsx", create_visits()),
        f"run={tmp_path / 'run'}",
    )
    tables = [WIDE | {"path": path, "sheet": "labs"}, {"path": path, "patient": "id", "sheet": "ends"}]
    outcome = {"column": "died", "per": "patient", "classes": [0, 1]}
    assert (
        main(
            [
                "train",
                *write_definition(tmp_path, records=tables, outcome=outcome),
                *FAST_OVERRIDES,
                f"out={tmp_path / 'run'}",
            ]
        )
        == 0
    )
    new = write_workbook(tmp_path / "new.xlsx", create_visits(3), sheets=["labs"])
    assert main(["recommend", run, f"records={new}", f"out={tmp_path / 'plan.csv'}"]) == 0
    other = write_workbook(tmp_path / "other/workbook.xlsx", create_visits(30, seed=1))
    write_definition(
        tmp_path,
        "site.yaml",
        records=[layout | {"path": other} for layout in tables],
        outcome=outcome | {"classes": [1, 0]},
    )
    from_directory, from_yaml = (
        evaluate(compose_evaluate_settings([run, f"site={tmp_path / name}"]))[0]
        for name in ("other", "site.yaml")
    )
    assert from_directory.cohort.patient_count == 30
    pd.testing.assert_frame_equal(from_directory.front, from_yaml.front)  # classes are matched by name


def test_ids_stay_text_in_csv_and_excel(clinic, tmp_path):
    ids = ["007", "=1+1", "{=1+1}", "http://x"]
    table = create_visits(4).query("day == 0").assign(id=ids)
    assert sorted(run_recommend(clinic, tmp_path, table).index) == sorted(["'=1+1", ids[0], *ids[2:]])
    assert sorted(run_recommend(clinic, tmp_path, table, out="plan.xlsx").index) == sorted(ids)


@pytest.mark.parametrize(
    ("change", "override", "message"),
    [
        ({}, "out=new.csv", "new.csv exists and is no earlier plan"),
        ({}, "now=03/04/2020", "write a date as 2027-03-01"),
        (
            {"sex": "female"},
            "out=p.csv",
            "row 2, column sex: 'female' .* is none of the `categories` of sex (F, M)",
        ),
        ({}, "records=[new.csv,new.csv]", "reads 1 file"),
    ],
)
def test_recommend_refuses_and_keeps_the_records(
    clinic, tmp_path, monkeypatch, capsys, change, override, message
):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "new.csv").write_text(text := create_visits(2).assign(**change).to_csv())
    assert main(["recommend", f"run={clinic / 'run'}", "records=new.csv", override]) == 2
    assert re.search(message.replace("(F, M)", r"\(F, M\)"), capsys.readouterr().err)
    assert [file.read_text() for file in tmp_path.iterdir()] == [text]


def test_a_simulated_run_recommends_from_a_history_table(synthetic_run, tmp_path):
    (tmp_path / "new.csv").write_text("patient,time,variable,value\na,0.8,x1,0.4\n")
    assert (
        main(["recommend", f"run={synthetic_run}", f"records={tmp_path}/new.csv", f"out={tmp_path}/p.csv"])
        == 0
    )
    expected = ras.load(synthetic_run).recommend(pd.read_csv(tmp_path / "new.csv"), pd.Series({"a": 0.8}))
    assert pd.read_csv(tmp_path / "p.csv")["next_visit"].item() == expected["time"].item()


@pytest.mark.filterwarnings("error")
def test_any_cohort_is_a_gymnasium_environment_that_keeps_its_cap(clinic):
    by_run = gymnasium.make("ras/Records-v0", run=clinic / "run", weight=0)
    check_env(by_run.unwrapped)
    cohort = ras.cohort(**RULES, records={"table": create_visits(), "patient": "id", "time": "day"}, cap=40)
    for keys in ({"run": clinic / "run"}, {"file": clinic / "cohort.yaml"}, {"cohort": cohort}):
        env = gymnasium.make(
            "ras/Records-v0", weight=0, **keys, overrides=() if "run" in keys else FAST_OVERRIDES
        )
        env.reset(seed=0)
        assert [env.step([0, 1, 1])[1:3] for _ in range(5)] == [(-25, False), *[(-5, False)] * 3, (0, True)]


def test_a_run_from_a_dataframe_needs_it_again_to_be_evaluated(tmp_path):
    cohort = ras.cohort(**RULES, records={"table": create_visits(), "patient": "id", "time": "day"})
    run = ras.train(cohort, tmp_path, FAST_OVERRIDES)
    assert ras.evaluate(run, cohort)["cost"].between(0, 9 * 25).all()
    with pytest.raises(ras.InputError, match="pass it again from Python"):
        ras.evaluate(run)


def test_a_simulator_with_the_wrong_shapes_is_named(tmp_path):
    rules = {key: RULES[key] for key in ("time_unit", "horizon", "wait")} | {
        "tests": {"a": {"price": 1, "variables": ["x"]}}
    }
    cohort = ras.cohort(
        **rules, simulator=lambda count, _: Courses({"x": np.zeros(count)}, np.zeros((count, 5)))
    )
    with pytest.raises(ras.InputError, match="the simulator's x must be finite, and"):
        ras.train(cohort, tmp_path, FAST_OVERRIDES)


def test_tests_at_the_start_count_as_draws_and_each_is_asked_for(tmp_path):
    table = create_visits().assign(scan=lambda frame: frame["scan"].where(frame["day"] > 0))
    table.to_csv(tmp_path / "visits.csv")
    assert (
        main(
            [
                "train",
                *write_definition(tmp_path, at_start=["liver", "scan"]),
                *FAST_OVERRIDES,
                f"out={tmp_path / 'run'}",
            ]
        )
        == 0
    )
    nothing = evaluate(compose_evaluate_settings([f"run={tmp_path / 'run'}"]))[0].bounds.iloc[0]
    assert (nothing["draws"], nothing["unanswered"]) == pytest.approx((1, 1 / 3))  # a scan is one value
    plan = run_recommend(tmp_path, tmp_path, table[:1].assign(id="é"))
    assert plan["note"].to_dict() == {"é": "take scan first: it is due at the start"}
    assert (tmp_path / "plan.csv").read_bytes().startswith(b"\xef\xbb\xbf")  # or Excel garbles the id
