import numpy as np
import pytest

from ras.config.compose import compose_train_settings
from ras.envs.cohort_splits import CohortSplits


def test_synthetic_patients_follow_the_published_definition():
    env = compose_train_settings().env
    cohort = CohortSplits(env, 0).get_test_cohort()
    x0, x1, x2, x3 = cohort.records.value.reshape(20_000, 4, 20).transpose(1, 0, 2)
    assert (x0[:, 0].std(), x1[:, 0].std()) == pytest.approx((0.01, 0.1), rel=0.03)
    assert x1[:, -1].mean() == pytest.approx(0.34 * (1 + np.exp(-2)), abs=0.01)  # E speed * E (2 - onset)+
    assert (x2**2 + x3**2).mean() == pytest.approx(1.02, abs=0.01)
    np.testing.assert_allclose(cohort.true_risk[..., 1], np.exp(-3 * (1 - x0) ** 2), rtol=1e-5)
    assert cohort.labels.mean() == pytest.approx(cohort.true_risk[..., 1].mean(), abs=0.002)
    # Tick 3 is time 0.15, which lies between the second and third of the 20 points.
    np.testing.assert_allclose(cohort.results(env)[:, 3, 1], 0.575 * x1[:, 1] + 0.425 * x1[:, 2], atol=1e-9)


def test_development_split_has_80_percent_of_the_patients_and_none_of_the_test_patients():
    env = compose_train_settings(["env.patients=2000", "env.test_patients=2000"]).env
    training, validation = CohortSplits(env, 0).get_development_split()
    assert len(training) + len(validation) == pytest.approx(1600, abs=50)
    assert not np.isin(CohortSplits(env, 0).get_test_cohort().records.value, training.records.value).any()
