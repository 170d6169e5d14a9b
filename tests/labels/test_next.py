import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from label_builders import make_notes, make_reader_panel
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LinearRegression
from sklearn.naive_bayes import GaussianNB, MultinomialNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import LinearSVC

from ras import InputError
from ras.cli.main import main
from ras.labels import next_cases

LINEAR_FEATURES = pd.DataFrame({"id": range(21), "size": np.linspace(-10, 10, 21) + 0.01})
ENDPOINT_LABELS = pd.DataFrame({"case": [0, 1, 19, 20], "label": [0, 0, 1, 1]})
NEXT_COMMAND = ["labels", "next", "features=notes.csv", "labels=labels.csv", "n=5"]


@pytest.fixture
def true_labels(tmp_path, monkeypatch):
    """Write notes.csv and 8 labels to the working directory, and return the labels of all cases."""
    monkeypatch.chdir(tmp_path)
    table = make_notes()
    table[["case", "text"]].to_csv("notes.csv", index=False)
    table[["case", "label"]][:8].to_csv("labels.csv", index=False)
    return table.set_index("case")["label"]


@pytest.mark.parametrize("classifier", [None, LinearSVC(), GaussianNB()])
def test_queries_are_nearest_to_decision_boundary(classifier):
    cases = next_cases(LINEAR_FEATURES, ENDPOINT_LABELS, classifier, n=3).cases
    assert cases["case"][0] == 10
    assert cases.set_index("case")["prediction"][[9, 11]].tolist() == [0, 1]


@pytest.mark.parametrize(
    "classifier", [MultinomialNB(), GaussianNB(), RandomForestClassifier(20, random_state=0)]
)
def test_custom_classifier_predicts_from_text(classifier):
    table = make_notes()
    cases = next_cases(table[["case", "text"]], table[:40], classifier, n=80).cases
    assert (cases["prediction"] == table.set_index("case")["label"][cases["case"]].to_numpy()).mean() > 0.9


def test_invalid_python_arguments_raise_input_error():
    with pytest.raises(InputError, match="neither predict_proba nor decision_function"):
        next_cases(LINEAR_FEATURES, ENDPOINT_LABELS, LinearRegression())
    with pytest.raises(InputError, match="cannot be fitted to 4 labels"):
        next_cases(LINEAR_FEATURES, ENDPOINT_LABELS, KNeighborsClassifier())
    with pytest.raises(InputError, match="no setting count"):
        next_cases(LINEAR_FEATURES, ENDPOINT_LABELS, count=3)


def test_single_class_triggers_diversity_sampling():
    clusters = pd.DataFrame({"id": range(40), "size": [0.5] * 37 + [9.5] * 3})
    selection = next_cases(clusters, pd.DataFrame({"case": [0, 1], "label": "well"}), n=1)
    assert (selection.cases["case"][0] >= 37, selection.cases["prediction"][0], selection.stop) == (
        True,
        "well",
        False,
    )


@pytest.mark.parametrize("content", [None, "", "case,label\n", "case,label\nn001,\n"])
def test_initial_sample_without_labels(content, true_labels):
    Path("labels.csv").write_text(content or "")
    assert main(NEXT_COMMAND + ["labels=null"] * (content is None)) == 0
    cases = pd.read_csv("next.csv")
    assert cases["prediction"].isna().all()
    assert (cases["case"].nunique(), true_labels[cases["case"]].nunique()) == (5, 2)
    assert main(command := [*NEXT_COMMAND, "labels=null"]) == 0
    for column in ("", "prediction"):
        cases.assign(**{column: "liver"}).to_csv("next.csv", index=False)
        assert main(command) == 2


def test_selection_is_invariant_to_row_order():
    features, labels = make_reader_panel()
    shuffled = (table.sample(frac=1, random_state=0) for table in (features, labels[:150]))
    expected = next_cases(features, labels[:150], second_opinions=3).cases
    pd.testing.assert_frame_equal(next_cases(*shuffled, second_opinions=3).cases, expected)


def test_second_opinions_are_opt_in_and_ranked_by_consensus_variance():
    labelled = [0, 1, 2, 3, 4, 5, 15, 16, 17, 18, 19, 20]
    labels = pd.DataFrame({"case": [*labelled, 16, 4, 4], "label": [*"abaaaabbbbbb", "a", "b", "b"]})
    assert not set(next_cases(LINEAR_FEATURES, labels, n=30).cases["case"]) & set(labelled)
    reasons = next_cases(LINEAR_FEATURES, labels, n=5, second_opinions=2).cases.set_index("case")["reason"]
    assert reasons[reasons.index.isin(labelled)].to_dict() == {  # case 4 has reached readers=3
        16: "second opinion: its readers disagree; the model says b",
        1: "second opinion: its features point to another class; the model says a",
    }
    assert len(reasons) == 5


@pytest.mark.parametrize(("labels", "row"), [("aaaa", 0), ("abbab", -1)], ids=["one class", "second opinion"])
def test_edited_prediction_is_not_overwritten(labels, row, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    LINEAR_FEATURES.to_csv("notes.csv", index=False)
    pd.DataFrame({"case": [0, 19, 20, 1, 1][: len(labels)], "label": [*labels]}).to_csv(
        "labels.csv", index=False
    )
    command = [*NEXT_COMMAND, "second_opinions=1"]
    assert [main(command), main(command)] == [0, 0]
    output_table = pd.read_csv("next.csv")
    assert "the model says" in output_table["reason"].iloc[row]
    output_table.loc[output_table.index[row], "prediction"] = "c"
    output_table.to_csv("next.csv", index=False)
    assert main(command) == 2


def test_stops_on_separable_labels_but_not_on_noise():
    table = make_notes(400)
    features, noise = table[["case", "text"]], table.assign(label=make_notes(400, seed=1)["label"])
    stops = [next_cases(features, labels).stop for labels in (table[:6], table[:150], noise[:150], table)]
    assert stops == [False, True, False, True]


def test_inputs_and_edited_output_are_not_overwritten(true_labels, capsys):
    original_bytes = {file: file.read_bytes() for file in Path().iterdir()}
    assert main(NEXT_COMMAND) == main(NEXT_COMMAND) == 0
    assert "Go on labelling" in capsys.readouterr().out
    cases = pd.read_csv("next.csv")
    assert (list(cases), len(cases)) == (["case", "reason", "prediction"], 5)
    assert not set(cases["case"]) & set(true_labels.index[:8])

    for column in ("label", "", "prediction"):
        cases.assign(**{column: ["", "liver", "", "", ""]}).to_csv("next.csv", index=False)
        original_bytes[Path("next.csv")] = Path("next.csv").read_bytes()
        assert [main([*NEXT_COMMAND, f"out={file}"]) for file in original_bytes] == [2, 2, 2]
        assert original_bytes == {file: file.read_bytes() for file in Path().iterdir()}


def test_xlsx_output_matches_csv(true_labels):
    assert (
        main([*NEXT_COMMAND, "out=next.xlsx"])
        == main([*NEXT_COMMAND, "out=next.xlsx"])
        == main(NEXT_COMMAND)
        == 0
    )
    pd.testing.assert_frame_equal(pd.read_excel("next.xlsx", engine="calamine"), pd.read_csv("next.csv"))


def test_formula_like_case_id_is_escaped(true_labels):
    Path("notes.csv").write_text("id,size\n=1+1,1.5\n")
    assert main([*NEXT_COMMAND, "labels=null"]) == 0
    assert pd.read_csv("next.csv")["case"].tolist() == ["'=1+1"]
    Path("labels.csv").write_text("case,label\n'=1+1,well\n")
    assert main(NEXT_COMMAND) == main(NEXT_COMMAND) == 0
    assert pd.read_csv("next.csv").empty


def run_in_subprocess(code):
    code = f"import sys; from ras.cli.main import main; {code}"
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)


def test_command_does_not_import_torch(true_labels):
    assert run_in_subprocess(f"print(main({NEXT_COMMAND}), 'torch' in sys.modules)").stdout.endswith(
        "0 False\n"
    )


def test_missing_extra_error_names_install_command(true_labels):
    assert (
        'pip install ".[labels]"'
        in run_in_subprocess(f"sys.modules['sklearn'] = None; main({NEXT_COMMAND})").stderr
    )


def test_help_lists_commands_and_shared_settings(capsys):
    assert main(["labels"]) == main(["labels", "curve", "--help"]) == 0
    help_text = capsys.readouterr().out
    assert all(word in help_text for word in ("labels opinions", "starts:", "dictionary:"))
    assert main(["labels", "nxt"]) == 2
    assert "choose from labels next" in capsys.readouterr().err


def test_stopping_settings_change_the_decision():
    table = make_notes(400)
    features, labels = table[["case", "text"]], table[:6]
    assert not next_cases(features, labels).stop
    selection = next_cases(features, labels, stop_lookahead=1, stop_kappa=0.5)
    assert selection.stop
    assert "stop_kappa=0.5" in selection.why


def test_topics_and_prior_weight_change_the_selection():
    table = make_notes()
    for dataset, override in [
        ((table[["case", "text"]], table[:6]), {"topics": 2}),
        ((make_reader_panel()[0], make_reader_panel()[1][::4]), {"prior_weight": 0.1}),
    ]:
        default = next_cases(*dataset, second_opinions=20).cases
        assert not next_cases(*dataset, second_opinions=20, **override).cases.equals(default)
