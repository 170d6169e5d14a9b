import numpy as np
from builders import build_records


def test_simultaneous_values_are_averaged_without_empty_results():
    records = build_records([(0, 0, 1, 2), (0, 0, 1, 4), (0, 0, 1, np.nan), (0, 0, 2, np.nan)])
    np.testing.assert_array_equal(records.value, [3, np.nan])
