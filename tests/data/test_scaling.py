import numpy as np
import pytest
from builders import build_records

from ras.data.scaling import Scaler

FIRST_COLUMN = np.array(0)


def fit_scaler(values):
    return Scaler.fit(build_records([(patient, 0, 0, value) for patient, value in enumerate(values)]), 1)


def test_scaling_is_unit_invariant_monotonic_and_bounded():
    values = np.append(np.random.default_rng(0).lognormal(size=2000), 1e9)
    queries = np.array([0.5, 1, 2, 1e9, np.nan])
    scaled, converted = (fit_scaler(unit * values).scale(unit * queries, FIRST_COLUMN) for unit in (1, 88.4))
    np.testing.assert_allclose(scaled, converted)
    assert (np.diff(scaled[:4]) > 0).all()
    assert scaled[3] < 6
    assert np.isnan(scaled[4])


@pytest.mark.parametrize(
    "level_counts", [(9999, 1), (9980, 20), (20, 9980), (5, 9990, 5), (5000, 4990, 10), (10, 4990, 5000)]
)
def test_rare_level_has_a_distinct_score(level_counts):
    levels = np.arange(len(level_counts), dtype=float)
    assert np.diff(fit_scaler(levels.repeat(level_counts)).scale(levels, FIRST_COLUMN)).min() > 1


def test_constant_or_absent_variable_scales_to_zero():
    scaler = Scaler.fit(build_records([(0, 0, 0, 5), (1, 0, 0, 5)]), 2)
    assert scaler.scale(np.array([5.0, 7.0, 3.0]), np.array([0, 0, 1])).tolist() == [0, 0, 0]
