from random import Random

import numpy as np
import pytest
import torch
from builders import CPU, build_rules, run_on_rows
from hypothesis import given
from hypothesis import strategies as st

from ras.baselines.open_loop import build_plan_space, build_random_visit_space
from ras.policies.fixed_schedules import EMPTY_PLAN, RegularSchedule, make_plan_policies, tabulate_plans


def test_random_visits_have_the_requested_rate_at_every_tick():
    rules = build_rules()
    policies = build_random_visit_space(rules).make_policies([RegularSchedule(0, 3, (1,))])
    orders = run_on_rows(rules, [], [10] * 900, policies).tabulate_orders()
    assert orders[:, 1:10].float().mean(dim=0).numpy() == pytest.approx(np.tile([0, 1 / 3], (9, 1)), abs=0.06)


@given(st.integers(0, 1000))
def test_mutated_plan_is_executed_without_delays(seed):
    rules, plan, rng = build_rules(wait={"min": 2, "max": 4, "step": 1}), EMPTY_PLAN, Random(seed)
    for _ in range(12):
        plan = build_plan_space(rules, []).mutate(plan, rng)
    orders = run_on_rows(rules, [], [10], make_plan_policies([plan])).tabulate_orders()
    assert torch.equal(orders, tabulate_plans(rules, [plan], CPU))
