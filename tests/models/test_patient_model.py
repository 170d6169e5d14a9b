"""The patient model's likelihood and posterior, against dense Gaussian formulas."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from builders import CPU, build_records
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import logsumexp, softmax
from scipy.stats import multivariate_normal

from ras.config.compose import compose_train_settings
from ras.data.scaling import NORMAL_SCORES, Scaler
from ras.metrics.result_source import compute_crps, is_covered
from ras.models.patient_model import MIN_NOISE, MIXTURE_SCALE, PatientModel
from ras.models.record_statistics import build_time_basis, compute_gram_matrices, fit_time_knots
from ras.torch_state import use_seed

SETTINGS = replace(compose_train_settings().patient_model, knots=3, factors=2, components=3, residuals=2)
TIME_KNOTS = np.array([[0.0, 4, 10], [0, 5, 8]])
IDENTITY = Scaler(*[np.tile(NORMAL_SCORES, (2, 1))] * 2)  # a value is its own normal score
ROWS = st.lists(
    st.tuples(st.just(0), st.integers(0, 1), st.floats(0, 10), st.floats(-2, 2)), min_size=1, max_size=8
)


@pytest.fixture(scope="module")
def model():
    with use_seed(0, CPU):
        model = PatientModel(2, SETTINGS).requires_grad_(False)
        for parameter in (model.mean, model.residual_loadings, model.log_noise, model.component_logits):
            parameter.add_(0.3 * torch.randn_like(parameter))
        model.loadings.mul_(3)
    return model


def build_gram(records):
    return torch.from_numpy(compute_gram_matrices(records, 1, IDENTITY, TIME_KNOTS))


def compute_dense_prior(model, columns, times):
    """Return the log weights, the means [component, row] and the covariance of measurements."""
    basis = build_time_basis(times, TIME_KNOTS)[columns, np.arange(len(times))] @ model.cosine_basis.numpy()
    mean, shared, residual = (
        np.einsum("rk,rkx->rx", basis, parameter.numpy()[columns])
        for parameter in (model.mean, model.loadings, model.residual_loadings)
    )
    noise = np.diag((model.log_noise.exp().numpy()[columns] + MIN_NOISE) ** 2)
    covariance = shared @ shared.T + residual @ residual.T * (columns[:, None] == columns) + noise
    log_weights = (MIXTURE_SCALE * model.component_logits).log_softmax(dim=0).numpy()
    return log_weights, mean.T + MIXTURE_SCALE * model.component_means.numpy() @ shared.T, covariance


@given(rows=ROWS)
def test_the_likelihood_is_that_of_the_dense_gaussian_mixture(model, rows):
    records = build_records(rows)
    log_weights, means, covariance = compute_dense_prior(model, records.column, records.time)
    log_densities = [multivariate_normal(mean, covariance).logpdf(records.value) for mean in means]
    expected = logsumexp(log_weights + log_densities) + len(records) / 2 * np.log(2 * np.pi)
    assert model.compute_log_likelihood(build_gram(records)).item() == pytest.approx(expected, abs=2e-3)


def test_samples_have_the_posterior_mean_and_covariance(model):
    records, times = build_records([(0, 0, 1, 1.2), (0, 1, 2, -0.5), (0, 1, 7, 0.8)]), np.array([3.0, 9.0])
    log_weights, means, covariance = compute_dense_prior(
        model, np.append(records.column, [1, 1]), np.append(records.time, times)
    )
    gain = covariance[3:, :3] @ np.linalg.inv(covariance[:3, :3])
    log_densities = [
        multivariate_normal(mean[:3], covariance[:3, :3]).logpdf(records.value) for mean in means
    ]
    weights, component_means = (
        softmax(log_weights + log_densities),
        means[:, 3:] + (records.value - means[:, :3]) @ gain.T,
    )
    expected_mean = weights @ component_means
    spread = component_means - expected_mean
    expected_covariance = covariance[3:, 3:] - gain @ covariance[:3, 3:] + spread.T * weights @ spread

    time_basis = torch.tensor(build_time_basis(times, TIME_KNOTS[1:])).float()
    samples = model.sample_paths(build_gram(records), time_basis, 40_000, torch.Generator().manual_seed(0))[
        0, 0
    ]
    np.testing.assert_allclose(samples.mean(dim=0), expected_mean, atol=0.02)
    np.testing.assert_allclose(samples.T.cov(), expected_covariance, atol=0.03)


def test_a_patient_without_records_has_the_likelihood_one(model):
    assert model.compute_log_likelihood(build_gram(build_records([]))).item() == pytest.approx(0, abs=1e-5)


def test_a_path_is_constant_beyond_the_recorded_times():
    knots = fit_time_knots(build_records([(0, 0, 2, 0), (0, 0, 4, 0), (0, 1, 0, 0)]), 2, 3)
    assert knots.tolist() == [[2, 3, 4], [0, 0, 0]]
    basis = build_time_basis(np.array([0.0, 2.5, 9]), knots)
    assert basis[0].tolist() == [[1, 0, 0], [0.5, 0.5, 0], [0, 0, 1]]
    assert (basis[1] == basis[1, 0]).all()


def test_crps_and_coverage_by_hand():
    # The mean distance to 1 is 4/3, and the pairs' mean distance is 8/3.
    assert compute_crps(np.array([[0.0, 1, 4], [3, 3, 3]]), np.array([1.0, 1])) == pytest.approx([0, 2])
    assert is_covered(np.tile(np.arange(19.0), (3, 1)), np.array([-0.1, 0, 18.1])).tolist() == [
        False,
        True,
        False,
    ]
