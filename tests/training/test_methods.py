"""The methods in conf/method/, trained for a few updates and served through `ras.load`."""

import copy

import numpy as np
import pandas as pd
import pytest
import torch
from builders import CPU, FAST_OVERRIDES

import ras
from ras.config.compose import compose_train_settings
from ras.envs.cohort_splits import CohortSplits
from ras.training.auto_settings import resolve_auto_settings
from ras.training.context import build_training_context
from ras.training.logger import TrainingLogger
from ras.workflows.train import train_run

OVERRIDES = ["env.patients=300", *FAST_OVERRIDES]
ALL_TESTS = ("x0", "x1", "x2", "x3")


@pytest.fixture(scope="module")
def context():
    settings = compose_train_settings(OVERRIDES)
    split = CohortSplits(settings.env, 0).get_development_split()
    return build_training_context(
        split, resolve_auto_settings(settings, len(split.training)), CPU, TrainingLogger()
    )


def train_method(shared_context, run_directory, *overrides):
    settings = compose_train_settings([*OVERRIDES, f"out={run_directory}", *overrides])
    return train_run(settings, CohortSplits(settings.env, 0).get_development_split(), shared_context)


def recommend_visits(run):
    """Return the waits and tests of the most expensive policy, over a grid of visit times and results."""
    now = pd.Series(np.tile([0.2, 0.4, 0.6], 10))
    history = pd.DataFrame(
        {"patient": now.index, "time": now, "variable": "x1", "value": np.linspace(-1, 2, 30)}
    )
    visits = ras.load(run.directory, budget=1000).recommend(history, now)
    return (visits["time"] - now).round(9), visits["tests"]


def assert_same_weights(actual, expected):
    torch.testing.assert_close(actual.state_dict(), expected.state_dict(), rtol=0, atol=0)


def test_fo_orders_all_tests_at_the_shortest_wait(context, tmp_path):
    run = train_method(context, tmp_path, "method=fo")
    waits, tests = recommend_visits(run)
    assert (set(waits), set(tests)) == ({0.2}, {ALL_TESTS})
    assert [point.cost for point in run.front.points] == pytest.approx([9 * 3.1])


@pytest.mark.parametrize(("overrides", "wait"), [([], 1.0), (["method.wait=0.5"], 0.5)])
def test_as_has_a_fixed_wait_and_is_risk_neutral(context, tmp_path, overrides, wait):
    run = train_method(context, tmp_path, "method=as", *overrides)
    assert (set(recommend_visits(run)[0]), run.settings.alpha) == ({wait}, 1)


def test_asac_waits_on_the_grid_and_trains_a_separate_predictor_without_the_reference(context, tmp_path):
    shared_predictor = copy.deepcopy(context.models.predictor)
    run = train_method(context, tmp_path / "shared", "method=asac")
    assert set(recommend_visits(run)[0]) <= {0.2, 0.4, 0.6, 0.8, 1.0}
    assert_same_weights(context.models.predictor, shared_predictor)

    other_reference_run = train_method(None, tmp_path / "separate", "method=asac", "reference.updates=3")
    assert_same_weights(other_reference_run.actor, run.actor)
    assert_same_weights(other_reference_run.models.predictor, run.models.predictor)


def test_nll_differs_from_ras_only_in_the_actor_and_a_shared_context_changes_no_weight(context, tmp_path):
    separate = train_method(None, tmp_path / "separate")
    shared = train_method(context, tmp_path / "shared")
    nll = train_method(context, tmp_path / "nll", "method=nll")
    assert len({(run.directory / "weights.safetensors").read_bytes() for run in (separate, shared)}) == 1
    assert_same_weights(nll.models.predictor, separate.models.predictor)
    assert not torch.equal(nll.actor.trunk[0].weight, separate.actor.trunk[0].weight)


def test_levels_span_the_lambdas_in_policy_cover(context, tmp_path):
    front = train_method(context, tmp_path, "policy.cover=[0.001,1e9]").front
    levels = [front.get_level(weight) for weight in (1e-4, 1e-3, 1e3, 1e9)]
    assert levels == pytest.approx([0, 0, 0.5, 1], abs=1e-6)
