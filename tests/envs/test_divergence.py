import math

import pytest
import torch

from ras.envs.divergence import compute_divergence


def test_divergence_matches_closed_form_values():
    negative, positive, uniform = torch.tensor([[1.0, 0], [0, 1], [0.5, 0.5]])
    assert compute_divergence(uniform, uniform) == 0
    assert compute_divergence(negative, positive).item() == pytest.approx(2 * math.log(2))
    expected = math.log(4 / 3) + math.log(2 / 3) / 2 + math.log(2) / 2
    assert compute_divergence(negative, uniform).item() == pytest.approx(expected)
