from dataclasses import replace

import pytest
import torch
from builders import (
    PULSE,
    build_cohort,
    build_pulse_predictor,
    build_rules,
    build_unscaled_tensors,
    build_untrained_networks,
    generate_random_rows,
)

from ras.envs.divergence import compute_divergence
from ras.policies.actor_policy import make_actor_policies
from ras.policies.fixed_schedules import RegularSchedule, make_plan_policies
from ras.rollouts.outcomes import evaluate_policies

RULES = build_rules()


def test_deficiency_is_the_cost_plus_the_priced_mean_divergence():
    # Without a pulse the predicted risk is 0.5. The reference is 0.5 until day 2, and then 1.
    patients = build_unscaled_tensors(RULES, build_cohort(RULES, [], [10, 4]), risk=[0.5] * 2 + [1.0] * 9)
    policies = make_plan_policies([RegularSchedule(3, 3, (0,)).to_plan(RULES)])
    outcomes = evaluate_policies(patients, build_pulse_predictor(RULES), patients.get_indices(), policies)
    divergence = compute_divergence(torch.tensor([0.0, 1]), torch.tensor([0.5, 0.5])).item()
    expected = [3 * 3 + 100 * divergence * 8 / 10, 3 + 100 * divergence * 2 / 4]
    assert outcomes.compute_deficiency(torch.tensor([100.0]))[0].tolist() == pytest.approx(expected)


def test_records_and_reference_after_follow_up_change_no_outcome():
    predictor, actor = build_untrained_networks(RULES)
    policies, rows = make_actor_policies(actor, torch.tensor([0.5])), generate_random_rows(1)
    original = build_unscaled_tensors(RULES, build_cohort(RULES, rows, [6]))
    altered = build_unscaled_tensors(RULES, build_cohort(RULES, [*rows, (0, PULSE, 6.5, 9)], [6]))
    altered = replace(altered, reference=altered.reference * (torch.arange(11) <= 6)[:, None])
    expected, actual = (
        evaluate_policies(patients, predictor, patients.get_indices(), policies)
        for patients in (original, altered)
    )
    torch.testing.assert_close(actual, expected)
