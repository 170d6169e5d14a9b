"""Baselines that replay existing schedules: the clinicians', or RAS's for another patient."""

import torch

from ras.config.rules import Rules
from ras.data.cohort import Cohort
from ras.envs.batched_env import BatchedSensingEnv
from ras.policies.fixed_schedules import FixedSchedulePolicy
from ras.policies.policy import Policy, PolicySet
from ras.rollouts.collection import run_policy_set


def make_recorded_care_policy(cohort: Cohort, rules: Rules) -> PolicySet:
    """Order each recorded value's test as soon after its time as allowed. Valid for `cohort` only."""
    orders = torch.from_numpy(cohort.orders(rules))
    return PolicySet(1, lambda env: FixedSchedulePolicy(rules, orders.to(env.device), env.patient_indices))


def make_shuffled_policy(policy: PolicySet) -> PolicySet:
    """Give each patient the schedule that `policy` made for another: the same tests, without adaptivity."""

    def build_policy(env: BatchedSensingEnv) -> Policy:
        # A donor with a similar follow-up keeps the cost the same.
        by_follow_up = (env.time_weights > 0).sum(dim=1).argsort(stable=True)
        donor = torch.empty_like(by_follow_up).scatter(0, by_follow_up, by_follow_up.roll(1))
        return FixedSchedulePolicy(env.rules, run_policy_set(env, policy).tabulate_orders(), donor)

    return PolicySet(1, build_policy)
