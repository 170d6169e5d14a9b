"""One cohort gives the same arrays, however it is stored."""

import gzip
import shutil

import meds
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from exports import (
    LONG,
    WIDE,
    assert_same_cohort,
    create_visits,
    get_rows,
    melt_visits,
    read_export,
    read_frames,
)
from hypothesis import given, settings
from hypothesis import strategies as st

import ras
from ras import memory
from ras.data import splits

VISITS = create_visits(12)
DATED = {"time": "date"}


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    return read_export(
        tmp_path_factory.mktemp("clean"), melt_visits(VISITS).to_csv(index=False), records=LONG
    )


def write_meds(root, wide, parts=None):
    """Checked against the standard's schemas. Sex is a code, the scan a text, and the rest numbers."""
    long = melt_visits(wide)
    number, sex = pd.to_numeric(long["value"], errors="coerce"), long["name"] == "sex"
    events = pd.DataFrame(
        {
            "subject_id": long["id"],
            "time": long["date"],
            "code": long["name"].mask(sex, "sex//" + long["value"].astype(str)),
            "numeric_value": number,
            "text_value": long["value"].astype(str).where(long["name"] == "scan"),
        }
    )
    first = wide.groupby("id", as_index=False).first().rename(columns={"id": "subject_id"})
    events_without_value = [
        first[["subject_id"]].assign(time=first["admitted"], code="ADMISSION//WARD"),
        first[["subject_id"]].assign(time=first["admitted"] - pd.Timedelta(days=14610), code=meds.birth_code),
    ]
    events = pd.concat([events, *events_without_value]).sort_values(["subject_id", "time"])
    labels = wide.groupby("id").agg(prediction_time=("date", "max"), boolean_value=("died", "any"))
    tables = {
        f"{meds.data_subdirectory}/{name}/0.parquet": (meds.DataSchema, shard)
        for name, shard in events.groupby(events["subject_id"] % 2)
    }
    tables["labels/0.parquet"] = meds.LabelSchema, labels.rename_axis("subject_id").reset_index()
    if parts:
        tables[meds.subject_splits_filepath] = (
            meds.SubjectSplitSchema,
            first[["subject_id"]].assign(split=parts),
        )
    for name, (schema, table) in tables.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        pq.write_table(schema.align(pa.Table.from_pandas(table, preserve_index=False)), root / name)
    return {
        "records": [{"path": ".", "format": "meds"}, {"path": "labels", "format": "meds_labels"}],
        "start": "ADMISSION",
        "outcome": {"column": "boolean_value", "per": "patient"},
    }


def test_the_clean_cohort_holds_the_tables_values(clean):
    assert get_rows(clean, "bili") == list(
        zip(VISITS["id"].astype(str), VISITS["day"], VISITS["bili"], strict=True)
    )
    assert clean.env.categories == {"sex": ("F", "M"), "scan": ("clear", "shadow")}
    assert clean.cohort.labels[:, 0].tolist() == [0, 0, 1] * 4


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("v.xlsx", lambda table, file: table.to_excel(file, index=False, startrow=2)),
        ("v.parquet", lambda table, file: table.astype({"bili": "float32"}).set_index("id").to_parquet(file)),
        ("v.tsv", lambda table, file: table.to_csv(file, sep="\t")),
        *((f"v.csv.{suffix}", pd.DataFrame.to_csv) for suffix in ("gz", "bz2", "xz", "zip")),
    ],
)
@pytest.mark.parametrize("dated", [False, True])
def test_wide_files_of_every_format(clean, tmp_path, name, write, dated):
    write(VISITS, tmp_path / name)
    clock = {"start": "admitted"} if dated else {}
    assert_same_cohort(
        read_export(tmp_path, records=WIDE | {"path": name} | (DATED if dated else {}), **clock), clean
    )


def test_meds_dataset_gives_the_same_cohort(clean, tmp_path):
    assert_same_cohort(read_export(tmp_path, **write_meds(tmp_path, VISITS)), clean)


def test_meds_gives_its_splits_and_ages_and_nothing_after_the_prediction_time(tmp_path):
    parts = [meds.train_split, meds.tuning_split, meds.held_out_split] * 4
    keys = write_meds(tmp_path, VISITS, parts) | {"free": ["age"], "birth": meds.birth_code}
    labels = pd.read_parquet(tmp_path / "labels")
    early = VISITS.groupby("id")["admitted"].first().to_numpy() + pd.Timedelta(days=30)
    labels.assign(prediction_time=early).to_parquet(tmp_path / "labels/0.parquet")
    ingested = read_export(tmp_path, **keys)
    assert ingested.split.tolist() == [splits.TRAINING, splits.VALIDATION, splits.TEST] * 4
    assert {row[1:] for row in get_rows(ingested, "age")} == {(0, 40)}
    assert len(get_rows(ingested, "bili")) == (VISITS["day"] <= 30).sum()
    assert set(ingested.cohort.follow_up) == {30}
    assert_same_cohort(read_export(tmp_path, **keys, end="horizon"), ingested)


def test_meds_extra_splits_are_excluded_unless_folds_are_used(tmp_path):
    keys = write_meds(tmp_path, VISITS, [meds.train_split, meds.tuning_split, "external"] * 4)
    assert [len(read_export(tmp_path, **keys, **more).cohort) for more in ({}, {"folds": 2})] == [8, 12]


def test_meds_result_without_a_value_is_not_a_flag(tmp_path):
    keys = write_meds(tmp_path, VISITS)
    shard = pd.read_parquet(file := tmp_path / "data/0/0.parquet")
    shard.assign(numeric_value=shard["numeric_value"].mask(shard["subject_id"] == 2)).to_parquet(file)
    assert "2" not in {patient for patient, *_ in get_rows(read_export(tmp_path, **keys), "bili")}


def test_several_files_and_several_tables(clean, tmp_path):
    (tmp_path / "labs").mkdir()
    long = melt_visits(VISITS).drop(columns=["died", "admitted"])
    long[:100].to_csv(tmp_path / "labs/a.csv", sep=";")
    (tmp_path / "labs/b.csv.gz").write_bytes(gzip.compress(long[100:].to_csv().encode()))
    static = VISITS.groupby("id")[["died", "admitted"]].first().rename_axis("MRN")
    static.to_excel(tmp_path / "static.xlsx")
    for path in ("labs", "labs/*.csv*", shutil.make_archive(tmp_path / "packed", "gztar", tmp_path / "labs")):
        tables = [LONG | DATED | {"path": str(path)}, {"path": "static.xlsx", "patient": "mrn"}]
        assert_same_cohort(read_export(tmp_path, records=tables, start="admitted"), clean)


@settings(max_examples=10)
@given(
    seed=st.integers(0, 999),
    unit=st.sampled_from([("days", 1), ("hours", 24), ("weeks", 1 / 7)]),
    dated=st.booleans(),
)
def test_row_order_repeats_and_the_time_unit_change_nothing(clean, seed, unit, dated):
    name, factor = unit
    table = (
        pd.concat([VISITS, VISITS[:9]])
        .sample(frac=1, random_state=seed)
        .assign(day=lambda frame: frame["day"] * factor)
    )
    cohort = read_frames(
        records={"table": table, "patient": "id", "time": "date" if dated else "day"},
        start="admitted" if dated else None,
        time_unit=name,
        horizon=100 * factor,
        wait={"min": 10 * factor, "max": 40 * factor},
        max_age=15 * factor,
    )
    np.testing.assert_array_equal(cohort.cohort.results(cohort.env), clean.cohort.results(clean.env))
    np.testing.assert_array_equal(cohort.cohort.labelled, clean.cohort.labelled)
    np.testing.assert_allclose(cohort.cohort.records.time, clean.cohort.records.time * factor)
    assert cohort.env.waits == clean.env.waits


@pytest.mark.parametrize("suffix", ["xlsx", "parquet"])
def test_a_numeric_cell_is_never_ambiguous_and_a_cell_of_text_may_be(tmp_path, suffix):
    table = VISITS[:2].assign(bili=[1.234, 2.0], **{"alk.phos": ["1.392", "2,5"]})
    getattr(table, "to_excel" if suffix == "xlsx" else "to_parquet")(tmp_path / f"v.{suffix}")
    keys = {"records": WIDE | {"path": f"v.{suffix}"}, "folds": 2}
    with pytest.raises(ras.InputError, match=r"'1\.392' may hold a decimal mark"):
        read_export(tmp_path, **keys)
    ingested = read_export(tmp_path, **keys | {"records": keys["records"] | {"decimal": "comma"}})
    assert [row[2] for name in ("bili", "alk.phos") for row in get_rows(ingested, name)] == [
        1.234,
        2,
        1392,
        2.5,
    ]


def test_two_matching_sheets_require_the_sheet_key(clean, tmp_path):
    with pd.ExcelWriter(tmp_path / "v.xlsx") as workbook:
        for title, table in {"notes": pd.DataFrame({"a": [1]}), "old": VISITS[:6], "new": VISITS}.items():
            table.to_excel(workbook, sheet_name=title)
    with pytest.raises(ras.InputError, match="has the sheets old, new; choose one with the key `sheet`"):
        read_export(tmp_path, records=WIDE | {"path": "v.xlsx"})
    assert_same_cohort(read_export(tmp_path, records=WIDE | {"path": "v.xlsx", "sheet": "new"}), clean)


@pytest.mark.parametrize("name", ["v.xlsx", "v.parquet", "v.csv.gz", "v.csv.bz2", "v.csv.zst", "v.zip"])
def test_a_damaged_file_is_named(tmp_path, name):
    (tmp_path / name).write_text("id,day\n1,0\n")
    with pytest.raises(ras.InputError, match=f"{name} (cannot be read|is damaged)"):
        read_export(tmp_path, records=WIDE | {"path": name})


@pytest.mark.parametrize(
    ("name", "keys", "message"),
    [
        ("v.csv", {}, "select fewer rows"),
        ("v.csv.gz", {}, "select fewer rows"),
        ("small.csv", {"wait": {"min": 0.1, "max": 9}}, "12 patients over 1001 steps .* raise wait.step"),
    ],
)
def test_a_cohort_too_large_for_memory_is_refused(tmp_path, monkeypatch, name, keys, message):
    pd.concat([VISITS] * (1 if keys else 50)).to_csv(tmp_path / name)
    monkeypatch.setattr(memory, "get_available_memory", lambda: 500_000)
    with pytest.raises(ras.InputError, match=message):
        read_export(tmp_path, records=WIDE | {"path": name}, **keys)
