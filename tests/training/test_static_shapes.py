"""Static shapes, which a GPU uses, give the same results as dynamic shapes and read no value back."""

from dataclasses import replace

import pytest
import torch
from builders import (
    CPU,
    build_cohort,
    build_env,
    build_rules,
    build_unscaled_tensors,
    build_untrained_networks,
    generate_random_rows,
    tabulate_log_risk,
)
from torch._subclasses.fake_tensor import FakeTensorMode

from ras.config.compose import compose_train_settings
from ras.envs.batched_env import BatchedSensingEnv
from ras.models.action_distribution import ActionDistribution
from ras.policies.actor_policy import ActorPolicy, make_actor_policies
from ras.policies.fixed_schedules import (
    EMPTY_PLAN,
    RegularSchedule,
    build_full_plan,
    make_no_visit_policy,
    make_plan_policies,
)
from ras.rollouts.collection import run_episodes, run_policy_set
from ras.torch_state import use_seed
from ras.training.cvar_objective import CVaRObjective
from ras.training.ppo import CVaRPPO, RolloutBatch
from ras.training.recorded_histories import record_histories
from ras.training.schedule_grid_search import ScheduleGridSearch

DELAYED_TESTS = {
    "panel": {"price": 2, "variables": ["sugar", "salt"], "turnaround": 2.5},
    "iron": {"price": 5, "variables": ["iron"], "turnaround": 1, "repeat_gap": 3},
}
RULES_BY_NAME = {
    "default": build_rules(),
    "no_free_variables": build_rules(
        free=[], empty_visit_fee=9, tests={"all": {"price": 1, "variables": list("abcd")}}
    ),
    "order_limits": build_rules(
        tests=DELAYED_TESTS, cap=25, at_start=["iron"], wait={"min": 2, "max": 4, "step": 1}
    ),
}
parametrize_rules = pytest.mark.parametrize("rules", RULES_BY_NAME.values(), ids=RULES_BY_NAME)
FOLLOW_UP = [10, 0, 3.5, 7] * 5


def build_patients(rules, static_shapes):
    patients = build_unscaled_tensors(rules, build_cohort(rules, generate_random_rows(20), FOLLOW_UP))
    return replace(patients, static_shapes=static_shapes)


def build_ppo(rules, static_shapes, **overrides):
    predictor, actor = build_untrained_networks(rules)
    grid_search = ScheduleGridSearch([], torch.zeros(0), torch.zeros(0), min_price=10, max_price=1000)
    settings = replace(compose_train_settings().policy, patients=8, levels=2, **overrides)
    patients, objective = build_patients(rules, static_shapes), CVaRObjective(0.2, 0.5)
    return CVaRPPO(actor, predictor.requires_grad_(False), patients, grid_search, objective, settings, 5)


@parametrize_rules
def test_static_shapes_change_no_order_cost_or_risk(rules):
    predictor, actor = build_untrained_networks(rules)
    envs = [build_env(build_patients(rules, static_shapes), predictor) for static_shapes in (False, True)]
    is_followed = (envs[0].time_weights > 0)[:, None, :, None]

    def compute_outputs(rollout):
        log_risk = tabulate_log_risk(rollout) * is_followed
        return rollout.tabulate_orders(), rollout.compute_cost(), rollout.compute_divergence(0.2), log_risk

    plans = [EMPTY_PLAN, build_full_plan(rules), RegularSchedule(2, 3, (0,)).to_plan(rules)]
    for policies in (
        make_actor_policies(actor, torch.tensor([0.0, 1])),
        make_plan_policies(plans),
        make_no_visit_policy(),
    ):
        dynamic, static = (run_policy_set(env, policies) for env in envs)
        padded_row_count = 20 * policies.size * rules.max_decision_count
        assert len(static.transitions.tick) == padded_row_count > len(dynamic.transitions.tick)
        torch.testing.assert_close(compute_outputs(static), compute_outputs(dynamic))


@parametrize_rules
@pytest.mark.parametrize("static_shapes", [False, True])
@pytest.mark.parametrize("has_orders", [False, True])
def test_recorded_histories_give_the_forecasts_and_gradients_of_a_rollout(rules, static_shapes, has_orders):
    predictor, _ = build_untrained_networks(rules)
    patients, patient_indices = build_patients(rules, static_shapes), torch.arange(10)
    plans = [RegularSchedule(3, 4, (0,)).to_plan(rules), build_full_plan(rules)]
    policies = make_plan_policies(plans) if has_orders else make_no_visit_policy()._replace(size=2)
    env = BatchedSensingEnv(patients, predictor, patient_indices)
    rollout = run_policy_set(env, policies)
    expected = rollout.forecasts.forecast[rollout.find_forecast_rows(env.risk_grid)]

    histories = record_histories(
        patients, predictor, patient_indices.repeat_interleave(2), policies.build_policy(env)
    )
    actual = histories.compute_forecasts(predictor, slice(None), patients.midpoints.repeat(20, 1))
    actual = env.risk_grid.gather(actual.unflatten(0, (10, 2)).transpose(1, 2)).transpose(0, 1)
    torch.testing.assert_close(actual, expected)
    parameters = list(predictor.tracker.parameters())
    gradients = [
        torch.autograd.grad(forecasts.mean(), parameters, materialize_grads=True)
        for forecasts in (actual, expected)
    ]
    torch.testing.assert_close(*gradients)


@parametrize_rules
def test_padding_rows_change_no_advantage_and_no_update(rules, monkeypatch):
    monkeypatch.setattr(ActionDistribution, "sample", ActionDistribution.mode)

    def run_iteration(static_shapes):
        with use_seed(0, CPU):
            ppo = build_ppo(rules, static_shapes, minibatches=1)
            batch = ppo.collect_rollouts()
        valid_rows = RolloutBatch(*(field[batch.is_valid > 0] for field in batch))
        metrics, state = ppo.update(batch), ppo.optimizer.get_state()
        adam_moments = state[len(state) // 4 : 3 * len(state) // 4]
        return valid_rows, metrics, adam_moments

    dynamic, static = run_iteration(static_shapes=False), run_iteration(static_shapes=True)
    assert dynamic[0].advantage.any()
    torch.testing.assert_close(static, dynamic, atol=1e-3, rtol=1e-3)


@parametrize_rules
def test_rollout_collection_runs_on_fake_tensors_only_with_static_shapes(rules):
    dynamic, static = build_ppo(rules, static_shapes=False), build_ppo(rules, static_shapes=True)
    with FakeTensorMode(allow_non_fake_inputs=True):
        batch = static.collect_rollouts()
        with pytest.raises(RuntimeError, match="nonzero"):
            dynamic.collect_rollouts()
    assert batch.inputs.shape[0] == 2 * 8 * 4 * rules.max_decision_count


def test_rollout_compiles_as_one_graph():
    rules, graphs = build_rules(horizon=2), []
    predictor, actor = build_untrained_networks(rules)
    env, level = build_env(build_patients(rules, static_shapes=True), predictor), torch.linspace(0, 1, 20)

    @torch.no_grad()
    def compute_deficiency():
        rollout = run_episodes(env, ActorPolicy(actor, env, level))
        return rollout.compute_cost() + rollout.compute_divergence().sum(dim=2)

    expected = compute_deficiency()
    compiled = torch.compile(
        compute_deficiency, fullgraph=True, backend=lambda graph, _: graphs.append(graph) or graph
    )
    torch.testing.assert_close(compiled(), expected)
    assert len(graphs) == 1
