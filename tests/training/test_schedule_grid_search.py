import math

import numpy as np

from ras.config.compose import compose_train_settings
from ras.training.schedule_grid_search import find_price_range

SETTINGS = compose_train_settings().grid_search


def test_price_range_spans_the_break_even_prices_of_the_first_and_last_plan():
    min_price, max_price = find_price_range(np.array([0, 1, 101.0]), np.array([0.3, 0.2, 0.1]), 1, SETTINGS)
    assert min_price < 1 / 0.1
    assert 100 / 0.1 < max_price < 1.2 * 100 / 0.1


def test_price_range_is_finite_if_no_plan_reduces_the_divergence():
    min_price, max_price = find_price_range(np.array([0, 1.0]), np.array([0.1, 0.1]), 1, SETTINGS)
    assert 0 < min_price < max_price < math.inf
