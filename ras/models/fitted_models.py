"""The models that are fitted before any policy."""

from dataclasses import dataclass, fields
from typing import Self

import torch

from ras.config.rules import Rules
from ras.data.scaling import Scaler
from ras.metrics.result_source import ResultSourceReport
from ras.models.patient_model import PatientModel
from ras.models.predictor import Predictor
from ras.models.reference import EnsembleRiskModel, ReferenceEnsemble
from ras.models.risk_model import RiskModel


@dataclass(frozen=True, kw_only=True)
class TaskModels:
    """What answers the orders and defines the reference risk. Methods that are compared share these."""

    scaler: Scaler
    reference: ReferenceEnsemble
    patient_model: PatientModel | None = None  # always on the CPU; None for replay and simulated tasks
    path_reference: ReferenceEnsemble | None = None  # None if its trust is 0
    result_source: ResultSourceReport | None = None  # None for simulated tasks

    @property
    def device(self) -> torch.device:
        return self.reference.input_weight.device

    def get_risk_model(self, rules: Rules) -> RiskModel:
        return EnsembleRiskModel(rules, self.scaler, self.reference)

    def with_predictor(self, predictor: Predictor) -> "FittedModels":
        shared = {field.name: getattr(self, field.name) for field in fields(TaskModels)}
        return FittedModels(predictor=predictor, **shared)


@dataclass(frozen=True, kw_only=True)
class FittedModels(TaskModels):
    """With the rules, these define the task on which any policy is scored."""

    predictor: Predictor

    def to(self, device: torch.device) -> Self:
        """Move the networks to `device`, in place."""
        for network in filter(None, (self.reference, self.path_reference, self.predictor)):
            network.to(device)
        return self
