"""End-to-end learning, on `build_flagged_problem` and on the synthetic environment."""

import numpy as np
import pytest
import torch
from builders import CPU, build_env, build_flagged_problem, build_train_settings, tabulate_log_risk

from ras.config.compose import compose_train_settings
from ras.envs.cohort_splits import CohortSplits
from ras.envs.drawn_cohort import build_task_tensors
from ras.policies.actor_policy import make_actor_policies
from ras.policies.fixed_schedules import build_full_plan, make_plan_policies
from ras.rollouts.collection import run_policy_set
from ras.training.auto_settings import resolve_auto_settings
from ras.training.context import build_training_context
from ras.training.fit_policy import fit_policy
from ras.training.logger import TrainingLogger


def train_on_flagged_problem(**scales):
    """Return the front, and the rollout, `is_flagged` and `is_ill` of the validation patients."""
    rules, split, is_flagged, is_ill = build_flagged_problem(**scales)
    settings = build_train_settings(rules)
    context = build_training_context(split, settings, CPU, TrainingLogger())
    actor, front = fit_policy(context, settings, TrainingLogger())
    policies = make_actor_policies(actor, torch.tensor([front.select_point(2 * rules.visit_fee).level]))
    rollout = run_policy_set(build_env(context.validation, context.models.predictor), policies)
    return front, rollout, is_flagged[split.validation.ids], is_ill[split.validation.ids]


@pytest.fixture(scope="module")
def training_result():
    return train_on_flagged_problem()


def test_policy_tests_only_the_flagged_patients_once_on_day_one(training_result):
    _, rollout, is_flagged, _ = training_result
    np.testing.assert_array_equal(rollout.compute_cost()[:, 0], 6 * is_flagged)
    has_order = rollout.transitions.cost > 0
    assert rollout.transitions.next_tick[has_order].unique().tolist() == [1]
    assert rollout.transitions.tests[has_order].unique(dim=0).tolist() == [[False, True]]


def test_risk_is_the_prior_before_the_result_and_the_label_after_it(training_result):
    _, rollout, is_flagged, is_ill = training_result
    risk = tabulate_log_risk(rollout)[:, 0, :, 1].exp().numpy()
    assert risk[is_flagged, 0] == pytest.approx(0.5, abs=0.1)
    assert risk[:, 1:] == pytest.approx(np.tile(is_ill[:, None], 5).astype(float), abs=0.1)


def test_front_is_invariant_to_the_cost_and_time_units(training_result):
    # Scaling by powers of two is exact, so no round-off accumulates during training.
    front = training_result[0].to_frame()
    scaled = train_on_flagged_problem(cost_scale=1024, time_scale=1 / 64)[0].to_frame()
    assert scaled["cost"].tolist() == pytest.approx((front["cost"] * 1024).tolist())
    assert scaled["weight"].tolist() == pytest.approx((front["weight"] * 1024 * 64).tolist(), rel=1e-4)


@pytest.mark.parametrize("seed", [0, 1])
def test_predictor_is_unbiased_at_high_risks_with_2000_synthetic_patients(seed):
    """The target is the reference, which label noise moves up to 0.06 from the true risk at this size."""
    settings = compose_train_settings(
        ["env.patients=2000", "env.test_patients=4000", f"env.seed={seed}", f"seed={seed}"]
    )
    splits, rules = CohortSplits(settings.env, 0), settings.env
    split = splits.get_development_split()
    settings = resolve_auto_settings(settings, len(split.training))
    models = build_training_context(split, settings, CPU, TrainingLogger()).models
    patients = build_task_tensors(splits.get_test_cohort(), rules, models)
    rollout = run_policy_set(
        build_env(patients, models.predictor), make_plan_policies([build_full_plan(rules)])
    )
    risk, reference = tabulate_log_risk(rollout)[:, 0, :-1, 1].exp(), patients.reference[:, :-1, 1]
    for bin_centre in (0.3, 0.5, 0.7):
        assert (risk - reference)[abs(reference - bin_centre) < 0.05].mean() == pytest.approx(0, abs=0.02)
