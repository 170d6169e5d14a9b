"""The tuned baselines on `build_flagged_problem`, where the optimum of each is known."""

import numpy as np
import pytest
from builders import CPU, build_env, build_flagged_problem, build_train_settings

from ras.baselines.tuner import BaselineTuner
from ras.rollouts.collection import run_policy_set
from ras.training.context import build_training_context
from ras.training.logger import TrainingLogger


@pytest.fixture(scope="module")
def problem():
    """The tuner, and the environment and `is_flagged` of the validation patients."""
    rules, split, is_flagged, _ = build_flagged_problem()
    settings = build_train_settings(rules)
    context = build_training_context(split, settings, CPU, TrainingLogger())
    env = build_env(context.validation, context.models.predictor)
    return BaselineTuner(context, settings, budgets=[2, 6], effort=10), env, is_flagged[split.validation.ids]


def run_best_candidate(candidates, budget, env):
    """Return the orders [patient, tick, test] of the best candidate within `budget`."""
    best = [candidate for candidate in candidates if candidate.budget <= budget][-1]
    return run_policy_set(env, best.policy).tabulate_orders().numpy()


def build_day_one_iron_orders(is_tested):
    orders = np.zeros((len(is_tested), 6, 2), dtype=bool)
    orders[:, 1, 1] = is_tested
    return orders


@pytest.mark.parametrize("tune", [BaselineTuner.tune_regular_schedules, BaselineTuner.tune_fixed_plans])
def test_open_loop_baseline_tests_all_patients_on_day_one_or_none(problem, tune):
    tuner, env, is_flagged = problem
    candidates, expected = tune(tuner), build_day_one_iron_orders(np.ones_like(is_flagged))
    np.testing.assert_array_equal(run_best_candidate(candidates, 6, env), expected)
    assert not run_best_candidate(candidates, 2, env).any()


@pytest.mark.parametrize("tune", [BaselineTuner.tune_risk_threshold, BaselineTuner.tune_greedy_value])
def test_adaptive_baseline_tests_only_the_flagged_patients(problem, tune):
    tuner, env, is_flagged = problem
    np.testing.assert_array_equal(
        run_best_candidate(tune(tuner), 2, env), build_day_one_iron_orders(is_flagged)
    )
