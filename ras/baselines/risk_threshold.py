"""The risk-threshold baseline: one regular schedule, and another while the risk is high."""

from collections.abc import Sequence
from random import Random
from typing import NamedTuple

import torch
from scipy.special import expit, logit

from ras.baselines.local_search import LocalSearch, SearchSpace
from ras.baselines.open_loop import describe_schedule, list_initial_schedules, mutate_schedule, perturb_ticks
from ras.envs.batched_env import BatchedSensingEnv
from ras.envs.state import EnvState
from ras.models.action_distribution import Action
from ras.policies.fixed_schedules import FixedSchedulePolicy, RegularSchedule, tabulate_plans
from ras.policies.policy import Policy, PolicySet

RANDOM_DESIGN_COUNT = 96
THRESHOLD_QUANTILES = (0.3, 0.5, 0.7, 0.8, 0.9, 0.95)  # of the reference risk, for the initial designs


class ThresholdRule(NamedTuple):
    low_risk: RegularSchedule
    high_risk: RegularSchedule  # its interval counts from the latest order, so an overdue visit comes at once
    threshold: float
    review_interval: int  # in ticks: the risk is read at least this often, if empty visits are cheap


def build_threshold_space(
    search: LocalSearch, schedules: Sequence[RegularSchedule]
) -> SearchSpace[ThresholdRule]:
    """`schedules` are tuned regular schedules to start from."""
    rules, rng, longest_wait = search.rules, search.rng, search.rules.waits[-1]
    risks = search.patients.reference[..., -1][search.patients.time_weights > 0].sort().values
    thresholds = [float(risks[int(quantile * len(risks))]) for quantile in THRESHOLD_QUANTILES]
    schedule_pools = [schedules, list_initial_schedules(rules)]
    review_intervals = (
        rules.waits[len(rules.waits) // 4 :] if rules.is_empty_visit_cheaper else [longest_wait]
    )
    random_rules = [
        ThresholdRule(
            rng.choice(schedules),
            rng.choice(rng.choice(schedule_pools)),
            rng.choice(thresholds),
            rng.choice(review_intervals),
        )
        for _ in range(RANDOM_DESIGN_COUNT)
    ]

    def mutate_rule(rule: ThresholdRule, rng: Random) -> ThresholdRule:
        low_risk, high_risk, threshold, review_interval = rule
        while True:
            mutation = rng.randrange(7 if rules.is_empty_visit_cheaper else 6) // 2
            if mutation == 0:
                low_risk = mutate_schedule(rules, low_risk, rng)
            elif mutation == 1:
                high_risk = mutate_schedule(rules, high_risk, rng)
            elif mutation == 2:
                threshold = float(expit(logit(threshold) + rng.gauss(0, rng.choice((0.1, 0.6)))))
            else:
                review_interval = min(perturb_ticks(rules, review_interval, rng), longest_wait)
            if rng.random() < 0.6:
                return ThresholdRule(low_risk, high_risk, threshold, review_interval)

    def describe_rule(rule: ThresholdRule) -> str:
        low_risk, high_risk = (describe_schedule(rules, schedule) for schedule in rule[:2])
        interval = rule.review_interval * rules.wait.step
        return (
            f"{low_risk}; above a risk of {rule.threshold:.3g}, read at least every {interval:g}: {high_risk}"
        )

    open_loop_rules = [ThresholdRule(schedule, schedule, 0.5, longest_wait) for schedule in schedules]
    return SearchSpace([*open_loop_rules, *random_rules], mutate_rule, make_threshold_policies, describe_rule)


def make_threshold_policies(designs: Sequence[ThresholdRule]) -> PolicySet:
    def build_policy(env: BatchedSensingEnv) -> Policy:
        rules, device = env.rules, env.device
        orders = tabulate_plans(rules, [rule.low_risk.to_plan(rules) for rule in designs], device)
        schedule = FixedSchedulePolicy(
            rules, orders, torch.arange(len(designs), device=device).repeat(len(env.patient_indices))
        )
        fields = zip(
            *((*rule.high_risk[:2], rule.threshold, rule.review_interval) for rule in designs), strict=True
        )
        first, interval, threshold, review_interval = (torch.tensor(field, device=device) for field in fields)
        test_masks = [[test in rule.high_risk.tests for test in range(len(rules.tests))] for rule in designs]
        high_risk_tests = torch.tensor(test_masks, device=device)

        def select_action(state: EnvState) -> Action:
            rule = state.episode % len(designs)
            last_order = torch.searchsorted(
                env.times, env.predictor.tracker.get_last_order_time(state.hidden).contiguous()
            )
            due_tick = (
                first[rule].maximum((last_order + interval[rule]) * (last_order > 0)).maximum(state.tick + 1)
            )
            escalated, routine = (
                schedule.step_towards(state.tick, due_tick, high_risk_tests[rule]),
                schedule(state),
            )
            is_high_risk = env.compute_risk(state)[:, -1] > threshold[rule]
            wait = torch.where(is_high_risk, escalated.wait, routine.wait)
            tests = torch.where(is_high_risk[:, None], escalated.tests, routine.tests)
            needs_review = wait >= review_interval[rule] + rules.waits.start
            return Action(
                torch.where(needs_review, review_interval[rule], wait), tests & ~needs_review[:, None]
            )

        return select_action

    return PolicySet(len(designs), build_policy)
