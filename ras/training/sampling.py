"""Weighted sampling that never synchronises with a GPU, in time logarithmic in the cohort size."""

import torch
from torch import Tensor


def sample_indices(cumulative_weights: Tensor, shape: tuple[int, ...], stratified: bool = False) -> Tensor:
    """Sample indices along the last dimension of `cumulative_weights`; weight 0 is never sampled.

    `stratified` takes one sample from each of `shape[-1]` strata of equal probability.
    """
    quantile = 1 - torch.rand(shape, dtype=cumulative_weights.dtype, device=cumulative_weights.device)
    if stratified:
        quantile = (quantile + torch.arange(shape[-1], device=quantile.device)) / shape[-1]
    return torch.searchsorted(cumulative_weights, quantile * cumulative_weights[..., -1:])
