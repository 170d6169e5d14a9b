import numpy as np
import pytest
import torch
from builders import CPU, IRON, SALT, SUGAR, build_cohort, build_rules

from ras.envs.result_providers import TabulatedResults
from ras.envs.visit_simulator import VisitSimulator

NAN = np.nan


def build_simulator(**overrides):
    rules = build_rules(**overrides)
    cohort = build_cohort(rules, [(0, SUGAR, 0, 7), (0, IRON, 0, 3), (1, SALT, 0, 1)], follow_up=[10, 4])
    return VisitSimulator(rules, TabulatedResults(cohort.results(rules), CPU), cohort.follow_up, CPU)


@pytest.mark.parametrize(
    ("patient", "tick", "tests", "happened", "cost", "values"),
    [
        (0, 2, [True, False], True, 1 + 2, [7, NAN, NAN]),
        (0, 2, [False, True], True, 1 + 5, [NAN, NAN, 3]),
        (0, 2, [True, True], True, 1 + 2 + 5, [7, NAN, 3]),
        (0, 2, [False, False], True, 0.5, [NAN, NAN, NAN]),
        (1, 2, [False, True], True, 1 + 5, [NAN, NAN, NAN]),  # an empty result is charged too
        (1, 4, [True, False], True, 1 + 2, [NAN, 1, NAN]),  # the last day of follow-up
        (1, 5, [True, False], False, 0, [NAN, NAN, NAN]),
        (0, 10, [True, True], False, 0, [NAN, NAN, NAN]),
        (0, 13, [False, False], False, 0, [NAN, NAN, NAN]),
    ],
)
def test_visit_cost_and_results(patient, tick, tests, happened, cost, values):
    simulator = build_simulator()
    arguments = (torch.tensor([argument]) for argument in (patient, tick, tests))
    visit = simulator.simulate_visit(*arguments, simulator.limits.create_initial_state(1))
    assert (visit.happened.item(), visit.cost.item()) == (happened, cost)
    np.testing.assert_array_equal(visit.results.values[0], values)


def test_admission_takes_only_the_at_start_tests():
    assert build_simulator().simulate_admission(torch.tensor([0])).cost.item() == 0
    visit = build_simulator(at_start=["iron"]).simulate_admission(torch.tensor([0]))
    assert visit.cost.item() == 1 + 5
    np.testing.assert_array_equal(visit.results.values[0], [NAN, NAN, 3])
