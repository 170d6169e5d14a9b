import numpy as np
import pandas as pd
import pytest
from explore_builders import make_profiles, make_subjects
from hypothesis import given, settings
from hypothesis import strategies as st

from ras.config.compose import compose_explore_settings
from ras.errors import InputError
from ras.explore.region_names import find_bilateral_pairs, parse_column_names
from ras.explore.study import read_study


def load_study(subjects, features, **overrides):
    return read_study(subjects, features, compose_explore_settings(keys={"case": "ill"} | overrides))


def get_feature_values(study, region, feature):
    [feature_index] = study.features.index[
        (study.features["region"] == region) & (study.features["feature"] == feature)
    ]
    return study.values[:, feature_index].tolist()


def make_expected_keys(pattern, regions, measures):
    return {
        pattern.format(region, measure): (region, measure, -1) for region in regions for measure in measures
    }


@pytest.mark.parametrize(
    "expected",
    [
        make_expected_keys("{}_{}", ["CST_L", "CST_R", "ARC_L", "ARC_R", "SLF_L", "SLF_R"], ["FA", "MD"]),
        make_expected_keys("{1}_{0}", ["CST_L", "CST_R", "Forceps_Major"], ["FA", "MD"]),
        make_expected_keys("{}_{}", ["R01", "R02", "R03"], ["fa_mean", "fa_sd", "md_mean"]),
        make_expected_keys("{}_{}", ["region_01", "region_02", "region_03"], ["a", "b", "c"]),
        make_expected_keys("{}_{}", ["lh_cuneus", "rh_cuneus", "lh_insula", "rh_insula"], ["thickness"]),
        make_expected_keys("{}.{}", ["Left Arcuate", "Callosum Forceps Major"], ["fa", "md"]),
        make_expected_keys("{}__{}", ["a_b", "c"], ["d_e", "f"]),
        make_expected_keys("{}:{}", ["liver"], ["alt", "total_bili"])
        | make_expected_keys("{}:{}", ["renal"], ["urea"]),
        {f"{tract}.{node}": (tract, "value", node) for tract in ("cca", "rcst") for node in range(1, 30)},
        {
            f"{tract}_{measure}_{node}": (tract, measure, node)
            for tract in "ab"
            for measure in ("fa", "md")
            for node in range(20)
        },
        {f"cca.{node}": ("cca", "value", node) for node in range(30)},
        make_expected_keys("{1}_{0}", [f"region_{number}" for number in range(30)], ["fa", "md"]),
        {name: (name, "value", -1) for name in ("Hippocampus", "Entorhinal")},
        {
            name: (name, "value", -1)
            for name in ("Left-Putamen", "Right-Putamen", "Brain-Stem", "Optic-Chiasm")
        },
    ],
    ids=lambda expected: next(iter(expected)),
)
def test_wide_column_names_parse_into_region_measure_and_node(expected):
    assert parse_column_names(list(expected), None) == expected


def test_explicit_name_pattern_overrides_inference():
    assert parse_column_names(["a_b_c", "other"], "{measure}_{region}") == {"a_b_c": ("b_c", "a", -1)}
    assert parse_column_names(["a_b_c-7"], "{region}_{measure}_{measure}-{node}") == {
        "a_b_c-7": ("a", "b_c", 7)
    }


def test_bilateral_pairs_differ_only_in_the_side_word():
    names = [
        "Left IFOF",
        "Right IFOF",
        "CST_L",
        "CST_R",
        "ctx-lh-insula",
        "ctx-rh-insula",
        "Left ILF",
        "Liver",
        "River",
    ]
    assert find_bilateral_pairs(names) == {
        "IFOF": ("Left IFOF", "Right IFOF"),
        "CST": ("CST_L", "CST_R"),
        "ctx-insula": ("ctx-lh-insula", "ctx-rh-insula"),
    }


def test_segments_are_means_and_asymmetry_is_left_minus_right():
    profiles = make_profiles(make_subjects(2)).assign(fa=np.arange(24.0) ** 2)
    profiles.loc[1, "fa"] = np.nan
    study = load_study(make_subjects(2), profiles, segments=2)
    assert study.regions == ["Arc asymmetry", "Left Arc", "Right Arc", "Stem"]
    assert get_feature_values(study, "Left Arc", "fa 0-1") == [0, (144 + 169) / 2]
    assert get_feature_values(study, "Arc asymmetry", "fa 2-3")[0] == (4 + 9 - 36 - 49) / 2
    assert get_feature_values(load_study(make_subjects(2), profiles, segments=None), "Stem", "fa 3") == [
        121,
        529,
    ]


def test_wide_and_long_layouts_give_the_same_features():
    profiles = make_profiles(make_subjects(4), node_count=20)
    wide = profiles.pivot_table(["fa", "md"], "id", ["tractID", "nodeID"])
    wide.columns = [f"{tract}_{measure}_{node}" for measure, tract, node in wide]
    long_study, wide_study = (
        load_study(make_subjects(4), profiles, segments=None),
        load_study(make_subjects(4), wide),
    )
    pd.testing.assert_frame_equal(long_study.features, wide_study.features)
    np.testing.assert_allclose(long_study.values, wide_study.values)


@settings(max_examples=6)
@given(st.integers(0, 1000), st.sampled_from(",;\t"))
def test_study_is_invariant_to_row_order_column_order_and_separator(tmp_path_factory, seed, separator):
    subjects, profiles = make_subjects(4), make_profiles(make_subjects(4), visit_count=2, node_count=2)
    path = tmp_path_factory.mktemp("saved") / "profiles.csv"
    shuffled = profiles.sample(frac=1, random_state=seed).sample(frac=1, axis=1, random_state=seed)
    shuffled.to_csv(
        path, sep=separator, decimal="," if separator == ";" else "."
    )  # also writes the index column
    expected, actual = (
        load_study(subjects, profiles),
        load_study(subjects.sample(frac=1, random_state=seed), path),
    )
    pd.testing.assert_frame_equal(expected.visits, actual.visits)
    np.testing.assert_allclose(expected.values, actual.values)


def test_subjects_table_columns_are_excluded_from_features():
    subjects = make_subjects(4).assign(motor_score=[0, 9, 0, 8])
    features = subjects.assign(a_x=[1, 2, 3, 4], b_x=[5, 6, 7, 9], scan_id=range(4), visit_time=[0, 1, 0, 1])
    assert load_study(subjects, features, id="id").regions == ["a", "b"]
    assert load_study(features, features, id="id", ignore="motor_score").regions == ["a", "b"]


@pytest.mark.parametrize(
    "visits",
    [
        ["BL", "V2", "V10"],
        ["SC", "pre", "post"],
        ["baseline_arm_1", "6_month_arm_1", "1_year_arm_1"],
        ["1", "2", "10"],
        ["30/01/2020", "02/02/2020", "01/01/2021"],
    ],
)
def test_visits_are_joined_and_sorted_by_time(visits):
    rows = pd.DataFrame({"id": ["a", "a", "a", "b"], "visit": [*visits, visits[0]]})
    subjects = rows.assign(label=["ill", None, None, "well"], sex=["female", None, None, "M"])
    study = load_study(subjects, rows.assign(a_x=[1, 2, 3, 4])[::-1])
    assert study.visits[["visit", "group", "sex"]].to_numpy().tolist()[:3] == [
        [name, "ill", "F"] for name in visits
    ]
    assert get_feature_values(study, "a", "x") == [1, 2, 3, 4]


def test_scans_are_grouped_by_the_patient_id_column():
    subjects = pd.DataFrame(
        {"scan": list("wxyz"), "patient_id": [1, 1, 2, 3], "dx": ["ill", "ill", "ill", "well"]}
    )
    study = load_study(subjects, subjects[["scan"]].assign(a_x=[1, 2, 3, 4]))
    assert study.visits[["subject", "visit"]].to_numpy().tolist() == [
        ["1", "w"],
        ["1", "x"],
        ["2", "y"],
        ["3", "z"],
    ]


def test_subject_column_can_be_in_the_features_table():
    subjects = pd.DataFrame({"scan": list("wxyz"), "dx": ["ill", "ill", "ill", "well"]})
    features = subjects[["scan"]].assign(PATNO=[1, 1, 2, 3], age=[51, 50, 60, 70], a_x=[1, 2, 3, 4])
    assert load_study(subjects, features).visits[["subject", "age"]].to_numpy().tolist() == [
        ["1", 50],
        ["1", 51],
        ["2", 60],
        ["3", 70],
    ]


def test_bids_prefixes_and_leading_zeros_are_ignored_and_ambiguous_labels_are_not_filled():
    subjects = pd.DataFrame(
        {"id": ["sub-01"] * 3 + ["sub-02"], "session": [2, 1, 0, 0], "dx": ["ill", None, "mild", "well"]}
    )
    features = pd.DataFrame(
        {"id": [1, 1, 1, 2], "session": ["ses-02", "ses-01", "ses-00", "ses-00"], "a_x": [1, 2, 3, 4]}
    )
    assert get_feature_values(load_study(subjects, features, control="well"), "a", "x") == [1, 4]


def test_row_counters_and_per_visit_constants_are_excluded_from_a_long_table():
    profiles = make_profiles(make_subjects(4))
    profiles = profiles.assign(
        X=profiles.index[::-1], line=profiles.index * 2, scans=profiles["id"].str[-1].astype(int)
    )
    assert set(load_study(make_subjects(4), profiles).features["measure"]) == {"fa", "md"}


def test_long_table_can_have_a_measure_column():
    rows = [["s00", "liver", "ALT", 30], ["s00", "renal", "urea", 5], ["s01", "Liver", "alt", 90]]
    study = load_study(make_subjects(2), pd.DataFrame(rows, columns=["id", "panel", "test", "value"]))
    assert get_feature_values(study, "Liver", "ALT") == [30, 90]
    assert study.features["feature"].tolist() == ["ALT", "urea"]


def test_excluded_subjects_are_listed_in_the_notes():
    subjects = make_subjects(6).assign(**{"class": ["well", "ill", "other", None, "well", "ill"]})
    study = load_study(subjects[:5], make_profiles(make_subjects(6).drop(4)), control="WELL")
    assert study.visits["subject"].tolist() == ["s00", "s01"]
    assert study.notes[2:] == [
        "Excluded, not in the subjects table: 1 (s05).",
        "Excluded, without measurements: 1 (s04).",
        "Excluded, in neither group: 2 (s02, s03).",
    ]


SUBJECTS, PROFILES = make_subjects(4), make_profiles(make_subjects(4))


@pytest.mark.parametrize(
    ("subjects", "features", "overrides", "message"),
    [
        (SUBJECTS, PROFILES, {"case": "sick"}, "case=sick: the column class has ill, well"),
        (SUBJECTS, PROFILES, {"case": []}, "set case= to the patients' label"),
        (SUBJECTS, PROFILES, {"label": "klass"}, "label=klass: .* no such column"),
        (SUBJECTS, PROFILES, {"visit": "wave"}, "visit=wave: neither table"),
        (SUBJECTS, PROFILES, {"ignore": "fb"}, "ignore=fb: neither table"),
        (SUBJECTS.assign(**{"class": ["ill", "a", "b", "ill"]}), PROFILES, {}, "set control= .* a, b, ill"),
        (SUBJECTS.rename(columns={"id": "who"}), PROFILES, {}, "share no id column"),
        (SUBJECTS.assign(id=list("abcd")), PROFILES, {}, "no id is in both"),
        (SUBJECTS.assign(id=["s00", "s00", "s02", "s03"]), PROFILES, {}, "row 2.* also in an earlier row"),
        (SUBJECTS.assign(id=["s00", "s01", "s00", "s03"]), PROFILES, {}, "row 3.* also in an earlier row"),
        (
            SUBJECTS.assign(age=["40", "old", "3", "4"]),
            PROFILES,
            {},
            "row 2, column age: 'old' is not a number",
        ),
        (
            SUBJECTS,
            pd.concat([PROFILES, PROFILES]),
            {},
            "row 49 has the same id, visit, region, node .* visit=",
        ),
        (SUBJECTS.assign(age=[40, -999, 3, 4]), PROFILES, {}, "'-999' is a negative age"),
        (SUBJECTS.assign(patient_id=[1, 1, 2, 3]), PROFILES, {}, "1 is a patient at one visit and a control"),
        (SUBJECTS, PROFILES.assign(nodeID=0.5), {}, "is not a node index"),
        (SUBJECTS, SUBJECTS[["id"]].assign(a_x=1), {"names": "{region}:{measure}"}, "matches no column"),
    ],
)
def test_invalid_input_raises_an_error_that_names_the_cause(subjects, features, overrides, message):
    with pytest.raises(InputError, match=message):
        load_study(subjects, features, **overrides)
