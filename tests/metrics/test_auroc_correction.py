import numpy as np
import pytest
from scipy.special import expit
from sklearn.metrics import roc_auc_score

from ras.metrics.auroc_correction import FinalReferenceRisks, estimate_auroc_correction


def test_correction_by_hand():
    """The draws separate the patients perfectly, and the records not at all."""
    references = FinalReferenceRisks(drawn=np.array([0.0, 1.0]), marginal=np.array([0.5, 0.5]))
    assert estimate_auroc_correction(np.array([0.1, 0.9]), references) == pytest.approx(0.5)
    assert estimate_auroc_correction(np.array([0.3, 0.3]), references) == pytest.approx(0)


def test_corrected_auroc_on_draws_matches_the_auroc_on_true_values():
    rng = np.random.default_rng(0)
    recorded, unrecorded, drawn = rng.normal(size=(3, 40_000))
    labels = rng.random(len(recorded)) < expit(recorded + unrecorded - 1)
    marginal = expit(recorded + rng.normal(size=(4, len(recorded))) - 1).mean(axis=0)
    references = FinalReferenceRisks(expit(recorded + drawn - 1), marginal)
    truth, uncorrected = (roc_auc_score(labels, recorded + values) for values in (unrecorded, drawn))
    assert truth - uncorrected > 0.1
    assert uncorrected + estimate_auroc_correction(recorded + drawn, references) == pytest.approx(
        truth, abs=0.01
    )
