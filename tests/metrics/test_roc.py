import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import average_precision_score, roc_auc_score

from ras.metrics.roc import RocCurve

ROWS = st.lists(st.tuples(st.booleans(), st.integers(0, 5), st.floats(0.1, 9)), max_size=30)


@given(ROWS, st.booleans())
def test_auroc_and_auprc_equal_scikit_learn_with_ties_and_weights(rows, weighted):
    is_case, risk, weights = map(np.array, zip((True, 2, 1.0), (False, 3, 1.0), *rows, strict=True))
    weights = weights if weighted else None
    event_curve = RocCurve.from_scores(is_case, risk / 5, weights)
    for curve, truth, score in [(event_curve, is_case, risk), (event_curve.swap_classes(), ~is_case, -risk)]:
        assert curve.compute_auroc() == pytest.approx(roc_auc_score(truth, score, sample_weight=weights))
        assert curve.compute_auprc() == pytest.approx(
            average_precision_score(truth, score, sample_weight=weights)
        )
