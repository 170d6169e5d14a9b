"""Files as people save and type them."""

import re

import pandas as pd
import pytest
from exports import LONG, WIDE, assert_same_cohort, get_rows, read_export

from ras import InputError, memory
from ras.config.table_layout import FileOptions
from ras.ingest.inference_records import read_inference_records
from ras.ingest.schema_inference import InferredSchema
from ras.tables.headers import ColumnSelection
from ras.tables.reader import read_table

HEADER = "id,day,sex,bili,alk.phos,scan,died\n"
CLEAN = HEADER + "008,0,F,1.5,1700,clear,0\n008,20,F,2.25,,,0\n7,0,M,0.01,900,shadow,1\n"
ONE_TEST = {"tests": {"liver": {"price": 1, "variables": ["bili"]}}, "free": []}


def read_numbers(directory, cells, separator=",", **options):
    lines = [
        ["id", "day", "bili", "died"],
        *([str(row), "0", f'"{cell}"', "0"] for row, cell in enumerate(cells)),
    ]
    text = "\n".join(map(separator.join, lines))
    return [
        value
        for *_, value in get_rows(read_export(directory, text, records=WIDE | options, **ONE_TEST), "bili")
    ]


def read_days(directory, cells, start="2020-03-01", **options):
    text = "id,day,in,bili,died\n" + "".join(f'1,"{date}",{start},1,0\n' for date in cells)
    return [
        time
        for _, time, _ in get_rows(
            read_export(directory, text, records=WIDE | options, start="in", **ONE_TEST), "bili"
        )
    ]


@pytest.mark.parametrize(
    "transform",
    [
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: text.replace("\n", "\r"),
        lambda text: "sep=;\n" + re.sub(r"(?<=\d)\.", ",", text.replace(",", ";")),
        lambda text: text.replace(",", " , "),
        lambda text: text.replace(HEADER, 'ID,Day , SEX,Bili,"Alk\nPhos",scan,Died\n'),
        lambda text: (
            "Export of id, day and more\n\n" + text.replace("\n", "\n,,,\n\n") + "Total,20,,3.76,,,1\n"
        ),
        lambda text: text + text,
        lambda text: HEADER + text.removeprefix(HEADER).replace("\n", ",\n"),
        lambda text: text.replace(",,,", ",NA,n/a,").replace("0\n", "No\n").replace("1\n", "YES\n"),
        lambda text: text.replace("1700", ">1700").replace("0.01", "< 0.01").replace("20,F", "20,f"),
        lambda text: text.replace("1700", '"1,700"'),
    ],
)
def test_format_variants_give_the_same_cohort(tmp_path, transform):
    clean = read_export(tmp_path, CLEAN, categories={"sex": ["F", "M"], "scan": ["clear", "shadow"]})
    assert get_rows(clean, "bili") == [("7", 0, 0.01), ("008", 0, 1.5), ("008", 20, 2.25)]
    assert_same_cohort(read_export(tmp_path, transform(CLEAN), categories=clean.env.categories | {}), clean)


@pytest.mark.parametrize(
    ("cells", "separator", "options", "numbers"),
    [
        (["1.234", "7"], ",", {}, [1.234, 7]),
        (["1,234", "2,5"], ";", {}, [1.234, 2.5]),
        (["1.234", "2,5", "1.234,5"], ";", {}, [1234, 2.5, 1234.5]),
        (["1,234", "0.123"], ",", {}, [1234, 0.123]),
        (["1,234"], ",", {"decimal": "comma"}, [1.234]),
        (["1 700", "\u22122", "1e-3", "1E+3", "≥5", ".5"], "\t", {}, [1700, -2, 0.001, 1000, 5, 0.5]),
    ],
)
def test_number_notations_are_parsed(tmp_path, cells, separator, options, numbers):
    assert read_numbers(tmp_path, cells, separator, **options) == numbers


@pytest.mark.parametrize(
    ("cells", "separator"), [(["1,234"], ","), (["1.234"], ";"), (["1,234", "2,5", "2.5"], ";")]
)
def test_ambiguous_decimal_mark_is_rejected(tmp_path, cells, separator):
    with pytest.raises(InputError, match=r"visits.csv, row 2, column bili: '1.234'.*`decimal: comma`"):
        read_numbers(tmp_path, cells, separator)


@pytest.mark.parametrize(
    ("dates", "options"),
    [
        (["2020-03-04", "2020-03-25"], {}),
        (["2020/3/4", "2020-03-25T00:00:00"], {}),
        (["20200304", "20200325"], {}),
        (["04/03/2020", "25/03/2020"], {}),
        (["3/4/20", "3/25/20 12:00 AM"], {}),
        (["4.3.2020", "25.03.2020 00:00"], {}),
        (["4-Mar-20", "March 25, 2020"], {}),
        (["04MAR2020", "Wed, 25 Mar 2020"], {}),
        (["200304", "200325"], {"dates": "%y%m%d"}),
    ],
)
def test_date_formats_are_parsed(tmp_path, dates, options):
    assert read_days(tmp_path, dates, start="200301" if options else "2020-03-01", **options) == [3, 24]


def test_ambiguous_date_order_is_rejected(tmp_path):
    with pytest.raises(InputError, match=r"visits.csv, row 2, column day: '03/04/2020' .*`dates: day_first`"):
        read_days(tmp_path, ["03/04/2020"])
    assert read_days(tmp_path, ["03/04/2020"], dates="day_first") == [33]
    assert read_days(tmp_path, ["03/04/2020"], dates="month_first") == [3]
    with pytest.raises(InputError, match="'25/03/2020' is not a date"):
        read_days(tmp_path, ["25/03/2020"], dates="month_first")


def test_stated_date_format_overrides_iso_parsing(tmp_path):
    assert read_days(tmp_path, ["2020-04-03"], start="2020-01-03", dates="%Y-%d-%m") == [3]
    assert read_days(tmp_path, ["200304"], start="2020-03-01", dates="%y%m%d") == [3]


def test_time_zones_are_converted_and_never_mixed_with_local_times(tmp_path):
    assert read_days(tmp_path, ["2020-03-02T14:00+02:00"], start="2020-03-01T00:00Z") == [1.5]
    with pytest.raises(InputError, match=r"has a time zone, but `start: in` has none.*`time_zone: "):
        read_days(tmp_path, ["2020-03-02T14:00+02:00"], start="2020-03-01 06:00")


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("7,0,M,0.02,,,1", "row 5, column bili: '0.02' contradicts .*row 4.*`duplicates: mean`"),
        ("7,5,M,hemolysed,,,1", "row 5, column bili: 'hemolysed' is not a number; list it under `missing`"),
        ("7,soon,M,1,,,1", "row 5, column day: 'soon' is not a time"),
        ("7,5,M,1,5,900,clear,1", "row 5 has more cells than the header"),
        ("1.23457E+11,5,M,1,,,1", "row 5, column id: '1.23457E.11' was stored as a floating-point number"),
        ("7,5,M,1,,,0", "row 5, column died: '0'; for a state|contradicts"),
        ("9,5,M,1,,,2", "row 5, column died: '2' is not 0 or 1.*outcome.equals"),
    ],
)
def test_error_names_file_row_column_and_key(tmp_path, row, message):
    with pytest.raises(InputError, match=f"visits.csv.*({message})"):
        read_export(tmp_path, CLEAN + row)


def test_duplicates_and_missing_keys_resolve_those_errors(tmp_path):
    text = CLEAN + "7,0,M,0.03,,,1\n7,5,M,hemolysed,,,1\n7,6,M,-1.0,,,1"
    ingested = read_export(tmp_path, text, records=WIDE | {"duplicates": "mean"}, missing=["Hemolysed", -1])
    assert get_rows(ingested, "bili")[:2] == [("7", 0, 0.02), ("008", 0, 1.5)]


def test_non_utf8_file_requires_the_encoding_key(tmp_path):
    text = CLEAN.replace("clear", "é").replace("shadow", "é").encode("cp1252")
    with pytest.raises(InputError, match="`encoding: cp1252`"):
        read_export(tmp_path, text)
    assert read_export(tmp_path, text, records=WIDE | {"encoding": "cp1252"}).env.categories["scan"] == ("é",)


def test_ids_differing_in_leading_zeros_require_the_ids_key(tmp_path):
    text = "id,day,bili,died\n007,0,1,0\n7,5,2,0"
    with pytest.raises(
        InputError, match=r"row 3, column id: '7' and .*row 2, column id: '007'.*`ids: loose`"
    ):
        read_export(tmp_path, text, **ONE_TEST)
    assert get_rows(read_export(tmp_path, ids="loose", **ONE_TEST), "bili") == [("007", 0, 1), ("007", 5, 2)]
    assert get_rows(read_export(tmp_path, ids="exact", **ONE_TEST), "bili") == [("7", 5, 2), ("007", 0, 1)]


def test_a_date_and_a_time_of_day_in_two_columns(tmp_path):
    text = "id,in,day,at,bili,died\n1,2020-03-01 14:30,01.03.2020,23:00,1,0\n"
    text += "1,2020-03-01 14:30,02.03.2020,2:30 PM,2,0"
    hourly = ONE_TEST | {"time_unit": "hours", "start": "in"}
    assert get_rows(read_export(tmp_path, text, records=WIDE | {"clock": "at"}, **hourly), "bili") == [
        ("1", 8.5, 1),
        ("1", 24, 2),
    ]
    with pytest.raises(InputError, match=r"has no time of day, but wait\.step is under a day"):
        read_export(tmp_path, **hourly)
    with pytest.raises(InputError, match="is a time of day; name it in `clock`"):
        read_export(tmp_path, text.replace(" PM", ""), records=WIDE | {"time": "at"}, **hourly)


@pytest.mark.parametrize(
    ("text", "keys", "message"),
    [
        ("id,day,bili,died\n2,0,21%,0\n2,5,40%,0", {}, "'21%' looks like a number with a unit"),
        (
            "id,in,day,bili,died\n1,2020-01-01,43835,1,0\n1,2020-01-01,43840,1,0",
            {"start": "in"},
            "spreadsheet's number",
        ),
        (
            "id,day,left,bili,died\n1,2020-01-01,9999-12-31,1,0",
            {"start": "day", "end": "left"},
            "is no real date",
        ),
        ("id,day,name,value,died\n2,0,bili,low,0\n2,0,bili,high,0", {"records": LONG}, "contradicts"),
        ("id,day,bili,died\n1,0,1,0\n1,5,2,0", {"records": WIDE | {"time": None}}, "name the table's `time`"),
        ("id,day,bili,died\n1,0,1,0", {"records": [WIDE, WIDE | {"time": None}]}, "would count from time 0"),
    ],
)
def test_ambiguous_input_is_rejected(tmp_path, text, keys, message):
    with pytest.raises(InputError, match=message):
        read_export(tmp_path, text, folds=2, **ONE_TEST | keys)  # so that no patient is a test patient


@pytest.mark.parametrize(("missing", "ages"), [([0], []), ({"bili": 0}, [("1", 0, 0)])])
def test_a_missing_number_is_counted_and_never_an_outcome(tmp_path, missing, ages):
    ingested = read_export(
        tmp_path, "id,day,age,bili,died\n1,0,0,0,0\n1,5,,2,0", missing=missing, **ONE_TEST | {"free": ["age"]}
    )
    assert (get_rows(ingested, "age"), get_rows(ingested, "bili")) == (ages, [("1", 5, 2)])
    assert ingested.report.missing_code_counts["bili"] == 1


def test_every_row_is_accounted_for(tmp_path):
    lines = [
        "1,0,Bilirubin,>2,0",
        "1,0,bili,4,0",
        "1,0,bili,4,0",
        "",
        "1,5,bili,,0",
        "1,5,Na,140,0",
        "1,,bili,1,0",
    ]
    lines += ["1,-99,bili,1,0", "1,500,bili,1,0", "2,0,bili,1,"]
    (tmp_path / "static.csv").write_text("id,died\n1,0\n3,1\n")
    text = "\n".join(["id,day,name,value,other", *lines])
    tables = [LONG | {"rename": {"Bilirubin": "bili"}}, {"path": "static.csv", "patient": "id"}]
    ingested = read_export(tmp_path, text, records=tables, **ONE_TEST)
    assert get_rows(ingested, "bili") == [("1", 0, 3)]
    reasons = ["a repeat", "empty", "no value", "a variable that the cohort does not name", "no time"]
    reasons += ["before the start", "beyond the horizon", "a patient who is left out"]
    assert ingested.report.rows["visits.csv"] == {"used": 2} | dict.fromkeys(reasons, 1)
    assert (ingested.cohort.ids.tolist(), ingested.report.excluded_patients) == (
        ["1", "3"],
        {"no outcome": 1},
    )
    assert (ingested.report.bound_counts, ingested.report.unnamed_variables) == ({"bili": 1}, ["Na"])


def test_the_latest_value_before_the_start_still_counts(tmp_path):
    text = "id,day,pulse,bili,died\n1,-300,50,1,0\n1,-200,60,,0\n1,-10,,2,0\n1,30,,3,0"
    ingested = read_export(tmp_path, text, **ONE_TEST | {"free": ["pulse"]})
    assert get_rows(ingested, "pulse") == [("1", 0, 60)]
    assert ingested.cohort.results(ingested.env)[0, :4, 0].tolist() == pytest.approx(
        [2, *[float("nan")] * 2, 3], nan_ok=True
    )


def test_a_missing_code_is_a_number_however_it_is_written(tmp_path):
    text = "id;day;bili;died\n1;0;99,90;0\n1;1;99,9;0\n1;2;>99,9;0\n1;3;9,99;0\n"
    assert get_rows(read_export(tmp_path, text, missing=[99.9], **ONE_TEST), "bili") == [
        ("1", 2, 99.9),
        ("1", 3, 9.99),
    ]


def test_a_placeholder_for_a_time_can_be_listed_as_missing(tmp_path):
    text = "id,day,in,bili,died\n1,2020-01-02,2020-01-01,1,0\n1,9999-12-31,2020-01-01,2,0\n"
    for missing in (["9999-12-31"], {"day": "9999-12-31"}):
        assert get_rows(read_export(tmp_path, text, start="in", missing=missing, **ONE_TEST), "bili") == [
            ("1", 1, 1)
        ]


@pytest.mark.parametrize("written", ["03-Mar-70", "3MAR70", "March 3, 70 00:00", "03.03.70"])
def test_a_year_of_two_digits_does_not_depend_on_today(tmp_path, written):
    assert read_days(tmp_path, [written], start="1970-03-01") == [2]


def test_a_month_without_a_day_is_its_first(tmp_path):
    assert read_days(tmp_path, ["Apr 2020"]) == [31]


def test_repeated_header_is_detected_under_renamed_columns(tmp_path):
    text = "ID,t,Total Bili,died\n1,0,1,0\n" * 2
    renamed = WIDE | {"rename": {"t": "day", "total_bili": "bili"}}
    assert get_rows(read_export(tmp_path, text, records=renamed, **ONE_TEST), "bili") == [("1", 0, 1)]


def test_categories_under_a_misspelt_name_are_refused(tmp_path):
    with pytest.raises(InputError, match="categories names Scan, but the variable is written scan"):
        read_export(tmp_path, CLEAN, categories={"Scan": ["clear", "shadow"]})


def test_ambiguous_new_records_use_the_training_conventions(tmp_path):
    header = "id\tday\tin\tbili\tdied\n"
    env = read_export(tmp_path, header + "1\t25/04/2020\t20/04/2020\t2,5\t0\n", start="in", **ONE_TEST).env

    def read_history(text):
        (tmp_path / "new.csv").write_text(text)
        return (
            read_inference_records(env, [tmp_path / "new.csv"]).history[["time", "value"]].to_numpy().tolist()
        )

    new = header + "9\t03/04/2027\t01/04/2027\t1.700\t\n"
    assert read_history(new) == [[2, 1700]]
    assert read_history(header + "9\t04/13/2027\t04/01/2027\t1.700\t\n9\t04/14/2027\t\t2.5\t\n") == [
        [12, 1.7],
        [13, 2.5],
    ]
    with pytest.raises(InputError, match="day or the month first"):
        read_history(new.replace("\t", ","))


@pytest.mark.parametrize(("at_start", "times"), [([], [20]), (["liver"], [0, 20])])
def test_a_new_patients_result_from_before_the_start_counts_only_for_a_test_at_the_start(
    tmp_path, at_start, times
):
    env = read_export(tmp_path, "id,day,bili,died\n1,-5,1,0\n1,20,2,0\n", at_start=at_start, **ONE_TEST).env
    assert read_inference_records(env, [tmp_path / "visits.csv"]).history["time"].tolist() == times


def test_the_starter_file_takes_na_for_sodium():
    table = pd.DataFrame({"PTID": 1, "day": [0, 0, 5, 5], "test": ["Na", "K"] * 2, "value": [140, 4, 138, 5]})
    schema = InferredSchema({"labs.csv": read_table(table.iloc[:, ::-1], ColumnSelection(), FileOptions())})
    assert (schema.layouts[0]["patient"], sorted(schema.tests)) == ("PTID", ["K", "Na"])


@pytest.mark.parametrize(("group_usage", "expected"), [(700, 350), (2000, 0)])
def test_free_memory_is_the_cgroup_limit_less_the_whole_groups_usage(
    group_usage, expected, tmp_path, monkeypatch
):
    (tmp_path / "job/step").mkdir(parents=True)
    files = {"cgroup": "0::/job/step", "job/step/memory.max": "max", "job/memory.max": "1000"}
    files["job/memory.current"] = str(group_usage)
    files["job/memory.stat"] = "anon 650\nactive_file 20\ninactive_file 30"
    for name, text in files.items():
        (tmp_path / name).write_text(text + "\n")
    monkeypatch.setattr(memory, "PROCESS_CGROUP_FILE", tmp_path / "cgroup")
    monkeypatch.setattr(memory, "CGROUP_ROOT", tmp_path)
    assert memory.get_available_memory() == expected
