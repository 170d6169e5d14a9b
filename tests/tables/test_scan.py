"""The streaming scan gives the same cohort as reading every row, and keeps only what the cohort needs."""

import zipfile

import numpy as np
import pandas as pd
import pytest
import xlsxwriter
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

from ras import InputError
from ras.config.table_layout import FileOptions
from ras.ingest.joined_tables import JoinedTables
from ras.tables import delimited, reader, scan
from ras.tables.headers import ColumnSelection

ONE_TEST = {"tests": {"liver": {"price": 1, "variables": ["bili"]}}, "free": []}


@pytest.fixture
def use_small_batches(monkeypatch):
    def apply():
        monkeypatch.setattr(delimited, "BLOCK_SIZE", 2000)
        monkeypatch.setattr(reader, "PARQUET_BATCH_SIZE", 50)
        monkeypatch.setattr(scan, "UNPRUNED_ROW_COUNT", 1)
        monkeypatch.setattr(scan, "MIN_COMPACTION_ROW_COUNT", 60)

    return apply


@pytest.mark.parametrize("path", ["labs.csv", "labs.parquet"])
@pytest.mark.parametrize("keys", [{"start": "admitted"}, {"start": "date", "end": "date"}])
def test_pruning_changes_neither_the_cohort_nor_the_row_counts(tmp_path, use_small_batches, path, keys):
    table = melt_visits(create_visits(20)).query("name in ['bili', 'alk.phos', 'sex']").astype({"value": str})
    table = table.query("name != 'bili' or (20 < day < 80 and id != 5)").sample(frac=1, random_state=0)
    getattr(table, f"to_{path.partition('.')[2]}")(tmp_path / path)
    keys = keys | ONE_TEST | {"records": LONG | {"path": path, "time": "date"}}
    unpruned = read_export(tmp_path, **keys)
    use_small_batches()
    pruned = read_export(tmp_path, **keys)
    assert_same_cohort(pruned, unpruned)
    assert pruned.report == unpruned.report
    assert "5" in pruned.cohort.ids  # only rows of other variables show that this patient exists
    assert len(JoinedTables(pruned.env, {}).parts[0].table) < len(table) * 0.6


def test_error_in_a_later_block_names_its_row(tmp_path, use_small_batches):
    use_small_batches()
    text = "id,day,bili,died\n" + "1,0,1,0\n\n" * 900
    for row, message in {"1,5,high,0": ", column bili: 'high'", "1,5,2,5,0": " has more cells"}.items():
        with pytest.raises(InputError, match=f"row 1802{message}"):
            read_export(tmp_path, text + row, **ONE_TEST)


def test_blocks_with_different_date_formats_are_combined(tmp_path, use_small_batches):
    use_small_batches()
    text = (
        "id,in,day,bili,died\n"
        + "1,2020-03-01,2020-03-02 12:00,1,0\n" * 200
        + "1,2020-03-01,25/03/2020 06:00,2,0"
    )
    assert get_rows(read_export(tmp_path, text, start="in", **ONE_TEST), "bili") == [
        ("1", 1.5, 1),
        ("1", 24.25, 2),
    ]


def test_parquet_columns_keep_their_types(tmp_path):
    create_visits(2).to_parquet(path := tmp_path / "visits.parquet")
    table = reader.read_table(path, ColumnSelection(["id", "bili", "date"]), FileOptions())
    assert [str(column.levels.type).partition("[")[0] for column in table.columns.values()] == [
        "int64",
        "double",
        "timestamp",
    ]


def test_deflate64_archive_is_rejected_by_name(tmp_path):
    with zipfile.ZipFile(tmp_path / "labs.zip", "w") as archive:
        archive.writestr("labs.csv", "id,day\n")
        archive.filelist[0].compress_type = 9
    with pytest.raises(InputError, match=r"labs\.zip uses the unsupported compression method deflate64"):
        read_export(tmp_path, records=WIDE | {"path": "labs.zip"})


def test_workbook_error_cell_is_not_a_blank(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "labs.xlsx") as workbook:
        sheet = workbook.add_worksheet()
        for index, row in enumerate([["id", "day", "died", "bili"], [1, 0, 0, 2], [1, 5, 0]]):
            sheet.write_row(index, 0, row)
        sheet.write_formula("D3", "=1/0", None, "#DIV/0!")
    keys = ONE_TEST | {"records": WIDE | {"path": "labs.xlsx"}}
    with pytest.raises(InputError, match="row 3, column bili: '#DIV/0!' is not a number"):
        read_export(tmp_path, **keys)
    assert read_export(tmp_path, missing=["#DIV/0!"], **keys).report.missing_code_counts == {"bili": 1}


def test_full_width_digits_and_non_ascii_names(tmp_path):
    text = "id,day,Hämoglobin,died\n\uff11,\uff12,\uff15\uff0e\uff18,0\n1,3,6,0"
    ingested = read_export(tmp_path, text, tests={"a": {"price": 1, "variables": ["HÄMOGLOBIN"]}}, free=[])
    assert get_rows(ingested, "HÄMOGLOBIN") == [("1", 2, 5.8), ("1", 3, 6)]
    with pytest.raises(InputError, match="'10²' is not a number"):
        read_export(tmp_path, "id,day,bili,died\n1,0,1,0\n1,1,10²,0", **ONE_TEST)


def test_interval_categories_become_text():
    table = create_visits(30).assign(sex=lambda frame: pd.cut(frame["id"], [0, 15, np.inf]))
    ingested = read_frames(records={"table": table, "patient": "id", "time": "day"})
    assert ingested.env.categories["sex"] == ("(0.0, 15.0]", "(15.0, inf]")
