from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from label_builders import load_dataset, make_notes, make_reader_panel

from ras import InputError
from ras.cli.main import main
from ras.config.compose import compose_curve_settings, compose_opinion_settings
from ras.labels.curve_study import LOGISTIC, NAIVE_BAYES, CurveResults, draw_pool_splits
from ras.labels.curve_tables import build_curve_tables
from ras.labels.dataset import read_dataset
from ras.labels.opinion_study import (
    NON_SELECTIVE_TREE,
    RANDOM_LOGISTIC,
    RANDOM_TREE,
    SELECTIVE_TREE,
    VARIANCE_LOGISTIC,
    run_opinion_study,
)
from ras.labels.opinion_tables import build_opinion_tables
from ras.labels.opinion_trial import RelabellingTrial, RoundResult


def summarise_study(dataset, *overrides):
    tables = build_opinion_tables(dataset, run_opinion_study(dataset, compose_opinion_settings(overrides)))
    return {name: tables[name].groupby("method").last() for name in ("headline", "published")} | {
        "first": tables["headline"].groupby("method").first(),
        "trials": tables["trials"],
    }


def test_selective_label_counts_with_constant_model():
    """A constant prediction of 1 is correct for ten cases. It misclassifies six that have four labels,
    and four that have only two."""
    rows = [(case, 1) for case in range(10)] * 4 + [(case, 2) for case in range(10, 16)] * 4
    labels = pd.DataFrame(rows + [(case, 3) for case in range(16, 20)] * 2, columns=["case", "label"])
    trial = RelabellingTrial(
        load_dataset(pd.DataFrame({"case": range(20), "size": 0.5}), labels), compose_opinion_settings(), 0
    )

    def predict_constant(_, label_counts):
        return RoundResult(
            label_counts, trial.classes.aggregate_votes(trial.count_votes(label_counts)), np.zeros(20), None
        )

    assert [
        result.label_counts.sum() for result in trial.run_rounds(predict_constant, trial.select_misclassified)
    ] == [20, 30, 36, 42]
    assert [result.label_counts.sum() for result in trial.run_rounds(predict_constant, trial.select_all)] == [
        20,
        40,
        56,
        72,
    ]


def test_trial_splits_by_patient_and_shuffles_readers():
    features, labels = make_reader_panel()
    dataset = load_dataset(features.assign(patient=np.arange(200) // 2), labels)
    trial, other_trial = (RelabellingTrial(dataset, compose_opinion_settings(), index) for index in (0, 1))
    subsets = trial.training_indices, trial.test_indices, trial.validation_indices
    assert list(map(len, subsets)) == pytest.approx([120, 60, 20], abs=4)
    assert sum(len(set(subset // 2)) for subset in subsets) == 100
    assert (trial.reader_labels != other_trial.reader_labels).any()
    assert (trial.count_votes(dataset.annotations.label_counts) == dataset.annotations.votes).all()


def test_noise_features_inflate_only_the_published_protocol():
    summary = summarise_study(load_dataset(*make_reader_panel(900, signal=0)), "trials=8")
    majority_rate = (
        np.bincount(load_dataset(*make_reader_panel(900, signal=0)).annotations.consensus).max() / 900
    )
    assert (summary["headline"]["accuracy"] < majority_rate + 0.015).all()
    assert abs((summary["headline"] - summary["first"])["accuracy"][SELECTIVE_TREE]) < 0.02
    assert (
        summary["published"]["accuracy"][SELECTIVE_TREE]
        > summary["headline"]["accuracy"][SELECTIVE_TREE] + 0.05
    )


def test_predictions_do_not_depend_on_test_labels():
    dataset, settings = (
        load_dataset(*make_reader_panel()),
        compose_opinion_settings(["tune=true", "share=0.47"]),
    )
    predictions = []
    for corrupt_test_labels in (False, True):
        trial = RelabellingTrial(dataset, settings, 0)
        trial.reader_labels[trial.test_indices] *= not corrupt_test_labels
        tree_rounds = trial.run_rounds(partial(trial.fit_tree, [(20, 2)]), trial.select_misclassified)
        logistic_rounds = trial.run_rounds(trial.fit_logistic, trial.select_by_consensus_variance)
        predictions.append([result.predictions for result in (*tree_rounds, *logistic_rounds)])
    np.testing.assert_array_equal(*predictions)


def test_default_budget_allows_relabelling_with_two_readers():
    features, labels = make_reader_panel(100)
    dataset = load_dataset(features, labels[::2])
    assert summarise_study(dataset, "trials=2")["headline"]["share"][VARIANCE_LOGISTIC] == pytest.approx(
        0.64, abs=0.01
    )
    with pytest.raises(InputError, match=r"share=0\.47 is below the cost of one label per case"):
        summarise_study(dataset, "share=0.47")


def test_lidc_accuracy_and_label_costs(shared_data):
    overrides = ["label=malignancy", "classes=[[1,2],3,[4,5]]"]
    dataset = read_dataset(
        *(shared_data / "lidc" / name for name in ("nodules.csv", "readings.csv")),
        compose_opinion_settings(overrides),
    )
    assert (dataset.annotations.votes.max(axis=1) == 4).sum() == 157
    summary = summarise_study(dataset, *overrides, "trials=8")
    published, headline = summary["published"], summary["headline"]
    assert published["labels"][NON_SELECTIVE_TREE] == 3588
    assert published["share"][SELECTIVE_TREE] <= 0.55
    assert published["accuracy"].idxmax() == SELECTIVE_TREE
    assert headline["share"][VARIANCE_LOGISTIC] <= 0.47
    assert headline["accuracy"][VARIANCE_LOGISTIC] >= headline["accuracy"][NON_SELECTIVE_TREE]
    labels = summary["trials"].pivot_table("labels", ["trial", "round"], "method")
    assert (labels[VARIANCE_LOGISTIC] == labels[RANDOM_LOGISTIC]).all()
    assert (labels[SELECTIVE_TREE] == labels[RANDOM_TREE]).all()


def test_abstracts_without_concepts_are_kept(shared_data):
    directory = shared_data / "medical_abstracts"
    counts = load_dataset(
        directory / "concept_counts.csv", directory / "abstracts.csv"
    ).features.matrix.counts
    assert (counts.shape, (counts.sum(axis=1) == 0).sum()) == ((2657, 1291), 391)


def test_pool_and_test_fold_share_no_patient():
    dataset = load_dataset(make_notes().assign(patient=np.arange(120) // 3))
    splits = draw_pool_splits(dataset, compose_curve_settings(["folds=4", "pool=50"]))
    assert sorted(np.concatenate([split.test for split in splits])) == list(range(120))
    assert all(len(pool) == 50 and not set(pool // 3) & set(test // 3) for pool, test in splits)


def test_curve_tables_of_known_curves():
    accuracies = {
        (NAIVE_BAYES, "random"): [0.4, 0.5, 0.6, 0.7],
        (NAIVE_BAYES, "margin"): [0.4, 0.7, 0.6, 0.7],
        (LOGISTIC, "random"): [0.5, 0.6, 0.8, 0.9],
        (LOGISTIC, "margin"): [0.5, 0.75, 0.9, 0.9],
    }
    rows = [
        (fold, model, order, 10, labels, accuracy, order == "margin" and labels == 20)
        for fold in (0, 1)
        for (model, order), curve in accuracies.items()
        for labels, accuracy in zip((10, 20, 30, 40), curve, strict=True)
    ]
    points = pd.DataFrame(rows, columns=["fold", "model", "order", "start", "labels", "accuracy", "stop"])
    transfer = pd.DataFrame([{"chooser": "random", "classifier": "logistic", "labels": 20, "accuracy": 0.6}])
    tables = build_curve_tables(CurveResults(points, transfer))
    assert tables["areas"]["area"].tolist() == pytest.approx([2, 2.5])
    assert tables["needed"].filter(like="labels_to").to_numpy().tolist() == [
        [40, 40, 40],
        [20, 40, 20],
        [30, 30, 40],
        [20, 20, 30],
    ]
    assert tables["gains"]["gain"].tolist() == pytest.approx([0.2, 0.1, 0.15, 0.25])
    assert tables["stopping"]["given_up"].tolist() == pytest.approx([0, 0.15])


def test_curve_command_writes_report(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    make_notes().to_csv("notes.csv", index=False)
    command = ["labels", "curve", "features=notes.csv", "folds=2", "pool=24", "starts=[4]"]
    assert main([*command, "out=."]) == main([*command, "starts=[24]"]) == main([*command, "folds=100"]) == 2
    assert main(command) == 0
    assert "With all 24 labels, naive Bayes scores 100.0%" in capsys.readouterr().out
    folds = pd.read_csv("reports/curve/folds.csv")
    assert (folds[folds["order"] == "margin"].groupby(["fold", "model"])["stop"].sum() == 1).all()
    assert len(pd.read_csv("reports/curve/handover.csv")) == 3 * 4
    assert "Stopping criterion" in Path("reports/curve/report.html").read_text(encoding="utf-8")


def test_opinions_command_escapes_user_text(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    features, labels = make_reader_panel(100)
    features.rename(columns={"a": "<b>size"}).to_csv("features.csv", index=False)
    labels.assign(label=labels["label"].map({1: "=low", 2: "<i>mid", 3: "high"}))[:-3].to_csv(
        "labels.csv", index=False
    )
    command = ["labels", "opinions", "features=features.csv", "labels=labels.csv", "trials=2", "out=a b,c"]
    assert main([*command, "tune=true"]) == 0
    html = Path("a b,c/report.html").read_text(encoding="utf-8")
    assert ("&lt;b&gt;size" in html, "<b>" in html, "<i>" in html) == (True, False, False)
    assert set(pd.read_csv("a b,c/cases.csv")["consensus"]) == {"'=low", "<i>mid", "high"}
    assert len(pd.read_csv("a b,c/grid.csv")) == 2 * 4 * 25 * 15
    assert main(command) == 0
    assert not Path("a b,c/grid.csv").exists()
