"""The CVaR objective, and the weight that it gives each patient."""

from dataclasses import dataclass

import torch
from torch import Tensor


def compute_tail_membership(values: Tensor, alpha: float, sample_weights: Tensor | None = None) -> Tensor:
    """Return the fraction of each patient that lies in the worst `alpha` of the total weight.

    Args:
        values: Losses, shape [..., patient].
        sample_weights: The same shape; by default all 1.
    """
    sample_weights = torch.ones_like(values) if sample_weights is None else sample_weights
    order = values.argsort(dim=-1, descending=True, stable=True)
    sorted_weights = sample_weights.gather(-1, order)
    remaining = alpha * sample_weights.sum(dim=-1, keepdim=True) - (
        sorted_weights.cumsum(dim=-1) - sorted_weights
    )
    return torch.zeros_like(values).scatter(-1, order, (remaining / sorted_weights).clamp(0, 1))


def compute_cvar(values: Tensor, alpha: float) -> Tensor:
    """Return the mean over the worst `alpha` fraction of the last dimension."""
    return (compute_tail_membership(values, alpha) * values).mean(dim=-1) / alpha


def compute_leave_one_out_mean(values: Tensor, dim: int) -> Tensor:
    return (values.sum(dim=dim, keepdim=True) - values) / (values.shape[dim] - 1)


@dataclass(frozen=True)
class CVaRObjective:
    """(1 - mix) * mean + mix * CVaR at level alpha."""

    alpha: float
    mix: float

    def __call__(self, values: Tensor, sample_weights: Tensor | None = None) -> Tensor:
        """Reduce `values` [..., patient] to [...]."""
        sample_weights = (
            torch.ones_like(values) if sample_weights is None else sample_weights.expand_as(values)
        )
        weights = (
            self.compute_weights(compute_tail_membership(values, self.alpha, sample_weights)) * sample_weights
        )
        return (weights * values).sum(dim=-1) / sample_weights.sum(dim=-1)

    def compute_weights(self, tail_membership: Tensor) -> Tensor:
        """Return each patient's weight in the objective; it is 1 under the plain mean."""
        return 1 - self.mix + self.mix * tail_membership / self.alpha

    def estimate_tail_membership(self, deficiency: Tensor, sample_weights: Tensor) -> Tensor:
        """Return to what degree each episode belongs to a patient in the tail.

        An episode's patient is ranked by the mean of the *other* replays, so that the episode's own sampling
        noise cannot put it in the tail.

        Args:
            deficiency: Shape [level, patient, replay], as is the result.
            sample_weights: Importance weights, shape [level, patient].
        """
        if self.alpha == 1:
            return torch.ones_like(deficiency)
        mean = deficiency.mean(dim=2)
        is_outside = compute_tail_membership(mean, self.alpha, sample_weights) == 0
        value_at_risk = mean.masked_fill(is_outside, torch.inf).amin(dim=1)
        in_tail = (compute_leave_one_out_mean(deficiency, dim=2) >= value_at_risk[:, None, None]).float()
        # Whole patients rarely sum to exactly `alpha`, so renormalise.
        tail_fraction = (in_tail.mean(dim=2) * sample_weights).sum(dim=1) / sample_weights.sum(dim=1)
        return in_tail * (self.alpha / tail_fraction.clamp(min=1e-9))[:, None, None]
