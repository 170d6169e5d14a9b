"""The alert threshold, the skill check and the value checks of `ras.load`, on runs trained end to end."""

import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from builders import FAST_OVERRIDES

import ras
from ras.config.compose import compose_train_settings
from ras.envs.cohort_splits import CohortSplits
from ras.serving.input_checks import screen_site_cohort
from ras.storage.run_files import open_run
from ras.training.calibration_split import hold_out_calibration

HORIZON = 4
OVERRIDES = [*FAST_OVERRIDES, "reference.updates=150", "predictor.updates=80", "skill_significance=0.01"]
OVERRIDES += ["front.levels=7", "imitation.updates=30"]


def generate_visits(patient_count=1500, shuffles_labels=False):
    """Return daily rows in which a high pulse and a high urea predict death."""
    rng = np.random.default_rng(0)
    died = rng.random(patient_count) < 0.4
    patient, day = np.indices((patient_count, HORIZON + 1)).reshape(2, -1)
    pulse, urea = (median * rng.lognormal(0.2 * died[patient], 0.15) for median in (70, 20))
    labels = rng.permutation(died) if shuffles_labels else died
    return pd.DataFrame(
        {"id": patient, "day": day, "pulse": pulse, "urea": urea, "died": labels[patient].astype(int)}
    )


def define_cohort(visits):
    return ras.cohort(
        records={"table": visits, "patient": "id", "time": "day"},
        outcome={"column": "died", "per": "patient"},
        time_unit="days",
        horizon=HORIZON,
        wait={"min": 1, "max": 2},
        max_age=1,
        tests={"kidney": {"price": 5, "variables": ["urea"]}},
        free=["pulse"],
    )


def load_splits(visits):
    definition = define_cohort(visits)
    return CohortSplits(compose_train_settings([], definition.values).env, 0, definition.supplied)


def build_history(*rows):
    return pd.DataFrame(rows, columns=["patient", "time", "variable", "value"])


@pytest.fixture(scope="module")
def run_directory(tmp_path_factory):
    return ras.train(define_cohort(generate_visits()), tmp_path_factory.mktemp("runs") / "run", OVERRIDES)


@pytest.mark.parametrize("point_index", [0, -1])
def test_served_alerts_reproduce_the_calibration(run_directory, point_index):
    run, visits = open_run(run_directory), generate_visits()
    calibration = hold_out_calibration(load_splits(visits).get_development_split(), run.settings)[1]
    visits = visits[visits["id"].isin(calibration.ids.astype(int))].rename(
        columns={"id": "patient", "day": "time"}
    )
    rows = visits.melt(["patient", "time"], ["pulse", "urea"])
    died = visits.groupby("patient")["died"].first() == 1
    policy = ras.load(run_directory, run.front.points[point_index].budget, max_miss_rate=0.1)

    history, now = rows[rows["variable"] == "pulse"], pd.Series(0.0, died.index)
    while len(now):
        plan = policy.recommend(history, now).dropna()
        orders = plan.loc[plan["tests"].map(len) > 0, "time"].reset_index().assign(variable="urea")
        history, now = pd.concat([history, rows.merge(orders.astype({"time": int}))]), plan["time"]
    is_alerted = policy.recommend(history, pd.Series(HORIZON, died.index))["alert"]

    assert 46 <= died.sum() == run.alerts.event_count < 61  # the binomial bound then allows one miss
    assert (~is_alerted[died]).sum() == 1
    assert is_alerted[~died].mean() == pytest.approx(policy.false_alert_rate, abs=5e-4)


def test_alert_stays_on_after_the_risk_has_fallen(run_directory):
    policy = ras.load(run_directory, max_miss_rate=0.3)
    rows = [(name, day, "pulse", 62) for name in ("recovered", "stable") for day in range(1, 5)]
    history = build_history(*rows, ("recovered", 0, "pulse", 100), ("stable", 0, "pulse", 62))
    plan = policy.recommend(history, pd.Series({"recovered": 4, "stable": 4}))
    assert (plan["risk"] < policy.alert_threshold).all()
    assert plan["alert"].tolist() == [True, False]
    assert ras.load(run_directory).alert_threshold is None


def test_max_miss_rate_is_refused_with_the_reason(run_directory, recorded_run, synthetic_run):
    format_4_run = Path(__file__).parents[1] / "saved" / "format-4" / "learned"
    for directory, max_miss_rate, message in [
        (run_directory, 0.01, "at least 299 calibration patients with the event, and this run has [45]"),
        (recorded_run, 0.1, "at least 29 .* has 0. .* about 348 events"),
        (synthetic_run, 0.1, "a simulated task has no calibration patients"),
        (format_4_run, 0.1, "from an earlier release"),
    ]:
        with pytest.raises(ras.InputError, match=message):
            ras.load(directory, max_miss_rate=max_miss_rate)


def test_run_on_shuffled_labels_is_refused_unless_overridden(tmp_path):
    directory = ras.train(define_cohort(generate_visits(shuffles_labels=True)), tmp_path / "run", OVERRIDES)
    with pytest.raises(ras.InputError, match="No skill"):
        ras.load(directory)
    assert len(ras.load(directory, require_skill=False).recommend(build_history(), pd.Series({"a": 0}))) == 1


@pytest.mark.parametrize(
    ("variable", "value"), [("urea", 9999), ("urea", -20), ("pulse", 9999), ("pulse", 0.7)]
)
def test_implausible_value_is_treated_as_missing_with_a_warning(run_directory, variable, value):
    policy, now = ras.load(run_directory), pd.Series({"a": 2, "b": 2})
    valid_rows = [("a", 1, "pulse", 70), ("a", 1, "urea", 20), ("b", 1, "urea", 25)]
    empty_result = [("a", 2, "urea", np.nan)] if variable == "urea" else []
    with pytest.warns(UserWarning, match=rf"{variable} {value}(\.0)? \(patient a\)"):
        plan = policy.recommend(build_history(*valid_rows, ("a", 2, variable, value)), now)
    pd.testing.assert_frame_equal(plan, policy.recommend(build_history(*valid_rows, *empty_result), now))


def test_extreme_value_is_used_and_a_later_implausible_one_is_ignored(run_directory):
    policy, now = ras.load(run_directory), pd.Series({"a": 1, "b": 1})
    with warnings.catch_warnings(action="error"):
        risk = policy.recommend(build_history(("a", 1, "urea", 100), ("b", 2, "urea", 9999)), now)["risk"]
    assert risk["a"] > risk["b"]


def test_batch_in_another_unit_is_refused_although_each_value_is_plausible(run_directory):
    history = build_history(*[(patient, 1, "urea", 2.8 * 20) for patient in range(10)])
    with pytest.raises(ras.InputError, match="urea seems to be in another unit: its median is 56"):
        ras.load(run_directory).recommend(history, pd.Series(1, range(10)))


def test_site_cohort_gets_the_same_checks(run_directory, capsys):
    run, visits = open_run(run_directory), generate_visits(200)
    cohort = load_splits(visits.assign(urea=visits["urea"].mask(visits["day"] == 2, 9999))).get_test_cohort()
    assert len(cohort.records) - len(screen_site_cohort(cohort, run).records) == len(cohort)
    assert f"{len(cohort)} of urea" in capsys.readouterr().err
    with pytest.raises(ras.InputError, match="urea seems to be in another unit"):
        screen_site_cohort(load_splits(visits.assign(urea=visits["urea"] / 2.8)).get_test_cohort(), run)
