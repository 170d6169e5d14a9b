import numpy as np
import pytest
import torch
from builders import (
    build_cohort,
    build_rules,
    build_unscaled_tensors,
    build_untrained_networks,
    generate_random_rows,
)

from ras.envs.cohort_tensors import compute_time_weights, with_label_target
from ras.policies.fixed_schedules import make_no_visit_policy
from ras.rollouts.outcomes import evaluate_policies


def test_time_weights_average_over_each_follow_up():
    weights = compute_time_weights(np.array([4, 2.5, 0]), np.arange(5.0))
    np.testing.assert_allclose(weights, [[0.25] * 4 + [0], [0.4, 0.4, 0.2, 0, 0], [1, 0, 0, 0, 0]])


def test_label_target_replaces_the_divergence_with_the_log_loss():
    rules = build_rules()
    cohort = build_cohort(rules, generate_random_rows(2), [10, 10], labels=np.array([[0], [1]]))
    predictor, _ = build_untrained_networks(rules)
    predictor.output.weight.data.zero_()
    predictor.output.bias.data[:2] = torch.tensor([0.8, 0.2]).log()
    patients = with_label_target(build_unscaled_tensors(rules, cohort), cohort)
    outcomes = evaluate_policies(patients, predictor, patients.get_indices(), make_no_visit_policy())
    assert outcomes.divergence[0].tolist() == pytest.approx([-np.log(0.8), -np.log(0.2)])
