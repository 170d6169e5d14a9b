import tarfile

import numpy as np
import pandas as pd
import pytest
from builders import FAST_OVERRIDES

import ras
from ras.cli.main import main
from ras.config.cohort_definition import read_yaml
from ras.config.compose import compose_train_settings
from ras.config.paths import ENV_FILES
from ras.envs.cohort_splits import CohortSplits
from ras.ingest.cohort_reader import read_site
from ras.ingest.sites import resolve_site


def load_splits(name, directory):
    return CohortSplits(compose_train_settings([f"env={name}", f"env.data={directory}"]).env, 0)


def test_pbc_has_its_published_counts(shared_data):
    ingested = load_splits("pbc", shared_data / "pbcseq").ingested
    assert (len(ingested.cohort), (~ingested.cohort.censoring.censored).sum()) == (312, 140)
    assert ingested.report.rows == {"pbcseq.csv": {"used": 1761, "beyond the horizon": 184}}
    assert ingested.cohort.labels[0, :5].tolist() == [1] * 5  # who died on day 400


def test_hospital_b_of_physionet2019_has_its_published_counts(shared_data):
    env = compose_train_settings(
        ["env=physionet2019", f"env.data={shared_data / 'physionet2019'}", "env.horizon=400"]
    ).env
    _, cohort, _, report = read_site(resolve_site(env, "b"), {})
    assert (len(cohort), report.rows["training_setB*"].total(), cohort.labelled.sum()) == (
        10_000,
        383_036,
        383_036,
    )
    assert (cohort.labels * cohort.labelled).any(axis=1).sum() == 577
    assert cohort.records.value[cohort.records.column == env.columns.index("Calcium")].min() > 5.5


def test_physionet2019_times_are_not_shifted(tmp_path):
    env = compose_train_settings(["env=physionet2019"]).env
    stay = pd.DataFrame({"ICULOS": [3, 4, 5], "SepsisLabel": [0, 0, 1], "Age": 70, "HR": [80, np.nan, 90]})
    stay = stay.reindex(columns=[*env.variables, "ICULOS", "SepsisLabel"])
    stay.to_csv(tmp_path / "p000001.psv", sep="|", na_rep="NaN", index=False)
    with tarfile.open(tmp_path / "training_setA.tar.gz", "w:gz") as archive:
        archive.add(tmp_path / "p000001.psv", "training_setA/p000001.psv")
    cohort = load_splits("physionet2019", tmp_path).ingested.cohort
    assert (cohort.ids.tolist(), cohort.follow_up.tolist()) == (["p000001"], [5])
    assert cohort.labels[cohort.labelled].tolist() == [0, 0, 1]
    assert (cohort.records.time.tolist(), cohort.records.value.tolist()) == ([0, 3, 5], [70, 80, 90])


def test_synthetic_adnimerge_trains_and_evaluates_with_three_classes(tmp_path):
    rng, rows = np.random.default_rng(0), []
    for patient in range(90):
        for years in (0, 0.52, 1.04, 2.01, 3.1):
            stage = min(2, patient % 3 + (years > 2 and patient % 2))
            diagnosis = ["CN", "MCI", "Dementia"][stage] if years != 0.52 else ""
            measures = rng.normal(
                [1.3 - 0.1 * stage, 1 + 0.2 * stage, 7500 - 900 * stage, 3800], [0.05, 0.1, 300, 400]
            )
            rows.append([patient, "2011-09-08", diagnosis, ">1700", *measures.round(3), years])
    columns = ["RID", "EXAMDATE", "DX", "ABETA", "FDG", "AV45", "Hippocampus", "Entorhinal", "Years_bl"]
    pd.DataFrame(rows, columns=columns).to_csv(tmp_path / "ADNIMERGE.csv", index=False, quoting=1)
    labels = load_splits("adni", tmp_path).ingested.cohort.labels
    assert labels[1, [0, 6, 20, 21]].tolist() == [1, 1, 1, 2]  # MCI until the visit at 2.01 years
    overrides = [*FAST_OVERRIDES, "reference.updates=100", "predictor.updates=60"]
    assert main(["train", "env=adni", f"env.data={tmp_path}", *overrides, f"out={tmp_path / 'run'}"]) == 0
    ras.evaluate(tmp_path / "run")
    nothing, everything = pd.read_csv(tmp_path / "run/report/bounds.csv")["roc"]
    assert nothing < 0.65 < 0.8 < everything


@pytest.mark.parametrize("name", ["pbc", "adni", "physionet2019"])
def test_missing_files_say_where_to_get_them(tmp_path, name):
    with pytest.raises(
        ras.InputError, match=r"(?s)has no .*into that directory, or name another with env.data="
    ):
        load_splits(name, tmp_path)


def test_mimic3_demo_has_its_documented_counts(shared_data):
    env, cohort, split, report = load_splits("mimic3", shared_data / "mimic3_demo").ingested
    assert (len(cohort), len(set(cohort.persons)), report.rows["LABEVENTS.csv"].total()) == (129, 100, 76_074)
    assert np.bincount(cohort.ending_kind).tolist() == [0, 40, 89]
    assert np.average(cohort.labels[:, 0], weights=cohort.weights[:, 0]) == pytest.approx(24 / 129)
    # 1,710 creatinine rows have a hadm_id; one of them has no value.
    assert report.cell_counts["Creatinine"] - report.by_person_counts["Creatinine"] == 1709
    assert (env.records[0].lookup.codes["Glucose"], env.units["Creatinine"]) == (("50931",), "mg/dL")
    assert pd.Series(split).groupby(cohort.persons).nunique().max() == 1
    assert (cohort.records.value[cohort.records.column == env.columns.index("age")] == 90).sum() == 9


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"free": ["C-Reactive Protein"]}, "is in mg/(dL|L), but C-Reactive Protein is in mg/(dL|L)"),
        (
            {"outcome": {"event": "hospital_expire_flag", "time": "dischtime", "within": 168}},
            r"and 18\.6% if",
        ),
    ],
)
def test_mimic3_demo_rejects_mixed_units_and_unstated_competing_events(shared_data, keys, message):
    values = (
        read_yaml(ENV_FILES["mimic3"])
        | {"data": str(shared_data / "mimic3_demo"), "birth": None}
        | {"free": []}
    )
    with pytest.raises(ras.InputError, match=f"(?i){message}"):
        CohortSplits(compose_train_settings([], values | keys).env, 0)
