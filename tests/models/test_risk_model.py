import math

import numpy as np
import pytest
from builders import CPU, IRON, build_cohort, build_identity_scaler, build_pulse_predictor, build_rules

from ras.envs.cohort_tensors import build_cohort_tensors, compute_reference_risk
from ras.policies.fixed_schedules import make_no_visit_policy
from ras.rollouts.outcomes import evaluate_policies


class IronRecordedRisk:
    """A `RiskModel` whose risk is 0.5 until the patient's first iron record, and 1 from then on."""

    def predict_risk(self, cohort, times, mask):
        iron = cohort.records.where(cohort.records.column == IRON)
        first_time = np.full(len(cohort), np.inf)
        np.minimum.at(first_time, iron.patient, iron.time)
        risk = np.where(times >= first_time[:, None], 1, 0.5)[mask]
        return np.stack([1 - risk, risk], axis=1).astype(np.float32)


def test_custom_risk_model_defines_the_reference_and_the_divergence():
    rules = build_rules()
    cohort = build_cohort(rules, [(0, IRON, 2, 1), (1, IRON, 7, 1)], follow_up=[10, 4])
    reference = compute_reference_risk(cohort, rules, IronRecordedRisk())
    assert reference[..., 1].tolist() == [[0.5] * 2 + [1] * 9, [0.5] * 11]

    predictor = build_pulse_predictor(rules)  # 0.5 without a pulse
    patients = build_cohort_tensors(cohort, rules, build_identity_scaler(rules), reference, CPU)
    outcomes = evaluate_policies(patients, predictor, patients.get_indices(), make_no_visit_policy())
    assert outcomes.divergence[0].tolist() == pytest.approx([1.5 * math.log(4 / 3) * 8 / 10, 0], abs=1e-6)
