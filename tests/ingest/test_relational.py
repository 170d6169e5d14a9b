"""Relational exports: row filters, dictionary tables, persons, units and the ids that join them."""

import pandas as pd
import pytest
from exports import LONG, create_visits, get_rows, read_export, write_definition

from ras import InputError
from ras.cli.main import main
from ras.config.compose import compose_train_settings
from ras.envs.cohort_splits import CohortSplits
from ras.ingest.inference_records import read_inference_records
from ras.ingest.units import normalise_unit

ONE_TEST = {"tests": {"liver": {"price": 1, "variables": ["bili"]}}, "free": []}
STAYS = {"path": "stays.csv", "patient": "id"}
LOOKUP = {"path": "items.csv", "code": "item", "name": "label"}
UNIT_HEADER, WITH_UNIT = "id,day,name,value,unit,died\n", LONG | {"unit": "unit"}


def get_values(ingested, variable="bili"):
    return [value for *_, value in get_rows(ingested, variable)]


@pytest.mark.parametrize(
    ("where", "expected"),
    [
        ({"status": "final"}, [1, 4]),
        ({"status": ["final", ""]}, [1, 3, 4]),
        ({"status": {"excludes": "cancelled"}}, [1, 3, 4]),
        ({"value": {"above": 1, "below": 4}}, [2, 3]),
        ({"status": "final", "entered": {"above": "2020-01-01"}}, [4]),
    ],
)
def test_where_selects_rows_and_counts_the_others(tmp_path, where, expected):
    text = "id,day,name,value,died,status,entered\n1,1,bili,1,0,FINAL,2019-05-01\n1,2,bili,2,0,cancelled,\n"
    text += "1,3,bili,3,0,,\n1,4,bili,4,0,final,2020-05-01"
    ingested = read_export(tmp_path, text, records=LONG | {"where": where}, **ONE_TEST)
    statuses = ingested.report.rows["visits.csv"]
    assert (get_values(ingested), statuses.total(), statuses["used"]) == (expected, 4, len(expected))


def test_required_table_selects_the_patients(tmp_path):
    (tmp_path / "stays.csv").write_text("id,years\n1,17\n2,18")
    adults = STAYS | {"where": {"years": {"above": 17}}, "required": True}
    ingested = read_export(
        tmp_path, "id,day,name,value,died\n1,0,bili,1,0\n2,0,bili,2,0", records=[LONG, adults], **ONE_TEST
    )
    assert (ingested.cohort.ids.tolist(), ingested.report.excluded_patients) == (
        ["2"],
        {"no selected row in stays.csv": 1},
    )


@pytest.fixture
def coded_export(tmp_path):
    (tmp_path / "items.csv").write_text(
        "item,label,fluid\n10,Bili,blood\n11,Bili,urine\n12,Bili,blood\n13,Na,blood"
    )
    (tmp_path / "visits.csv").write_text("id,day,name,value,died\n1,1,10.0,1,0\n1,2,11.0,2,0\n1,3,13.0,140,0")
    return tmp_path


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({"lookup": LOOKUP | {"where": {"fluid": "blood"}}}, [1]),
        ({"lookup": LOOKUP | {"merge": ["bili"]}}, [1, 2]),
        ({"lookup": LOOKUP, "rename": {"11": "bili"}}, [2]),
    ],
)
def test_lookup_names_the_codes_and_a_run_needs_no_dictionary(coded_export, keys, expected):
    ingested = read_export(coded_export, records=LONG | keys, **ONE_TEST)
    assert get_values(ingested) == expected
    (coded_export / "items.csv").unlink()
    assert (
        read_inference_records(ingested.env, [coded_export / "visits.csv"]).history["value"].tolist()
        == expected
    )


def test_label_of_several_codes_is_rejected(coded_export):
    with pytest.raises(InputError, match="gives the name bili to the codes 10, 11"):
        read_export(coded_export, records=LONG | {"lookup": LOOKUP}, **ONE_TEST)


@pytest.mark.parametrize(
    ("first", "second"), [("250.1", "25.01"), ("250", "250.0"), ("PT-INR", "PT.INR"), ("CD4", "CD4-")]
)
def test_codes_and_columns_that_differ_in_punctuation_stay_distinct(tmp_path, first, second):
    long_text = f"id,day,name,value,died\n1,0,{first},1,0\n1,0,{second},2,0\n1,0,9.9,3,0"
    wide_text = f"id,day,{first},{second},died\n1,0,1,2,0"
    for text, layout in ((long_text, {"records": LONG}), (wide_text, {})):
        for names in ([first], [first, second]):
            ingested = read_export(
                tmp_path, text, tests={"a": {"price": 1, "variables": names}}, free=[], **layout
            )
            assert ingested.cohort.records.value.tolist() == [1, 2][: len(names)]


def test_rows_are_assigned_to_stays_by_person_and_time(tmp_path):
    stays = "id,subject,in,out,died\n1,7,2020-01-01,2020-01-11,0\n"
    stays += "2,7,2020-01-21,2020-01-31,1\n3,8,2020-01-01,2020-03-01,0"
    (tmp_path / "stays.csv").write_text(stays)
    (tmp_path / "persons.csv").write_text("subject,sex\n7,F\n8,M\n9,M")
    days = {"2019-06-01": 1, "2020-01-10": 2, "2020-01-23": 3, "2020-02-20": 4}
    text = "subject,day,name,value\n" + "".join(f"7,{day},bili,{value}\n" for day, value in days.items())
    layouts = [
        LONG | {"patient": None, "person": "subject"},
        STAYS,
        {"path": "persons.csv", "person": "subject"},
    ]
    keys = ONE_TEST | {"free": ["sex"], "categories": {"sex": ["F", "M"]}}
    ingested = read_export(tmp_path, text, records=layouts, person="subject", start="in", end="out", **keys)
    # 10 January is within the first stay, and less than max_age before the second.
    assert get_rows(ingested, "bili") == [("1", 9, 2), ("2", -11, 2), ("2", 2, 3)]
    assert get_values(ingested, "sex") == [1, 1, 0]
    assert ingested.cohort.persons.tolist() == ["7", "7", "8"]
    assert ingested.report.rows["visits.csv"] == {"used": 2, "in no stay of its person": 2}


def test_stays_of_one_person_share_a_split_and_a_fold(tmp_path):
    create_visits(60).assign(subject_id=lambda frame: frame["id"] // 4).to_csv(tmp_path / "visits.csv")
    with pytest.raises(InputError, match="add `person: subject_id`"):
        read_export(tmp_path)
    ingested = read_export(tmp_path, person="subject_id")
    assert pd.Series(ingested.split).groupby(ingested.cohort.persons).nunique().max() == 1
    assert len(set(read_export(tmp_path, person="id").cohort.persons)) == 60
    env = compose_train_settings(write_definition(tmp_path, person="subject_id", folds=3)).env
    persons = [
        person for fold in CohortSplits(env, 0).get_folds() for person in set(fold.get_test_cohort().persons)
    ]
    assert sorted(map(int, persons)) == list(range(16))


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("1,0,1,0,7,train\n2,0,1,0,7,test", "all stays of one person"),
        ("1,0,1,0,7,test\n1,1,1,0,8,test", "the stay 1 belongs"),
    ],
)
def test_inconsistent_persons_are_rejected(tmp_path, rows, message):
    with pytest.raises(InputError, match=message):
        read_export(
            tmp_path, "id,day,bili,died,subject,part\n" + rows, person="subject", split="part", **ONE_TEST
        )


@pytest.mark.parametrize("written", ["100000.0", "1e+05", "Patient/100000"])
def test_equivalent_ids_join(tmp_path, written):
    (tmp_path / "stays.csv").write_text("id,died\n100000,1")
    ingested = read_export(
        tmp_path, f"id,day,name,value\n{written},0,bili,1", records=[LONG, STAYS], **ONE_TEST
    )
    assert get_rows(ingested, "bili") == [("100000", 0, 1)]


def test_join_that_matches_almost_nothing_is_rejected(tmp_path):
    (tmp_path / "stays.csv").write_text("id,died\n" + "".join(f"{index},0\n" for index in range(19, 39)))
    text = "id,day,name,value\n" + "".join(f"{index},0,bili,1\n" for index in range(20))
    with pytest.raises(InputError, match=r"only 1 of the 20 ids in visits\.csv occur in stays\.csv"):
        read_export(tmp_path, text, records=[LONG, STAYS], **ONE_TEST)


def test_rows_without_an_id_are_counted_unless_they_are_merged_cells(tmp_path):
    text = "id,day,bili,died\n1,0,1,0\n,5,2,0\n2,0,3,0\n,5,4,0\n"
    with pytest.raises(InputError, match="row 3, column id: '' is no id"):
        read_export(tmp_path, text, **ONE_TEST)
    assert read_export(tmp_path, text + "1,9,5,0", **ONE_TEST).report.rows["visits.csv"] == {
        "used": 3,
        "no id": 2,
    }


@pytest.mark.parametrize(
    "spellings",
    [
        ("mg/dL", "MG/DL", "mg / dl"),
        ("µmol/L", "umol/l", "mcmol/L"),
        ("K/uL", "10*3/uL", "x10^9/L", "10⁹/L"),
        ("mm[Hg]", "mm Hg"),
    ],
)
def test_spellings_of_one_unit_agree(spellings):
    assert len(set(map(normalise_unit, spellings))) == 1


def test_different_units_stay_distinct():
    units = [
        "mg/dL",
        "mg/L",
        "g/dL",
        "mmol/L",
        "umol/L",
        "mEq/L",
        "ng/mL",
        "pg/mL",
        "10^9/L",
        "10^12/L",
        "°C",
        "°F",
        "%",
    ]
    assert len(set(map(normalise_unit, units))) == len(units)


def test_two_units_are_rejected_or_converted(tmp_path):
    text = UNIT_HEADER + "1,1,bili,1,mg/dL,0\n1,2,bili,2,MG/DL,0\n1,3,bili,3,,0\n"
    ingested = read_export(tmp_path, text + "1,4,bili,4,mg/dL,0", records=WITH_UNIT, **ONE_TEST)
    assert (get_values(ingested), ingested.env.units) == ([1, 2, 3, 4], {"bili": "mg/dL"})
    with pytest.raises(
        InputError, match=r"row 5, column value: '40' is in mg/L, but bili is in (mg/dL|MG/DL)"
    ):
        read_export(tmp_path, text + "1,4,bili,40,mg/L,0", records=WITH_UNIT, **ONE_TEST)
    keys = {"units": {"bili": "mg/dL"}, "conversions": {"bili": {"mg/l": 0.1}}}
    converted = read_export(tmp_path, records=WITH_UNIT, **keys, **ONE_TEST)
    assert get_values(converted) == [1, 2, 4]
    assert converted.report.rows["visits.csv"]["no unit, among several"] == 1


def test_problems_of_new_records_are_collected_per_patient(tmp_path):
    env = read_export(tmp_path, UNIT_HEADER + "1,1,bili,1,mg/dL,0", records=WITH_UNIT, **ONE_TEST).env
    rows = [
        "1,0,bili,17,umol/L",
        "2,0,bili,high,mg/dL",
        "3,0,bili,1,mg/dL",
        "3,0,bili,2,mg/dL",
        "4,0,bili,1,MG/DL",
    ]
    (tmp_path / "new.csv").write_text("\n".join(["id,day,name,value,unit", *rows]))
    records = read_inference_records(env, [tmp_path / "new.csv"])
    kinds = {records.ids[problem.patient]: problem.kind for problem in records.problems}
    assert kinds == {"1": "unit", "2": "unreadable", "3": "conflict"}


def test_values_outside_the_valid_range_are_counted(tmp_path):
    text = "id,day,bili,died\n1,0,0,0\n1,1,2,0\n1,2,99,0"
    ingested = read_export(tmp_path, text, valid={"bili": {"above": 0, "below": 99}}, **ONE_TEST)
    assert (get_values(ingested), ingested.report.invalid_counts) == ([2], {"bili": 2})


def test_free_text_of_few_persons_is_not_a_category(tmp_path):
    table = create_visits(40)
    table.assign(sex=table["sex"].mask(table["id"] < 3, "see note by Dr Quill")).to_csv(
        tmp_path / "visits.csv"
    )
    assert read_export(tmp_path, folds=2).env.categories["sex"] == ("F", "M")
    table.assign(sex="Surname" + (table["id"] // 2).astype(str)).to_csv(tmp_path / "visits.csv")
    with pytest.raises(InputError, match=r"column sex: .* is free text"):
        read_export(tmp_path, folds=2)


def test_check_proposes_the_tables_of_a_directory(shared_data, tmp_path, capsys):
    assert main(["check", f"records={shared_data / 'mimic3_demo'}", f"out={tmp_path / 'cohort.yaml'}"]) == 0
    text = capsys.readouterr().out
    expected = [
        "patient: hadm_id, person: subject_id, time: charttime, variable: itemid, value: valuenum",
        "unit: valueuom",
        "code: itemid, name: label}",
        *("\nperson: subject_id", "\nstart: admittime", "\nbirth: dob", "variables: [Creatinine]"),
    ]
    assert [phrase for phrase in expected if phrase not in text] == []
