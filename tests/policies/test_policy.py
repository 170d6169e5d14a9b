from dataclasses import replace

import pytest
import torch
from builders import PULSE, build_cohort, build_pulse_predictor, build_rules, build_unscaled_tensors

from ras.models.action_distribution import Action
from ras.policies.policy import PolicySet
from ras.rollouts.outcomes import evaluate_policies


class ThresholdPolicy:
    """A `Policy` that visits every third day, and orders iron if the risk exceeds its threshold."""

    def __init__(self, env, thresholds):
        self.env, self.thresholds = env, torch.tensor(thresholds)

    def __call__(self, state):
        is_high_risk = (
            self.env.compute_risk(state)[:, 1] > self.thresholds[state.episode % len(self.thresholds)]
        )
        return Action(torch.full_like(state.tick, 3), torch.tensor([False, True]) & is_high_risk[:, None])


@pytest.mark.parametrize("static_shapes", [False, True])
def test_custom_policy_set_is_evaluated_per_policy_and_patient(static_shapes):
    rules = build_rules()
    cohort = build_cohort(rules, [(0, PULSE, 0, 1), (1, PULSE, 0, -1)], follow_up=[4, 10])
    patients = replace(build_unscaled_tensors(rules, cohort), static_shapes=static_shapes)
    policies = PolicySet(3, lambda env: ThresholdPolicy(env, [0.4, 0.6, 0.8]))
    outcomes = evaluate_policies(patients, build_pulse_predictor(rules), patients.get_indices(), policies)
    # The patients have risks of 0.73 and 0.5, and 1 and 3 visits, which cost 6 with iron and 0.5 without.
    assert outcomes.cost.tolist() == [[6, 3 * 6], [6, 3 * 0.5], [0.5, 3 * 0.5]]
