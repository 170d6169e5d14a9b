import numpy as np
import pytest
import torch
from builders import build_cohort, build_env, build_rules, build_unscaled_tensors, build_untrained_networks

from ras.models.action_distribution import Action


class FormulaResults:
    """A `ResultProvider` whose value is 100 * patient + 10 * tick + priced column."""

    def get_values(self, patient, tick):
        return (100 * patient + 10 * tick)[..., None] + torch.arange(3.0)


@pytest.mark.parametrize(("turnaround", "expected"), [(0, [42, 142]), (2, [22, 122])])
def test_custom_provider_supplies_the_bought_values_as_of_the_order_tick(turnaround, expected):
    iron = {"price": 5, "variables": ["iron"], "turnaround": turnaround}
    rules = build_rules(tests=build_rules().tests | {"iron": iron})
    patients = build_unscaled_tensors(rules, build_cohort(rules, [], [10, 10]), provider=FormulaResults())
    env = build_env(patients, build_untrained_networks(rules)[0])
    order_iron = Action(torch.tensor([2, 2]), torch.tensor([[False, True]] * 2))
    state, _ = env.reset(torch.arange(2))
    state, _ = env.step(state, order_iron)
    _, visit = env.step(state, order_iron)  # at tick 4
    np.testing.assert_array_equal(visit.results.values, [[np.nan, np.nan, value] for value in expected])
