"""The reference on drawn paths: the risk if every test had been taken at every tick so far."""

import torch
from torch import Tensor

from ras.config.rules import Rules
from ras.data.features import count_features
from ras.models.reference import ReferenceEnsemble

DECAY_TIMES = (1 / 24, 1 / 8, 1 / 3, 10.0)  # of the moving averages, as fractions of the horizon
MEMBER_COUNT = 2
WIDTH = 48


def count_path_features(rules: Rules) -> int:
    return len(DECAY_TIMES) * rules.priced_column_count + count_features(rules, rules.free_column_count)


def build_path_reference(rules: Rules) -> ReferenceEnsemble:
    return ReferenceEnsemble(rules, WIDTH, MEMBER_COUNT, count_path_features(rules))


def build_averaging_weights(times: Tensor) -> Tensor:
    """Return [tick, decay time, earlier tick]: causal exponential moving averages over `times` [tick]."""
    age = (times[:, None] - times)[:, None]
    return (-age / times.new_tensor(DECAY_TIMES)[:, None]).masked_fill(age < 0, -torch.inf).softmax(dim=2)


def compute_path_features(averaging_weights: Tensor, paths: Tensor, free_features: Tensor) -> Tensor:
    """Return [row, query, feature].

    Args:
        averaging_weights: The rows of `build_averaging_weights` for the queried ticks; broadcasts to
            [row, query, decay time, tick].
        paths: Scaled results, shape [row, tick, priced column].
        free_features: Shape [row, query, feature].
    """
    averages = averaging_weights.flatten(-3, -2) @ paths
    return torch.cat([averages.view(*free_features.shape[:2], -1), free_features], dim=2)
