"""How far a risk is from its target. The class dimension is last, and is summed over."""

import torch
from torch import Tensor


def compute_divergence(reference: Tensor, risk: Tensor) -> Tensor:
    """Return KL(p || m) + KL(q || m) in nats, where m is the mean of `reference` p and `risk` q."""
    p, q = reference.clamp(min=1e-12), risk.clamp(min=1e-12)
    m = (p + q) / 2
    return (p * (p / m).log() + q * (q / m).log()).sum(dim=-1).clamp(min=0)


def compute_log_loss(one_hot_labels: Tensor, risk: Tensor) -> Tensor:
    return -(one_hot_labels * risk.clamp(min=1e-12).log()).sum(dim=-1)


def compute_kl(reference: Tensor, log_risk: Tensor) -> Tensor:
    """Return KL(reference || risk), whose minimiser is a calibrated risk."""
    return (torch.xlogy(reference, reference) - reference * log_risk).sum(dim=-1)
