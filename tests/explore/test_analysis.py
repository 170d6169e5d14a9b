import runpy
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from explore_builders import FAST_SETTINGS, make_profiles, make_subjects
from hypothesis import given
from hypothesis import strategies as st
from sklearn.ensemble import ExtraTreesClassifier

from ras.cli.main import main
from ras.config.compose import compose_explore_settings
from ras.errors import InputError
from ras.explore import explore
from ras.explore.cohort import select_cohort
from ras.explore.pipeline import (
    compute_feature_importances,
    create_classifier,
    fit_platt_slope,
    impute_missing,
    standardise_features,
)
from ras.explore.results import analyse_study, compute_fold_metrics
from ras.explore.study import read_study


@pytest.fixture(scope="module")
def als_study(shared_data):
    directory, settings = shared_data / "als_tract_profiles", compose_explore_settings(["case=ALS", "jobs=1"])
    return read_study(directory / "subjects.csv", directory / "nodes.csv.gz", settings), settings


def test_right_corticospinal_tract_ranks_first_on_als(als_study):
    study, settings = als_study
    assert analyse_study(study, replace(settings, repeats=1)).regions["region"][0] == "Right Corticospinal"
    feature_indices = study.get_feature_indices(
        "Right Corticospinal"
    )  # a region's score does not depend on the others
    single_region = replace(
        study,
        features=study.features.iloc[feature_indices].reset_index(drop=True),
        values=study.values[:, feature_indices],
    )
    assert analyse_study(single_region, settings).regions["auc"][0] >= 0.85


def test_permuted_labels_give_chance_nested_auc_and_inflated_best_auc(als_study):
    study, settings = als_study
    fast_settings, nested_aucs, best_aucs = replace(settings, **FAST_SETTINGS, balance=False), [], []
    for seed in range(12):
        labels = study.visits[["is_case", "group"]].sample(frac=1, random_state=seed).reset_index(drop=True)
        result = analyse_study(replace(study, visits=study.visits.assign(**labels)), fast_settings)
        nested_aucs.append(result.nested["auc"])
        best_aucs.append(result.regions["auc"][0])
    assert np.mean(nested_aucs) == pytest.approx(0.5, abs=0.06)  # about two standard errors
    assert np.mean(best_aucs) > 0.65


def test_informative_region_ranks_first_at_the_published_cohort_size():
    example = runpy.run_path(Path(__file__).parents[2] / "examples" / "make_regions.py")
    subjects, features = example["make_cohort"]()
    assert (subjects["id"].nunique(), features.shape[1] - 2) == (136, 1788)
    result = explore(subjects, features, case="PD", repeats=1, trees=20, jobs=1)
    assert result.regions["region"][0] == "Right-R07"
    assert {f"Right-R07_{name}" for name in result.features["feature"][:5]} == set(
        example["INFORMATIVE_FEATURES"]
    )


def test_visits_of_one_subject_do_not_leak_across_folds():
    """A subject's visits are identical noise, so any leak across folds would raise the AUC."""
    subjects = make_subjects(40)
    noise = pd.DataFrame(np.random.default_rng(0).normal(size=(40, 30)), subjects["id"]).add_prefix("a_x")
    copies = pd.concat([noise] * 4, keys=range(4), names=["visit"])
    assert (
        explore(subjects, copies, case="ill", **FAST_SETTINGS | {"top": 30, "repeats": 3}).regions["auc"][0]
        < 0.7
    )


@pytest.mark.parametrize("model", ["svm", "bayes", "logistic", "tree"])
def test_held_out_subject_does_not_affect_predictions_for_its_fold(model):
    original = explore(
        make_subjects(), make_profiles(make_subjects()), case="ill", model=model, **FAST_SETTINGS
    )
    assert original.regions["region"][0] == "Stem"
    assert original.regions["auc"][0] > 0.85
    values = original.study.values.copy()
    values[0] = 100
    perturbed = analyse_study(replace(original.study, values=values), original.settings)
    fold = original.subject_folds[0, 0]
    other_test_subjects = np.flatnonzero(original.subject_folds[0] == fold)[1:]
    for region, expected in original.region_scores.items():
        actual = perturbed.region_scores[region]
        assert (
            expected.probability[0, other_test_subjects].tolist()
            == actual.probability[0, other_test_subjects].tolist()
        )
        assert expected.inner_auc[0, fold] == actual.inner_auc[0, fold]
        assert expected.importances[0, fold].tolist() == actual.importances[0, fold].tolist()


def test_feature_importances_match_extra_trees_classifier():
    rng = np.random.default_rng(0)
    is_case = np.arange(60) % 3 == 0
    values = rng.normal(size=(60, 5)) + np.outer(is_case, [2, 1, 0, 0, 0])
    forest = ExtraTreesClassifier(500, random_state=0).fit(values, is_case)
    importances = compute_feature_importances(values, is_case, 500, np.random.RandomState(1))
    assert importances == pytest.approx(forest.feature_importances_, abs=0.02)


def test_standardisation_and_imputation_use_only_training_rows():
    values = np.array([[1, 0.1, np.nan], [3, 0.1, np.nan], [np.nan, 0.1, np.nan], [7, 9, 9]])
    assert standardise_features(values, np.arange(4) < 3).tolist() == [
        [-1, 0, 0],
        [1, 0, 0],
        [0, 0, 0],
        [5, 0, 0],
    ]
    draws = {
        impute_missing(values, np.arange(4) < 3, np.random.RandomState(seed))[2, 0] for seed in range(10)
    }
    assert draws == {1, 3}


def test_missingness_and_visit_count_do_not_predict_the_label():
    subjects = make_subjects(60)
    is_case = (subjects["class"] == "ill").to_numpy()
    noise = np.where(is_case, np.random.default_rng(0).normal(size=60), np.nan)
    single_visit = pd.DataFrame({"a_x": noise, "b_x": 0.1}, subjects["id"])
    features = pd.concat(
        [single_visit, single_visit[is_case], single_visit[is_case]], keys=range(3), names=["visit"]
    )
    result = explore(subjects, features, case="ill", model="bayes", **FAST_SETTINGS | {"repeats": 5})
    assert result.regions["auc"].tolist() == pytest.approx([0.5, 0.5], abs=0.12)
    assert result.features["p"].tolist() == [1, 1]


def test_brier_score_breaks_auc_ties_in_ranking_and_selection():
    noise = np.random.default_rng(0).uniform(size=24)
    features = make_subjects()[["id"]].assign(
        a_x=np.arange(24) % 2 * 1.2 + noise, b_x=np.arange(24) % 2 * 9 + noise
    )
    regions = explore(make_subjects(), features, case="ill", **FAST_SETTINGS).regions
    assert regions[["region", "auc", "chosen"]].to_numpy().tolist() == [["b", 1, 1], ["a", 1, 0]]


def test_platt_slope_matches_smoothed_labels_and_stays_positive():
    is_case = np.arange(6) < 3
    margins = np.where(is_case, 1.0, -1.0)
    assert fit_platt_slope(margins, is_case, np.ones(6)) == pytest.approx(
        np.log(4), abs=0.01
    )  # the smoothed label is 4/5
    assert 0 < fit_platt_slope(-margins, is_case, np.ones(6)) < 0.02


def test_fold_metrics_match_hand_computed_values():
    is_case = np.array([True, True, True, False, False])
    auc, accuracy, precision, recall, f1 = compute_fold_metrics(is_case, np.array([0.9, 0.4, 0.2, 0.6, 0.1]))
    assert (auc, accuracy, precision, recall, f1) == pytest.approx((4 / 6, 2 / 5, 1 / 2, 1 / 3, 2 / 5))


def test_p_values_are_computed_over_subjects_not_visits():
    features = pd.DataFrame(
        {"a_x": [1, 11, 2, 12, 3, 13], "a_y": 1, "b_x": [np.nan, 1] * 3}, make_subjects(6)["id"]
    )
    two_visits = pd.concat([features] * 2, keys=[1, 2], names=["visit"])
    table = explore(make_subjects(6), two_visits, case="ill", **FAST_SETTINGS).features.set_index(
        ["region", "feature"]
    )
    # Two of the 20 ways to split six subjects are as extreme.
    assert table.loc[("a", "x"), ["mean_case", "mean_control", "p", "p_holm"]].tolist() == pytest.approx(
        [12, 2, 0.1, 0.3]
    )
    assert table["p"].tolist()[1:] == [1, 1]


def test_subject_weight_is_independent_of_visit_count():
    single_visit = pd.DataFrame({"a_x": np.arange(24) % 2.0}, make_subjects()["id"])
    single_visit.loc["s01"] = -1  # an outlying patient, whose 100 visits would dominate an unweighted fit
    features = pd.concat([single_visit, *[single_visit[1:2]] * 99], keys=range(100), names=["visit"])
    assert explore(make_subjects(), features, case="ill", **FAST_SETTINGS).regions["auc"][0] == pytest.approx(
        11 / 12
    )


def test_imbalanced_groups_without_ages_are_kept_and_weighted_equally():
    subjects = make_subjects(80).query("`class` == 'ill' or index < 20").drop(columns=["age", "sex"])
    result = explore(subjects, make_profiles(subjects), case="ill", **FAST_SETTINGS | {"repeats": 3})
    assert result.subjects["group"].value_counts().to_dict() == {"ill": 40, "well": 10}
    assert result.rank_subjects("Left Arc")["probability"].mean() == pytest.approx(0.5, abs=0.1)
    assert result.cohort.balance_summary == "Age cannot be compared; sex cannot be compared."
    with pytest.raises(InputError, match="min_age and max_age require an age column"):
        analyse_study(result.study, replace(result.settings, min_age=20))


def make_visits(cases, controls):
    rows = [(is_case, *subject) for is_case, group in ((True, cases), (False, controls)) for subject in group]
    table = pd.DataFrame(rows, columns=["is_case", "sex", "age"])
    return table.assign(subject=table.index.astype(str), group=table["is_case"].astype(str))


COHORT_SETTINGS = compose_explore_settings(["folds=3"])


def test_groups_that_differ_are_matched_by_default():
    table = make_visits(
        [("F", age) for age in (50, 60, 70, 80, 82, 84, 86)],
        [("F", age) for age in (20, 22, 24, 26, 51, 61, 69)],
    )
    cohort = select_cohort(table, COHORT_SETTINGS)
    assert cohort.visits["age"].tolist() == [50, 60, 70, 51, 61, 69]
    mistyped = table.replace({"age": {86: 860}})
    assert select_cohort(mistyped, COHORT_SETTINGS).visits.index.equals(cohort.visits.index)
    assert cohort.demographics["subjects"].tolist() == [7, 7, 3, 3]
    age_filtered = select_cohort(table, replace(COHORT_SETTINGS, balance=False, min_age=22, max_age=80))
    assert age_filtered.visits["age"].tolist() == [50, 60, 70, 80, 22, 24, 26, 51, 61, 69]
    with pytest.raises(InputError, match="2 patients and 7 controls in the age range"):
        select_cohort(table, replace(COHORT_SETTINGS, max_age=69))


def test_caliper_limits_the_age_difference_of_a_matched_pair():
    # The age SD is 17.2, and the four pairs differ by 0, 0, 0 and 5 years.
    table = make_visits([("F", age) for age in (40, 55, 70, 80)], [("F", age) for age in (40, 55, 70, 85)])
    settings = replace(COHORT_SETTINGS, balance=True)
    assert len(select_cohort(table, settings).visits) == 8
    assert select_cohort(table, replace(settings, caliper=0.25)).visits["age"].tolist() == [40, 55, 70] * 2


@pytest.mark.parametrize(
    ("overrides", "parameter", "expected"),
    [
        ([], "C", 0.1),
        (["svm_c=2"], "C", 2),
        (["model=tree"], "max_depth", 4),
        (["model=tree", "tree_depth=1"], "max_depth", 1),
    ],
)
def test_hyperparameter_settings_reach_the_classifier(overrides, parameter, expected):
    assert create_classifier(compose_explore_settings(overrides)).get_params()[parameter] == expected


@pytest.mark.parametrize("override", ["svm_c=0", "svm_c=.inf", "caliper=-1", "tree_depth=0"])
def test_out_of_range_hyperparameter_is_rejected(override):
    with pytest.raises(InputError, match=override.partition("=")[0]):
        compose_explore_settings([override])


GROUP_STRATEGY = st.lists(st.tuples(st.sampled_from("FM"), st.integers(40, 80)), max_size=15)


@given(GROUP_STRATEGY, GROUP_STRATEGY)
def test_matched_groups_have_equal_sexes_and_similar_ages(cases, controls):
    table = make_visits([("F", 60)] * 3 + cases, [("F", 60)] * 3 + controls)
    matched = select_cohort(table, replace(COHORT_SETTINGS, balance=True)).visits
    matched_controls, matched_cases = (group for _, group in matched.groupby("is_case"))
    assert sorted(matched_controls["sex"]) == sorted(matched_cases["sex"])
    assert abs(matched_controls["age"].mean() - matched_cases["age"].mean()) <= table["age"].std() / 2


def test_command_writes_the_tables_without_importing_torch(tmp_path):
    make_subjects().to_csv(tmp_path / "a, b.csv", index=False)
    make_profiles(make_subjects(), visit_count=2, tracts=["Arc", "=1+1"]).to_csv(
        tmp_path / "nodes.csv", index=False
    )
    command = [
        "explore",
        f"subjects={tmp_path}/a, b.csv",
        f"features={tmp_path}/nodes.csv",
        "case=ill",
        "serve=false",
    ]
    command += [f"{key}={value}" for key, value in FAST_SETTINGS.items()]
    code = "import sys; from ras.cli.main import main; sys.exit(main() or 'torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", code, *command, f"out={tmp_path}/serial"], check=True)
    regions = pd.read_csv(tmp_path / "serial/regions.csv")
    assert regions["region"].tolist() == ["'=1+1", "Arc"]
    assert regions["auc"][0] == 1
    assert [
        len(pd.read_csv(tmp_path / f"serial/{name}.csv")) for name in ("features", "subjects", "visits")
    ] == [16, 24, 48]

    assert main([*command, f"out={tmp_path}/parallel", "jobs=2"]) == 0
    assert (tmp_path / "serial/subjects.csv").read_bytes() == (
        tmp_path / "parallel/subjects.csv"
    ).read_bytes()
    assert main([*command, f"out={tmp_path}"]) == 2
