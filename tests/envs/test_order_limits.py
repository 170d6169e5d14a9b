"""The cap, repeat gaps and turnaround, in the environment and in `recommend`."""

from dataclasses import replace
from itertools import pairwise
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import torch
from builders import (
    IRON,
    PULSE,
    build_cohort,
    build_env,
    build_identity_scaler,
    build_rules,
    build_train_settings,
    build_unscaled_tensors,
    build_untrained_networks,
    generate_random_rows,
    tabulate_log_risk,
)
from hypothesis import given, settings
from hypothesis import strategies as st

from ras import InputError
from ras.metrics.pareto_front import FrontPoint, ParetoFront
from ras.models.action_distribution import Action
from ras.models.fitted_models import FittedModels
from ras.policies.actor_policy import make_actor_policies
from ras.policies.fixed_schedules import RegularSchedule, build_full_plan, make_plan_policies
from ras.rollouts.collection import run_episodes, run_policy_set
from ras.serving.deployed_policy import DeployedPolicy

HISTORY_COLUMNS = ["patient", "time", "variable", "value"]
LIMITS = st.fixed_dictionaries(
    {
        "cap": st.none() | st.sampled_from([6, 9, 14.5, 30]),
        "gaps": st.tuples(*[st.sampled_from([0, 2, 3.5])] * 2),
        "turnarounds": st.tuples(*[st.sampled_from([0, 0.25, 1, 2.5])] * 2),
        "at_start": st.sampled_from([[], ["iron"]]),
    }
)


def build_limited_rules(gaps=(0, 0), turnarounds=(0, 0), **overrides):
    tests = {
        name: replace(test, repeat_gap=gap, turnaround=turnaround)
        for (name, test), gap, turnaround in zip(build_rules().tests.items(), gaps, turnarounds, strict=True)
    }
    return build_rules(tests=tests, **overrides)


def build_env_from_rows(rules, rows, patient_count=1):
    patients = build_unscaled_tensors(rules, build_cohort(rules, rows, [10] * patient_count))
    return build_env(patients, build_untrained_networks(rules)[0])


def build_deployed_policy(rules, plan=None):
    """Return the deployed `plan`, or without one the untrained actor at level 0.5; and that actor."""
    predictor, actor = (network.requires_grad_(False) for network in build_untrained_networks(rules))
    point = FrontPoint(None if plan else 0.5, None if plan else 1, 1, 1, 1, 1, plan and tuple(plan))
    run = SimpleNamespace(
        settings=build_train_settings(rules),
        models=FittedModels(scaler=build_identity_scaler(rules), reference=None, predictor=predictor),
        actor=actor,
        front=ParetoFront((point,), (1, 2)),
        plausible_ranges={},
        skill=None,
    )
    return DeployedPolicy(run), actor


@pytest.mark.parametrize(
    ("limits", "panel_ticks", "iron_ticks", "cost"),
    [
        ({"cap": 20}, [1, 2, 3], [1, 2], 8 + 8 + 3),
        ({"cap": 16}, [1, 2], [1, 2], 16),
        ({"gaps": (0, 3.5)}, list(range(1, 10)), [1, 5, 9], 9 * 3 + 3 * 5),
        ({"turnarounds": (4, 9)}, [1, 5, 9], [1], 8 + 2 * 3 + 6 * 0.5),
        ({"gaps": (9, 8), "at_start": ["iron"]}, [1], [8], 6 + 3 + 6 + 7 * 0.5),
    ],
)
def test_limits_filter_the_full_plan(limits, panel_ticks, iron_ticks, cost):
    rules = build_limited_rules(**limits)
    rollout = run_policy_set(build_env_from_rows(rules, []), make_plan_policies([build_full_plan(rules)]))
    order_ticks = [is_ordered.nonzero()[:, 0].tolist() for is_ordered in rollout.tabulate_orders()[0].T]
    assert order_ticks == [panel_ticks, iron_ticks]
    assert rollout.compute_cost().item() == cost


@settings(max_examples=20)
@given(LIMITS, st.integers(0, 99))
def test_random_actions_violate_neither_the_cap_nor_a_repeat_gap(limits, seed):
    rules, generator = build_limited_rules(**limits), torch.Generator().manual_seed(seed)

    def sample_action(state):
        wait = torch.randint(1, 3, state.tick.shape, generator=generator)
        return Action(wait, torch.rand(len(wait), 2, generator=generator) < 0.7)

    rollout = run_episodes(build_env_from_rows(rules, []), sample_action, replay_count=50)
    assert 0 < rollout.compute_cost().max() <= (rules.cap or np.inf)
    for orders in rollout.tabulate_orders():
        for (name, test), is_ordered in zip(rules.tests.items(), orders.T, strict=True):
            days = [0] * (name in rules.at_start) + is_ordered.nonzero()[:, 0].tolist()
            assert all(later - earlier >= test.min_order_gap for earlier, later in pairwise(days))


@pytest.mark.parametrize(("turnaround", "first_changed_tick"), [(0, 2), (0.25, 2), (1, 3), (2.75, 5)])
def test_result_changes_the_risk_from_its_arrival_with_or_without_a_visit(turnaround, first_changed_tick):
    rules = build_limited_rules(turnarounds=(0, turnaround))
    policies = make_plan_policies([RegularSchedule(2, 10, (1,)).to_plan(rules)])
    envs = (build_env_from_rows(rules, [(0, IRON, 1, iron)]) for iron in (-2, 2))
    low, high = (tabulate_log_risk(run_policy_set(env, policies))[0, 0, :, 1] for env in envs)
    assert (low != high).tolist() == [tick >= first_changed_tick for tick in range(11)]


def test_step_divergences_sum_to_the_rollout_divergence_with_delayed_results():
    rules = build_limited_rules(turnarounds=(0.25, 2.5))
    env = build_env_from_rows(rules, generate_random_rows(5), 5)
    state, total = env.reset(torch.arange(5))[0], 0
    for _ in range(4):
        next_state = env.step(state, Action(torch.full((5,), 3), torch.ones(5, 2, dtype=torch.bool)))[0]
        state, total = next_state, total + env.compute_divergence(state, next_state.tick)
    rollout = run_policy_set(env, make_plan_policies([RegularSchedule(3, 3, (0, 1)).to_plan(rules)]))
    torch.testing.assert_close(total, rollout.compute_divergence().sum(dim=2)[:, 0])


@settings(max_examples=12)
@given(LIMITS, st.booleans())
def test_recommend_matches_simulated_visits_and_risks_and_ignores_pending_results(limits, uses_plan):
    rules, patient_count = build_limited_rules(**limits), 8
    plan = RegularSchedule(1, 2, (0, 1)).to_plan(rules) if uses_plan else None
    (policy, actor), rows = build_deployed_policy(rules, plan), generate_random_rows(patient_count)
    policies = make_plan_policies([plan]) if uses_plan else make_actor_policies(actor, torch.tensor([0.5]))
    with torch.no_grad():
        rollout = run_policy_set(build_env_from_rows(rules, rows, patient_count), policies)
    cohort = build_cohort(rules, rows, [10] * patient_count)
    results, free = cohort.results(rules), cohort.records.where(cohort.records.column == PULSE)
    history = list(zip(free.patient, free.time, ["pulse"] * len(free), free.value, strict=True))

    def append_results(patient, day, test_names):
        values = dict(zip(rules.priced, results[patient, int(day)], strict=True))
        variables = [variable for name in test_names for variable in rules.tests[name].variables]
        history.extend((patient, day, variable, values[variable]) for variable in variables)

    now, spent = pd.Series(0.0, range(patient_count)), pd.Series(rules.start_cost, range(patient_count))
    for patient in range(patient_count):
        append_results(patient, 0, rules.at_start)
    while len(now):
        visits = policy.recommend(pd.DataFrame(history, columns=HISTORY_COLUMNS), now, spent)
        visits = visits.dropna(subset="time")
        for patient, day, test_names in visits[["time", "tests"]].itertuples():
            append_results(patient, day, test_names)
            spent[patient] += 1 + sum(rules.tests[name].price for name in test_names) if test_names else 0.5
        now = visits["time"]
    assert spent.tolist() == rollout.compute_cost()[:, 0].tolist()

    # Between ticks the environment keeps the previous tick's free values, so the comparison omits them.
    priced_history = pd.DataFrame(history, columns=HISTORY_COLUMNS).query("variable != 'pulse'")
    priced_env = build_env_from_rows(rules, [row for row in rows if row[1] != PULSE], patient_count)
    with torch.no_grad():
        expected = tabulate_log_risk(replace(rollout, env=priced_env))[:, 0, :, 1].exp()
    midpoints = [*np.arange(10) + 0.5, 10]
    queries = pd.MultiIndex.from_product([range(patient_count), midpoints], names=["patient", "time"])
    actual = policy.risk(priced_history, queries.to_frame())["ill"]
    np.testing.assert_allclose(actual, expected.flatten(), atol=1e-5)


def test_spent_and_order_times_default_to_those_of_the_history():
    rules = build_limited_rules(cap=14, gaps=(3, 0))
    policy, _ = build_deployed_policy(rules, build_full_plan(rules))
    history = pd.DataFrame([("a", 1, "sugar", 5), ("a", 2, "iron", np.nan)], columns=HISTORY_COLUMNS)

    def recommend_tests(now, **arguments):
        return policy.recommend(history, pd.Series({"a": now}), **arguments)["tests"]["a"]

    assert [recommend_tests(now) for now in (1, 2, 3)] == [("iron",), (), ("panel",)]
    assert recommend_tests(3, spent=pd.Series({"a": 0})) == ("panel", "iron")
    assert policy.recommend(history, pd.Series({"a": 3}), pd.Series({"a": 12}))["time"].isna().all()
    with pytest.raises(InputError, match=r"spent needs a number, 0 or more, for patient a"):
        recommend_tests(3, spent=pd.Series({"b": 0}))


@pytest.mark.parametrize(
    ("available", "expected"), [(None, [0, 0, 1, 1]), (2, [0, 1, 1, 1]), (4, [0, 0, 0, 1])]
)
def test_available_column_overrides_the_turnaround(available, expected):
    policy, _ = build_deployed_policy(build_limited_rules(turnarounds=(2, 0)))
    history = pd.DataFrame(
        [("a", 1, "sugar", 5, "panel", available)], columns=[*HISTORY_COLUMNS, "test", "available"]
    )
    queries = pd.DataFrame({"patient": "a", "time": [1.0, 2, 3, 5]})
    has_arrived = policy.risk(history, queries)["ill"] != policy.risk(history[:0], queries)["ill"]
    assert has_arrived.tolist() == expected
