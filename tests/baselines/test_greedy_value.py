import pytest
import torch

from ras.baselines.greedy_value import select_tests_greedily


@pytest.mark.parametrize(
    ("loss", "expected"), [(3, [0, 0]), (5, [0, 0]), (7, [1, 0]), (20, [0, 1]), (100, [1, 1])]
)
def test_selected_tests_gain_more_than_their_prices_and_the_fee(loss, expected):
    residual_fractions, prices = torch.tensor([[0.5, 0.1]]), torch.tensor([2.0, 5])
    selected = select_tests_greedily(torch.tensor([float(loss)]), residual_fractions, prices, fee=1)
    assert selected[0].tolist() == expected
