"""Training on the patient model: what the draws may depend on, and when they are used."""

from dataclasses import replace

import gymnasium
import numpy as np
import pandas as pd
import pytest
import torch
from builders import FAST_OVERRIDES

import ras
from ras.config.compose import compose_train_settings
from ras.envs.batched_env import BatchedSensingEnv
from ras.envs.cohort_splits import CohortSplits
from ras.envs.cohort_tensors import build_cohort_tensors
from ras.envs.drawn_cohort import build_task_tensors, sample_paths
from ras.envs.result_providers import TabulatedResults
from ras.evaluation.fold_evaluator import FoldEvaluator
from ras.policies.fixed_schedules import Plan, build_full_plan, make_plan_policies
from ras.rollouts.collection import run_policy_set
from ras.storage.run_files import open_run
from ras.training.context import restore_training_context
from ras.training.fit_path_reference import choose_trust

PATIENT_COUNT, HORIZON = 900, 8
OVERRIDES = [
    *FAST_OVERRIDES,
    "patient_model.updates=150",
    "patient_model.components=4",
    "reference.updates=80",
]
OVERRIDES += ["front.levels=3", "imitation.updates=5", "grid_search.patients=50"]


def simulate_visits():
    """Return a skewed marker that drifts, a grade that follows it, and a rare test;
    each is seldom recorded."""
    rng, days = np.random.default_rng(0), np.arange(HORIZON + 1)
    slope = rng.normal(size=(PATIENT_COUNT, 1))
    level = slope * days / HORIZON + rng.normal(0, 0.1, (PATIENT_COUNT, len(days)))
    visits = pd.DataFrame(
        {"id": np.arange(PATIENT_COUNT).repeat(len(days)), "day": np.tile(days, PATIENT_COUNT)}
    )
    visits["died"] = (slope > 0.7).repeat(len(days)).astype(int)
    visits["true_marker"] = np.exp(level).ravel()
    visits["marker"] = visits["true_marker"].where(rng.random(len(visits)) < 0.3)
    grade = pd.Series(np.select([level < -0.4, level > 0.4], ["low", "high"], "normal").ravel())
    visits["grade"] = grade.where(rng.random(len(visits)) < 0.3)
    visits["rare"] = pd.Series(rng.normal(size=len(visits))).where((visits["day"] == 0) & (visits["id"] < 99))
    return visits


def define_cohort(visits):
    return ras.cohort(
        records={"table": visits, "patient": "id", "time": "day"},
        time_unit="days",
        horizon=HORIZON,
        wait={"min": 1, "max": 4},
        max_age=1,
        end="horizon",
        tests={name: {"price": 1, "variables": [name]} for name in ("marker", "grade", "rare")},
        outcome={"column": "died", "per": "patient"},
    )


def read_splits(visits):
    cohort = define_cohort(visits)
    return CohortSplits(compose_train_settings([], cohort.values).env, 0, cohort.supplied)


@pytest.fixture(scope="module")
def visits():
    return simulate_visits()


@pytest.fixture(scope="module")
def splits(visits):
    return read_splits(visits)


@pytest.fixture(scope="module")
def run(visits, tmp_path_factory):
    return open_run(ras.train(define_cohort(visits), tmp_path_factory.mktemp("model"), OVERRIDES))


@pytest.fixture(scope="module")
def paths(run, splits):
    return sample_paths(splits.get_test_cohort(), run.settings.env, run.models, 16, seed=0).numpy()


def test_the_run_records_its_choice_and_each_variables_quality(run):
    report = run.models.result_source
    marker, rare = report.variables["marker"], report.variables["rare"]
    assert (report.source, marker.is_replayed, marker.sparse_periods) == ("model", False, ())
    assert marker.crps < 0.6 * marker.carry_forward_error
    assert 0.8 < marker.coverage < 0.98
    assert (rare.crps, rare.is_replayed, rare.sparse_periods) == (None, True, ((1, HORIZON),))


def test_draws_follow_the_unrecorded_truth_and_keep_recorded_values(run, splits, visits, paths):
    rows = visits.set_index("id").loc[splits.get_test_cohort().ids.astype(int)]
    truth = run.models.scaler.scale(rows["true_marker"].to_numpy(), np.array(0))
    draws, is_recorded = paths[..., 0].reshape(16, -1), rows["marker"].notna().to_numpy()
    np.testing.assert_allclose(draws[:, is_recorded], np.tile(truth[is_recorded], (16, 1)), atol=1e-5)
    assert np.corrcoef(draws.mean(axis=0)[~is_recorded], truth[~is_recorded])[0, 1] > 0.85
    assert (draws.std(axis=0)[~is_recorded] > 0).mean() > 0.98


def test_a_drawn_category_is_exactly_one_of_its_levels_at_the_recorded_rate(run, visits, paths):
    scores = run.models.scaler.scores[1:4].astype(np.float32)
    is_level = np.isclose(paths[..., 1:4], scores[:, -1])
    assert (is_level | np.isclose(paths[..., 1:4], scores[:, 0])).all()
    assert (is_level.sum(axis=-1) == 1).all()
    rates = visits["grade"].value_counts(normalize=True)[list(run.settings.env.categories["grade"])]
    assert is_level.mean(axis=(0, 1, 2)) == pytest.approx(rates.to_numpy(), abs=0.06)


def test_a_test_patients_label_changes_no_drawn_value_and_no_reference(run, splits, paths):
    cohort, rules = splits.get_test_cohort(), run.settings.env
    flipped = replace(cohort, labels=1 - cohort.labels)
    np.testing.assert_array_equal(sample_paths(flipped, rules, run.models, 16, seed=0), paths)
    assert build_task_tensors(flipped, rules, run.models).reference.equal(
        build_task_tensors(cohort, rules, run.models).reference
    )


def test_test_patients_change_no_weight(run, splits, visits, tmp_path):
    changed, is_test = visits.copy(), visits["id"].isin(splits.get_test_cohort().ids.astype(int))
    changed.loc[is_test, "marker"] *= 3
    changed.loc[is_test, "died"] = 1 - changed["died"]
    directory = ras.train(define_cohort(changed), tmp_path, OVERRIDES)
    assert (directory / "weights.safetensors").read_bytes() == (
        run.directory / "weights.safetensors"
    ).read_bytes()


def test_no_drawn_value_reaches_the_risk_unpaid_or_early(run, splits, paths):
    cohort, rules, models = splits.get_test_cohort(), run.settings.env, run.models
    reference = build_task_tensors(cohort, rules, models).reference.numpy()

    def compute_risk(values):
        patients = build_cohort_tensors(
            cohort, rules, models.scaler, reference, models.device, TabulatedResults(values, models.device)
        )
        env = BatchedSensingEnv(patients, models.predictor, patients.get_indices())
        rollout = run_policy_set(env, make_plan_policies([Plan({(3, 0)})]))  # the marker, on day 3
        return env.risk_grid.scatter(rollout.compute_log_risk(env.risk_grid))[:, 0]

    unpaid_changed, paid_changed = paths[0] + 1, paths[0].copy()
    unpaid_changed[:, 3, 0], paid_changed[:, 3, 0] = paths[0, :, 3, 0], paths[0, :, 3, 0] + 1
    risk = compute_risk(paths[0])
    assert compute_risk(unpaid_changed).equal(risk)
    assert (compute_risk(paid_changed) != risk).any(dim=2).any(dim=0).tolist() == [False] * 3 + [True] * 6


def test_only_training_has_several_draws_and_failed_orders(run, splits):
    context = restore_training_context(splits.get_development_split(), run.settings, run.models)
    failure_rates = [
        patients.simulator.get_results(index, torch.full_like(index, 2), torch.ones(len(index), 3).bool())
        .values.isnan()
        .float()
        .mean()
        .item()
        for patients in (context.training, context.validation)
        for index in [patients.get_indices()]
    ]
    assert (context.training.draw_count, context.validation.draw_count) == (16, 1)
    assert failure_rates == pytest.approx([0.02, 0], abs=0.005)


def test_the_model_answers_every_order_and_replay_does_not(run, splits):
    rules, policy = run.settings.env, make_plan_policies([build_full_plan(run.settings.env)])
    model, replay = (
        FoldEvaluator(rules, run.models, splits.get_test_cohort(), run.models, source).run_policy(policy)
        for source in ("auto", "replay")
    )
    assert (model.answered_value_count == model.ordered_value_count).all()
    assert replay.answered_value_count.sum() < 0.5 * replay.ordered_value_count.sum()


def test_gymnasium_uses_the_patient_model(run, visits):
    env = gymnasium.make_vec("ras/Records-v0", 64, run=run.directory, cohort=define_cohort(visits))
    env.reset(seed=0)
    observation = env.step(np.tile([3, 1, 0, 0], (64, 1)))[0]
    assert len(np.unique(observation.round(4), axis=0)) > 55  # under replay, half the orders come back empty


@pytest.mark.parametrize(
    ("override", "reason"),
    [("result_source=replay", "result_source=replay"), ("patient_model.min_patients=1000", "too few")],
)
def test_a_run_on_replay_has_no_patient_model(override, reason, visits, splits, tmp_path):
    run = open_run(ras.train(define_cohort(visits), tmp_path, [*OVERRIDES, override]))
    assert run.models.patient_model is None
    assert reason in run.models.result_source.format_summary()
    with pytest.raises(ras.InputError, match="no patient model"):
        FoldEvaluator(run.settings.env, run.models, splits.get_test_cohort(), run.models, "model")


def test_auto_replays_where_carrying_a_value_forward_is_exact(visits, tmp_path):
    constant = visits.assign(marker=visits["id"].where(visits["marker"].notna()) + 0.5, grade=visits["rare"])
    report = open_run(ras.train(define_cohort(constant), tmp_path, OVERRIDES)).models.result_source
    assert (report.source, report.variables["marker"].carry_forward_error) == ("replay", 0)


def test_trust_falls_as_far_as_the_real_outcomes_demand():
    rng = np.random.default_rng(0)
    recorded = rng.uniform(0.5, 0.9, 1000)
    assert (
        choose_trust(recorded + 0.05, recorded, 1)
        == choose_trust(rng.permutation(recorded), recorded, 9)
        == 1
    )
    assert choose_trust(recorded - 0.2, recorded, 1) == 0
