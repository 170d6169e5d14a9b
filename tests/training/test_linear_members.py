import numpy as np
import pytest
import torch
from builders import CPU, build_cohort, build_rules, build_train_settings
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

from ras.data.scaling import Scaler
from ras.data.splits import DevelopmentSplit
from ras.models.reference import EnsembleRiskModel, ReferenceEnsemble
from ras.torch_state import use_seed
from ras.training.fit_reference import fit_reference
from ras.training.linear_members import fit_ridge, set_linear_members
from ras.training.logger import TrainingLogger


def test_linear_members_reproduce_scikit_learns_ridge_regression():
    rules, rng = build_rules(classes=["well", "ill", "dead"]), np.random.default_rng(0)
    ensemble = ReferenceEnsemble(rules, width=6, member_count=2).requires_grad_(False)
    features = torch.tensor(rng.normal(size=(200, ensemble.input_weight.shape[2] - 1)), dtype=torch.float32)
    time, label = torch.linspace(0, 1, 200), features[:, :3].argmax(dim=1)
    inputs = ensemble.build_inputs(features, time)
    set_linear_members(ensemble, fit_ridge(inputs, label, torch.ones(200), 3, 200, inputs.shape[1] + 1), 2)
    expected = LogisticRegression(tol=1e-6).fit(inputs.numpy(), label.numpy()).predict_proba(inputs.numpy())
    np.testing.assert_allclose(ensemble(features, time), expected, atol=0.01)


@pytest.mark.parametrize(("overrides", "is_constant"), [([], False), (["reference.ridge_patients=0"], True)])
def test_reference_of_a_small_cohort_with_weak_inputs_is_constant_only_without_ridge(overrides, is_constant):
    rules, rng = build_rules(), np.random.default_rng(2)
    is_ill = np.arange(600) % 5 == 0
    rows = [
        (patient, column, 0, rng.normal(0.6 * is_ill[patient]))
        for patient in range(600)
        for column in range(4)
    ]
    cohort = build_cohort(rules, rows, [rules.horizon] * 600, labels=is_ill[:, None])
    training, validation, test = map(cohort.take, np.split(np.arange(600), [40, 65]))
    scaler, settings = Scaler.fit(training.records, 4), build_train_settings(rules, *overrides).reference
    with use_seed(0, CPU):
        reference = fit_reference(
            DevelopmentSplit(training, validation), rules, scaler, settings, CPU, TrainingLogger(), False
        )
    risk = EnsembleRiskModel(rules, scaler, reference).predict_risk(
        test, test.times[:1], np.ones((len(test), 1), bool)
    )[:, 1]
    assert (risk.std() < 0.005) == is_constant
    assert is_constant or roc_auc_score(is_ill[65:], risk) > 0.72
