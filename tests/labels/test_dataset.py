import numpy as np
import pandas as pd
import pytest
from label_builders import load_dataset, make_notes

from ras import InputError

WIDE_CSV = "id,size,sex\n007,1.5,F\n008,2.5,M\n009,,f\n010,4,M\n"


@pytest.fixture
def write_csv(tmp_path):
    def write(text, name="features.csv"):
        (tmp_path / name).write_text(text, encoding="utf-8")
        return tmp_path / name

    return write


@pytest.mark.parametrize(
    "text",
    [
        WIDE_CSV,
        "Export of the study\n\n" + WIDE_CSV + ",,\n\n",
        WIDE_CSV.replace("id,", ","),
        "id,size,,sex\n007,1.5,1,F\n008,2.5,2,M\n009,,3,f\n010,4,4,M\n",
        WIDE_CSV + "Total,8,\n",
        "Unnamed: 0,id,size,sex\n0,010,4,M\n1,009,NA,f\n2,008,2.5,M\n3,007,1.5,F\n",
        WIDE_CSV.replace(",", ";").replace(".", ","),
        ",id,size,sex\n0,010,4,M\n1,009,NA,f\n2,008,2.5,M\n3,007,1.5,F\n",
    ],
)
def test_wide_table_variants_give_the_same_features(text, write_csv):
    features = load_dataset(write_csv(text)).features
    assert list(features.ids) == ["007", "008", "009", "010"]
    assert features.matrix.numeric_names == ["size", "sex is f", "sex is m"]
    np.testing.assert_array_equal(
        features.matrix.numeric, [[1.5, 1, 0], [2.5, 0, 1], [np.nan, 1, 0], [4, 0, 1]]
    )


def test_commas_in_text_are_not_separators(write_csv):
    matrix = load_dataset(
        write_csv("id;text\na;fever, cough, rash, fever\nb;the cough\nc;rash, mild\n")
    ).features.matrix
    assert list(matrix.vocabulary) == ["cough", "fever", "mild", "rash"]
    assert matrix.counts.toarray().tolist() == [[1, 2, 0, 1], [1, 0, 0, 0], [0, 0, 1, 1]]


@pytest.mark.parametrize(
    "text",
    [
        "id,cui,count\nb,C2,1\na,C1,1\na,c1,1\nb,C1,3\n",
        "id,cui\na,C1\na,C1\nb,C1\nb,C1\nb,C1\nb,C2\nc,\n",
        "id,C2,C1\na,0,2\nb,1,3\nc,0,0\n",
    ],
)
def test_long_and_wide_counts_agree_including_empty_cases(text, write_csv):
    dataset = load_dataset(write_csv(text), write_csv("case,label\nc,no\na,yes\n", "labels.csv"))
    assert dataset.features.matrix.counts.toarray().tolist() == [[2, 0], [3, 1], [0, 0]]
    assert dataset.annotations.label_counts.tolist() == [1, 0, 1]


@pytest.mark.parametrize(
    "rows", ["a,70,80,0\nb,50,,1\nc,61,95,0", "a,70,0,0\nb,50,2,1\nc,61,3,0", "a,3,0,0\nb,0,1,1\nc,9,0,0"]
)
def test_integer_measurements_are_not_counts(rows, write_csv):
    matrix = load_dataset(write_csv(f"id,age,score,smoker\n{rows}")).features.matrix
    assert (len(matrix.vocabulary), matrix.numeric_names) == (0, ["age", "score", "smoker"])


@pytest.mark.parametrize("dictionary", ["concept,name\nC2,rash\nC9,gout\n", "c2\nC9\n"])
def test_dictionary_restricts_vocabulary_with_or_without_header(dictionary, write_csv):
    counts = write_csv("id,concept,count\na,C1,2\nb,C2,1\n")
    matrix = load_dataset(counts, dictionary=write_csv(dictionary, "words.csv")).features.matrix
    assert (list(matrix.vocabulary), matrix.counts.toarray().tolist()) == (["C2"], [[0], [1]])


def test_label_and_group_columns_are_not_features(write_csv):
    table = "id,patient_id,Diagnosis,label,case,size\na,7,1,1,1,0.5\nb,7,0,0,0,1.5\nc,9,,1,1,2.5\n"
    dataset = load_dataset(write_csv(table), label="diagnosis")
    assert dataset.features.matrix.numeric_names == ["size"]
    assert dataset.features.groups.tolist() == [0, 0, 1]
    assert dataset.annotations.votes.tolist() == [[0, 1], [1, 0], [0, 0]]


def test_index_and_id_columns_are_not_features(tmp_path):
    table = pd.DataFrame({"case": list("abc"), "note_id": [1, 2, 3], "size": 0.5}, index=[7, 2, 9])
    table.to_parquet(file := tmp_path / "features.parquet")
    assert load_dataset(file).features.matrix.numeric_names == ["size"]


def test_patient_and_report_are_terms_in_word_counts(write_csv):
    features = load_dataset(write_csv("id,patient,report,fever\na,0,2,0\nb,3,0,1\nc,3,0,2\n")).features
    assert (list(features.matrix.vocabulary), features.groups.tolist()) == (
        ["fever", "patient", "report"],
        [0, 1, 2],
    )


def test_long_counts_deduplicate_labels_only_from_the_same_table():
    counts = pd.DataFrame({"case": list("aab"), "cui": ["C1", "C2", "C1"]})
    labels = pd.DataFrame({"case": list("aaabb"), "label": list("ppnnn")})
    assert load_dataset(counts, labels).annotations.votes.tolist() == [[1, 2], [2, 0]]
    assert load_dataset(counts.assign(label=list("ppn"))).annotations.label_counts.tolist() == [1, 1]


def test_unordered_tie_resolves_to_most_frequent_declared_class(write_csv):
    labels = write_csv("id,label\n007,a\n007,b\n008,b\n", "labels.csv")
    annotations = load_dataset(write_csv(WIDE_CSV), labels, classes=["a", "b"], ordered=False).annotations
    assert annotations.classes.names[annotations.consensus[0]] == "b"


def test_labels_ignore_case_spacing_and_missing_values(write_csv):
    labels = write_csv(
        "Read in May\nCase;Label\n7;Yes\n008; yes\n8;NO\n;\n9;\n10;n/a\n007;Yes\n", "labels.csv"
    )
    annotations = load_dataset(write_csv(WIDE_CSV), labels).annotations
    assert annotations.classes.names == ["Yes", "NO"]
    assert annotations.votes.tolist() == [[2, 0], [1, 1], [0, 0], [0, 0]]


def test_classes_setting_merges_ratings(write_csv):
    labels = write_csv("id,rating\n007,1\n007,2.0\n008,3\n009,5\n009,4\n", "labels.csv")
    annotations = load_dataset(
        write_csv(WIDE_CSV), labels, label="rating", classes=[[1, 2], 3, [4, 5]]
    ).annotations
    assert annotations.votes.tolist() == [[2, 0, 0], [0, 1, 0], [0, 0, 2], [0, 0, 0]]


def test_features_and_labels_from_sheets_of_one_workbook(tmp_path):
    table = make_notes(10)
    with pd.ExcelWriter(workbook := tmp_path / "study.xlsx") as writer:
        table[["case", "text"]].to_excel(writer, sheet_name="notes", index=False)
        table[["case", "label"]][:4].to_excel(writer, sheet_name="read", index=False)
    assert (
        load_dataset(workbook, workbook, sheet=["notes", "read"]).annotations.label_counts.tolist()
        == [1] * 4 + [0] * 6
    )


@pytest.mark.parametrize(
    ("features", "labels", "overrides", "message"),
    [
        (WIDE_CSV + "008,3,F\n", None, {}, "row 6, column id: '008' is also in row 3"),
        (WIDE_CSV + ",3,F\n", None, {}, "row 6 has no id"),
        (WIDE_CSV + "011,big,F\n", None, {}, "row 6, column size: 'big' is not a number"),
        ("id,a,b,\nx,u,v,\ny,u,w,see notes\nz,u,v,\n", None, {}, "a column without a name"),
        ("size,age\n1.5,3\n2.5,4\n", None, {}, "looks like a measurement"),
        ("size,age\na,1.5,3\nb,2.5,4\n", None, {}, "row 2 has more cells than the header"),
        ("id,cui,visit\na,C1,9001\na,C2,9002\n", None, {}, "cannot identify the count column among visit"),
        (WIDE_CSV, None, {"label": "diagnosys"}, "label=diagnosys"),
        (WIDE_CSV, None, {"case": "idd"}, "case=idd"),
        ("text,id\nshe came in with a fever and a rash,1\n", None, {}, "looks like a sentence"),
        (
            "id,size,age\na,1.5 mm,3\nb,12 mm,4\n",
            None,
            {},
            "'1.5 mm' \\(2 such rows\\) is not a number; move the unit",
        ),
        ("id,size\n", None, {}, "contains no cases"),
        ("id,name\na,Ann\nb,Bo\n", None, {}, "set text=name"),
        ("id,concept,count\na,C1,-1\n", None, {}, "row 2, column count: '-1' is a negative count"),
        (WIDE_CSV, None, {"group": "ward"}, "group=ward"),
        (WIDE_CSV, "case,label\n011,yes\n", {}, "row 2, column case: '011' is not among the cases"),
        (WIDE_CSV, "case,grade\n007,yes\n", {}, "has no column label"),
        (WIDE_CSV, "who,label\n007,yes\n", {}, "has no column id or case"),
        (WIDE_CSV, "case,label\n007,6\n", {"classes": [1, 2]}, "'6' is in none of the classes"),
        ("id,concept,count\na,C1,1\n", "case,label\nz,yes\n", {}, "the tables share no case ID"),
    ],
)
def test_invalid_input_error_names_the_cause(features, labels, overrides, message, write_csv):
    with pytest.raises(InputError, match=message):
        load_dataset(write_csv(features), labels and write_csv(labels, "labels.csv"), **overrides)
