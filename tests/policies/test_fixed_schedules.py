import pytest
from builders import build_rules, run_on_rows

from ras.policies.fixed_schedules import EMPTY_PLAN, RegularSchedule, build_full_plan, make_plan_policies

RULES = build_rules()


@pytest.mark.parametrize(
    ("overrides", "plan", "visit_ticks", "cost"),
    [
        ({}, RegularSchedule(2, 3, (0,)).to_plan(RULES), [2, 5, 8], 3 * 3),
        ({}, build_full_plan(RULES), list(range(1, 10)), 9 * 8),
        ({}, RegularSchedule(6, 10, (1,)).to_plan(RULES), [4, 6], 0.5 + 6),
        ({}, EMPTY_PLAN, [4, 8], 2 * 0.5),
        ({"empty_visit_fee": 10}, EMPTY_PLAN, [4, 8], 2 * 3),
        ({"at_start": ["iron"]}, RegularSchedule(4, 4, (0,)).to_plan(RULES), [4, 8], 6 + 2 * 3),
    ],
)
def test_plan_keeps_its_ticks_and_fills_long_gaps_with_the_cheapest_visits(
    overrides, plan, visit_ticks, cost
):
    rollout = run_on_rows(build_rules(**overrides), [], [10], make_plan_policies([plan]))
    assert rollout.transitions.next_tick.tolist() == [*visit_ticks, 10]
    assert rollout.compute_cost().item() == cost
