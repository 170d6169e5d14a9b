import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from ras.config.compose import compose_recommend_settings, compose_train_settings
from ras.config.sweeps import expand_sweep
from ras.errors import InputError

NAMES = [
    "Hämoglobin",
    "CA19.9",
    "25-OH vitamin D",
    "Na+ (mmol/L)",
    "白血球",
    "LAB//50912//mg/dL",
    "O'Brien #2",
    "250.10",
]


def compose_env(directory, name, *overrides):
    """Return the environment of a cohort in which `name` is both a test and its variable."""
    definition = {
        "records": {"path": "visits.xlsx", "patient": "id", "time": "day"},
        "outcome": {"column": "died", "per": "patient"},
        "time_unit": "days",
        "horizon": 10,
        "wait": {"min": 1, "max": 2},
        "max_age": 1,
        "tests": {name: {"price": 1, "variables": [name]}, "other": {"price": 2, "variables": ["iron"]}},
    }
    (path := directory / "cohort.yaml").write_text(yaml.safe_dump(definition), encoding="utf-8")
    return compose_train_settings([f"env.file={path}", *overrides]).env


@pytest.mark.parametrize("name", NAMES)
def test_names_work_in_keys(tmp_path, name):
    overrides = f"env.missing.{name}=[-1]", f"env.tests.{name}.price=7", f"env.meanings.{name}.1=größer"
    env = compose_env(tmp_path, name, *overrides)
    assert env.missing == {name: ("-1",)}
    assert {test: spec.price for test, spec in env.tests.items()} == {name: 7, "other": 2}
    assert env.meanings == {name: {"1": "größer"}}


@pytest.mark.parametrize("name", NAMES)
def test_names_work_in_values(tmp_path, name):
    env = compose_env(tmp_path, "urea", f"env.free=[age, {name}]", f"env.records.sheet={name}")
    assert (env.free, env.records[0].sheet) == (("age", name), name)


def test_numbers_keep_their_spelling_as_names_and_their_value_as_numbers(tmp_path):
    env = compose_env(tmp_path, "urea", "env.free=[007,1.50,1_0]", "env.visit_fee=9.10", "env.folds=05")
    assert (env.free, env.visit_fee, env.folds) == (("007", "1.50", "1_0"), 9.1, 5)


def test_mapping_value_may_have_non_ascii_keys(tmp_path):
    assert compose_env(tmp_path, "Größe", "env.missing={Größe:[-1,unbekannt]}").missing == {
        "Größe": ("-1", "unbekannt")
    }


@pytest.mark.parametrize(
    "path",
    [
        r"C:\data\new\t.csv",
        r"\\server\share\März 2027.csv",
        r"C:\Program Files (x86)\a=b & c.csv",
        r"~\x.csv",
    ],
)
def test_windows_paths_are_taken_as_typed(path):
    settings = compose_recommend_settings([f"records=[{path},{path}]", f"out={path}", "run=C:\\runs\\"])
    assert (settings.records, settings.out, settings.run) == ((path, path), path, "C:\\runs\\")


@given(st.text(st.characters(categories=["L", "N"], include_characters="._-#&()"), min_size=1, max_size=8))
def test_any_file_name_survives_in_a_list(stem):
    assert compose_recommend_settings([f"records=[{stem}.csv,b.csv]"]).records == (f"{stem}.csv", "b.csv")


def test_error_shows_the_override_as_typed():
    with pytest.raises(InputError, match=r"cannot read budget=\[ä"):
        compose_recommend_settings(["budget=[ä"])


@pytest.mark.parametrize(
    "override", ["seed=range(0)", "seed=range(5,1)", "seed=range(0,5,0)", "seed=choice()", "seed=glob(*)"]
)
def test_empty_sweep_is_refused(override):
    with pytest.raises(InputError, match="seed="):
        expand_sweep([override, "alpha=0.1,1"])


def test_sweep_keeps_names():
    runs = expand_sweep(
        ["env.tests.Hämoglobin.price=1,2", "env.free=[Größe]", "env.records.sheet=2020.10,2020.1"]
    )
    assert len(runs) == 4
    assert next(iter(runs.values())) == [
        "env.tests.Hämoglobin.price=1",
        "env.free=[Größe]",
        "env.records.sheet=2020.10",
    ]
