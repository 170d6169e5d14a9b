"""An exactly solvable problem whose optimal policies for the mean and for the CVaR differ.

A free pulse separates two groups. The prevalence is 1/2 in the minority and 1/12 in the majority. One iron
test (price 5, fee 1) reveals the label and nothing else is informative, so a policy reduces to the day, if
any, on which each group is tested.
"""

from dataclasses import replace
from itertools import product

import numpy as np
import pytest
import torch
from builders import (
    CPU,
    IRON,
    PULSE,
    build_cohort,
    build_development_split,
    build_env,
    build_rules,
    build_train_settings,
)
from scipy.special import rel_entr

from ras.policies.actor_policy import make_actor_policies
from ras.rollouts.collection import run_policy_set
from ras.training.context import build_training_context
from ras.training.fit_policy import fit_policy
from ras.training.logger import TrainingLogger

RULES = build_rules(horizon=5, wait={"min": 1, "max": 5, "step": 1}, empty_visit_fee=0)
WEIGHT, NEVER, PATIENT_COUNT = 5.5, 5, 1500
IS_MINORITY = np.arange(PATIENT_COUNT) < 300
IS_ILL = np.arange(PATIENT_COUNT) % np.where(IS_MINORITY, 2, 12) == 0


def find_optimal_days(alpha):
    """Return the test days of the minority and the majority, by exhaustive search."""
    prevalence = np.where(IS_MINORITY, 1 / 2, 1 / 12)
    label, prior = np.stack([IS_ILL, ~IS_ILL]), np.stack([prevalence, 1 - prevalence])
    divergence = (rel_entr(label, (label + prior) / 2) + rel_entr(prior, (label + prior) / 2)).sum(axis=0)

    def compute_cvar(days):
        day = np.where(IS_MINORITY, *days)
        return np.sort(6 * (day < NEVER) + WEIGHT * day * divergence)[-round(alpha * PATIENT_COUNT) :].mean()

    return min(product(range(1, NEVER + 1), repeat=2), key=compute_cvar)


@pytest.fixture(scope="module")
def context():
    rows = [
        (patient, column, 0, values[patient])
        for patient in range(PATIENT_COUNT)
        for column, values in [(PULSE, IS_MINORITY), (IRON, IS_ILL)]
    ]
    split = build_development_split(build_cohort(RULES, rows, [5] * PATIENT_COUNT, labels=IS_ILL[:, None]), 0)
    return build_training_context(split, build_train_settings(RULES), CPU, TrainingLogger())


@pytest.mark.parametrize(("alpha", "optimal_days"), [(1, (1, NEVER)), (0.1, (1, 1))])
def test_training_finds_the_optimal_policy_for_the_mean_and_for_the_cvar(context, alpha, optimal_days):
    assert find_optimal_days(alpha) == optimal_days
    settings = replace(build_train_settings(RULES, f"policy.cover=[{WEIGHT}]"), alpha=alpha, mix=1.0)
    actor, front = fit_policy(context, settings, TrainingLogger())
    policies = make_actor_policies(actor, torch.tensor([front.get_level(WEIGHT)]))
    rollout = run_policy_set(build_env(context.validation, context.models.predictor), policies)

    day = np.where(IS_MINORITY[context.split.validation.ids], *optimal_days)
    expected = np.zeros((len(day), 6, 2), dtype=bool)
    expected[np.arange(len(day)), day, 1] = day < NEVER
    np.testing.assert_array_equal(rollout.tabulate_orders(), expected)
