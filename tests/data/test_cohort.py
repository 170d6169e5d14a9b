import numpy as np
from builders import IRON, PULSE, SUGAR, build_cohort, build_rules


def test_order_returns_the_latest_value_within_max_age_and_no_later_value():
    rules = build_rules()
    rows = [(0, SUGAR, 1.5, 7), (0, SUGAR, 7, 9), (0, PULSE, 0, 60), (1, IRON, 0, 3)]
    results = build_cohort(rules, rows, [10, 10], max_age=2).results(rules)
    nan = np.nan
    np.testing.assert_array_equal(results[0, :, 0], [nan, nan, 7, 7, nan, nan, nan, 9, 9, 9, nan])
    assert np.isnan(results[0, :, 1:]).all()


def test_order_returns_a_simultaneous_value_despite_round_off():
    rules = build_rules(horizon=1, wait={"min": 0.1, "max": 0.4})
    cohort = build_cohort(rules, [(0, SUGAR, tick / 10, tick) for tick in range(11)], [1], max_age=0)
    assert cohort.results(rules)[0, :, 0].tolist() == list(range(11))
