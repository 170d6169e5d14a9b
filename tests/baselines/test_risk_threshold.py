from builders import PULSE, build_pulse_predictor, build_rules, run_on_rows

from ras.baselines.risk_threshold import ThresholdRule, make_threshold_policies
from ras.policies.fixed_schedules import RegularSchedule


def test_rule_switches_schedule_at_the_first_review_above_the_threshold():
    rules = build_rules(empty_visit_fee=0)
    rule = ThresholdRule(
        low_risk=RegularSchedule(1, 20, (0,)),
        high_risk=RegularSchedule(1, 3, (1,)),
        threshold=0.6,
        review_interval=2,
    )
    rows = [(0, PULSE, 3, 1), (1, PULSE, 3, -1)]  # risks of 0.73 and 0.5 from day 3
    rollout = run_on_rows(
        rules, rows, [10, 10], make_threshold_policies([rule]), build_pulse_predictor(rules)
    )
    assert rollout.tabulate_orders().nonzero().tolist() == [[0, 1, 0], [0, 4, 1], [0, 7, 1], [1, 1, 0]]
