"""Layers that several networks share."""

from itertools import pairwise

import torch
from torch import Tensor, nn


def apply_transposed(layer: nn.Linear, hidden: Tensor) -> Tensor:
    """Apply `layer` to `hidden` [..., width], and return [output, ...].

    A CPU vectorises along the last dimension, so operations on a few outputs are several times faster with
    the batch there.
    """
    outputs = torch.addmm(layer.bias[:, None], layer.weight, hidden.flatten(0, -2).T)
    return outputs.view(len(outputs), *hidden.shape[:-1])


def build_mlp(*sizes: int) -> nn.Sequential:
    """Return linear layers between consecutive `sizes`, each followed by a ReLU."""
    pairs = pairwise(sizes)
    return nn.Sequential(*(layer for pair in pairs for layer in (nn.Linear(*pair), nn.ReLU(inplace=True))))


def build_output_head(width: int, output_count: int) -> nn.Linear:
    """Return a linear layer whose outputs start near 0."""
    head = nn.Linear(width, output_count)
    nn.init.normal_(head.weight, std=0.01)
    nn.init.zeros_(head.bias)
    return head


class ObservationNormaliser(nn.Module):
    """Standardises and clips observations with statistics that are fitted once."""

    shift: Tensor
    scale: Tensor

    def __init__(self, size: int) -> None:
        super().__init__()
        self.register_buffer("shift", torch.zeros(size))
        self.register_buffer("scale", torch.ones(size))

    def fit(self, observations: Tensor) -> None:
        """Take the mean and the standard deviation from `observations` [row, feature]."""
        self.scale.copy_(1 / observations.std(dim=0).clamp(min=0.2))
        self.shift.copy_(-observations.mean(dim=0) * self.scale)

    def forward(self, observation: Tensor) -> Tensor:
        return torch.addcmul(self.shift, observation, self.scale).clamp_(-8, 8)
