import pytest
import torch
from builders import CPU

from ras.torch_state import use_seed
from ras.training.sampling import sample_indices

CUMULATIVE_WEIGHTS = torch.tensor([0.0, 1, 0, 3, 0]).cumsum(dim=0)


def test_frequencies_follow_the_weights_and_weight_zero_is_never_sampled():
    with use_seed(0, CPU):
        frequencies = sample_indices(CUMULATIVE_WEIGHTS, (40_000,)).bincount(minlength=5) / 40_000
    assert frequencies[::2].tolist() == [0, 0, 0]
    assert frequencies[1::2].tolist() == pytest.approx([0.25, 0.75], abs=0.01)


def test_stratified_samples_have_exact_frequencies():
    with use_seed(0, CPU):
        indices = sample_indices(CUMULATIVE_WEIGHTS.repeat(50, 1), (50, 4), stratified=True)
    assert indices.tolist() == [[1, 3, 3, 3]] * 50
