"""The generative patient model: a mixture of factor analysers over whole trajectories.

Each column, after a learned monotone transform,
is a piecewise linear path plus white noise. The path's values at its knots are

    mean + loadings @ factors + residual_loadings @ residuals,

where the factors are shared by all columns and follow a Gaussian mixture with unit covariance,
and the standard
normal residuals belong to one column. The likelihood of a record and its posterior are exact. Maximising that
likelihood is consistent if the clinicians' orders depend only on what was recorded. No label
enters the model.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from ras.config.train import PatientModelSettings
from ras.data.scaling import NORMAL_SCORES
from ras.models.record_statistics import SEGMENT_PROBABILITIES, VALUE_KNOTS

MIN_NOISE = 0.05  # keeps the float32 elimination stable
MIXTURE_SCALE = 3.0  # lets the mixture's parameters move faster than the loadings, at one learning rate
ROUGHNESS_PENALTY = 0.1  # a weak prior towards constant paths, for columns with few records


class _Posterior(NamedTuple):
    log_joint: Tensor  # [patient, component]
    whitening: Tensor  # [patient, factor, factor]: the inverse Cholesky factor of the factors' precision
    whitened_means: Tensor  # [patient, factor, component]
    residual_rows: Tensor  # [patient, column, residual, residual + factor + 1]: rows of the Cholesky factor


class PatientModel(nn.Module):
    """Its `gram` arguments come from `compute_gram_matrices`, with `time_knots`."""

    time_knots: Tensor  # [column, knot], in the environment's unit
    replicate_quantiles: Tensor  # [column, quantile] of its samples at recorded times; see `sample_results`
    cosine_basis: Tensor
    segment_widths: Tensor
    segment_probabilities: Tensor

    def __init__(self, column_count: int, settings: PatientModelSettings) -> None:
        super().__init__()
        knot_count, self.factor_count, self.residual_count = (
            settings.knots,
            settings.factors,
            settings.residuals,
        )
        self.mean = nn.Parameter(torch.zeros(column_count, knot_count, 1))
        self.loadings = nn.Parameter(
            torch.randn(column_count, knot_count, self.factor_count) * 0.3 / self.factor_count**0.5
        )
        self.residual_loadings = nn.Parameter(
            0.5 * torch.eye(knot_count, self.residual_count).repeat(column_count, 1, 1)
        )
        self.log_noise = nn.Parameter(torch.full((column_count,), -0.8))
        self.transform_slopes = nn.Parameter(torch.zeros(column_count, len(VALUE_KNOTS) - 1))
        self.component_means = nn.Parameter(
            torch.randn(settings.components, self.factor_count) / MIXTURE_SCALE
        )
        self.component_logits = nn.Parameter(torch.zeros(settings.components))
        self.register_buffer("time_knots", torch.zeros(column_count, knot_count))
        self.register_buffer("replicate_quantiles", torch.zeros(column_count, len(NORMAL_SCORES)))
        # Parameters are cosine coefficients, damped by frequency, so that smooth paths are learned first.
        frequency = torch.arange(knot_count)
        constants = {
            "cosine_basis": torch.cos(math.pi * torch.linspace(0, 1, knot_count)[:, None] * frequency)
            / (1 + frequency),
            "segment_widths": torch.tensor(VALUE_KNOTS).diff().float(),
            "segment_probabilities": torch.tensor(SEGMENT_PROBABILITIES).float(),
        }
        for name, constant in constants.items():
            self.register_buffer(name, constant, persistent=False)

    def compute_log_likelihood(self, gram: Tensor) -> Tensor:
        """Return [patient], up to a constant."""
        return self._infer_posterior(gram).log_joint.logsumexp(dim=1)

    def compute_penalty(self) -> Tensor:
        """Return the negative log prior of the parameters, up to a constant."""
        coefficients = torch.cat([self.mean, self.loadings, self.residual_loadings], dim=2)
        return ROUGHNESS_PENALTY * coefficients[:, 1:].square().sum()

    @torch.no_grad()
    def sample_paths(
        self, gram: Tensor, time_basis: Tensor, draw_count: int, generator: torch.Generator
    ) -> Tensor:
        """Sample new measurements of the last columns from the posterior, on the transformed scale.

        Args:
            time_basis: From `build_time_basis`, shape [sampled column, time, knot].

        Returns:
            Shape [sampled column, patient, draw, time].
        """

        def sample_normal(*shape: int) -> Tensor:
            return torch.randn(shape, generator=generator, device=gram.device)

        posterior, columns = self._infer_posterior(gram), slice(-len(time_basis), None)
        component = torch.multinomial(
            posterior.log_joint.softmax(dim=1), draw_count, True, generator=generator
        )
        whitened = posterior.whitened_means.take_along_dim(component[:, None], dim=2)
        factors = (posterior.whitening.mT @ (whitened + sample_normal(*whitened.shape)))[:, None]
        triangle, coupling, data_term = posterior.residual_rows[:, columns].split_with_sizes(
            [self.residual_count, self.factor_count, 1], dim=3
        )
        right_side = data_term - coupling @ factors
        residuals = torch.linalg.solve_triangular(
            triangle, right_side + sample_normal(*right_side.shape), upper=True
        )
        coefficients = (
            self.mean[columns]
            + self.loadings[columns] @ factors
            + self.residual_loadings[columns] @ residuals
        )
        paths = torch.einsum("ctk,pckd->cpdt", time_basis @ self.cosine_basis, coefficients)
        return paths + self._get_noise()[columns, None, None, None] * sample_normal(*paths.shape)

    def _get_noise(self) -> Tensor:
        return self.log_noise.exp() + MIN_NOISE

    def _compute_transform(self) -> Tensor:
        """Return the transformed value [column, value knot]. Its expected log-Jacobian is held at 0."""
        log_slopes = self.transform_slopes.tanh()
        log_slopes = log_slopes - (log_slopes @ self.segment_probabilities)[:, None]
        values = functional.pad((log_slopes.exp() * self.segment_widths).cumsum(dim=1), (1, 0))
        return values - values[:, 2:3]  # 0 at the median

    def _infer_posterior(self, gram: Tensor) -> _Posterior:
        """Eliminate each column's residuals from the normal equations, and then the shared factors."""
        patient_count, column_count, basis_size, _ = gram.shape
        residual_count, factor_count, noise = self.residual_count, self.factor_count, self._get_noise()
        # From the basis to the regressors [residuals, factors] and the centred value, in units of the noise.
        time_rows = self.cosine_basis @ torch.cat([self.residual_loadings, self.loadings, -self.mean], dim=2)
        value_rows = functional.pad(self._compute_transform()[..., None], (residual_count + factor_count, 0))
        design = torch.cat([time_rows, value_rows], dim=1) / noise[:, None, None]
        products = torch.bmm(gram.transpose(0, 1).flatten(1, 2), design).view(
            column_count, patient_count, basis_size, -1
        )
        residual_equations = torch.einsum("cbr,cpbx->rpcx", design[..., :residual_count], products)
        equations = design[..., residual_count:].flatten(0, 1).T @ products[..., residual_count:].transpose(
            0, 1
        ).flatten(1, 2)

        # A Cholesky factorisation by hand: LAPACK is slow on this many tiny matrices.
        rows: list[Tensor] = []
        log_determinant, identity = (
            gram.new_zeros(patient_count),
            torch.eye(design.shape[2], device=gram.device),
        )
        for index, equation in enumerate(residual_equations):
            row = equation + identity[index]
            for previous in rows:
                row = row - previous[..., index, None] * previous
            pivot = row[..., index, None].clamp(min=1)
            log_determinant = log_determinant + pivot.log().sum(dim=(1, 2))
            rows.append(row * pivot.rsqrt())
        residual_rows = torch.stack(rows, dim=2)
        eliminated = residual_rows[..., residual_count:].flatten(1, 2)
        equations = (equations - eliminated.mT @ eliminated).double()

        identity = identity[:factor_count, :factor_count].double()
        cholesky = torch.linalg.cholesky(equations[:, :-1, :-1] + identity)
        whitening = torch.linalg.solve_triangular(cholesky, identity, upper=False).float()
        log_determinant = log_determinant + 2 * cholesky.diagonal(dim1=1, dim2=2).log().sum(dim=1).float()
        means, equations = MIXTURE_SCALE * self.component_means, equations.float()
        whitened_means = whitening @ means.T + whitening @ equations[:, :-1, -1:]
        knot_count = self.time_knots.shape[1]
        record_count = gram[:, :, :knot_count, :knot_count].sum(dim=(2, 3))
        shared_term = (equations[:, -1, -1] + log_determinant) / 2 + record_count @ noise.log()
        component_term = (whitened_means.square().sum(dim=1) - means.square().sum(dim=1)) / 2
        log_prior = (MIXTURE_SCALE * self.component_logits).log_softmax(dim=0)
        return _Posterior(
            log_prior + component_term - shared_term[:, None], whitening, whitened_means, residual_rows
        )
