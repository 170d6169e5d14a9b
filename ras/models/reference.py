"""The built-in reference: an ensemble of small networks on features of everything recorded so far."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from ras.arrays import Array
from ras.config.rules import Rules
from ras.data.cohort import Cohort
from ras.data.features import count_features, iterate_features
from ras.data.scaling import Scaler

CALIBRATION_KNOTS = (0.25, 0.75, 1.25)  # centred logits


class ReferenceEnsemble(nn.Module):
    """One-hidden-layer networks, evaluated as one batched matrix product."""

    knots: Tensor

    def __init__(self, rules: Rules, width: int, member_count: int, feature_count: int | None = None) -> None:
        """`feature_count` defaults to that of `compute_features` for all columns."""
        super().__init__()
        input_count, class_count = (
            (feature_count or count_features(rules, len(rules.columns))) + 1,
            len(rules.classes),
        )
        self.input_weight = nn.Parameter(
            torch.randn(member_count, width, input_count) * 0.3 / input_count**0.5
        )
        self.input_bias = nn.Parameter(torch.zeros(member_count, width, 1))
        self.output_weight = nn.Parameter(torch.randn(member_count, class_count, width) / width**0.5)
        self.output_bias = nn.Parameter(torch.zeros(member_count, class_count, 1))
        self.spline_slopes = nn.Parameter(torch.zeros(member_count, len(CALIBRATION_KNOTS), class_count, 1))
        self.register_buffer("knots", torch.tensor(CALIBRATION_KNOTS)[:, None, None], persistent=False)

    def set_class_prior(self, labels: Tensor) -> None:
        """Add the log frequency of each class among `labels` [row] to the output bias."""
        counts = torch.bincount(labels, minlength=self.output_bias.shape[1]) + 1
        self.output_bias.data += (counts / counts.sum()).log()[:, None]

    @staticmethod
    def build_inputs(features: Tensor, time: Tensor) -> Tensor:
        """Return [row, input] from `features` [row, feature] and `time` [row], a fraction of the horizon."""
        return torch.cat([features, 2 * time[:, None] - 1], dim=1)

    def compute_member_logits(self, features: Tensor, time: Tensor) -> Tensor:
        """Return [member, class, row] from `features` [row, feature] and `time` [row]."""
        return self.apply_spline(self.compute_raw_logits(features, time), self.spline_slopes)

    def compute_raw_logits(self, features: Tensor, time: Tensor) -> Tensor:
        """Return the centred logits [member, class, row] before the calibration spline."""
        inputs = self.build_inputs(features, time)
        hidden = torch.addmm(self.input_bias.flatten(0, 1), self.input_weight.flatten(0, 1), inputs.T).relu_()
        logits = self.output_bias.baddbmm(
            self.output_weight, hidden.view(*self.input_bias.shape[:2], len(inputs))
        )
        return logits - logits.mean(dim=1, keepdim=True)

    def apply_spline(self, logits: Tensor, slopes: Tensor) -> Tensor:
        """Add a linear spline, which can fit high risks that are too rare to shape the hidden layer."""
        return logits + ((logits[:, None] - self.knots).relu_() * slopes).sum(dim=1)

    def forward(self, features: Tensor, time: Tensor) -> Tensor:
        """Return the risk [row, class]."""
        return self.compute_member_logits(features, time).mean(dim=0).softmax(dim=0).T


@dataclass(frozen=True)
class EnsembleRiskModel:
    """A `ReferenceEnsemble` with its feature extraction, as a `RiskModel`."""

    rules: Rules
    scaler: Scaler
    ensemble: ReferenceEnsemble

    @torch.no_grad()
    def predict_risk(self, cohort: Cohort, times: Array, mask: Array) -> Array:
        rules, device = self.rules, self.ensemble.input_weight.device
        time = torch.tensor((times / rules.horizon)[np.nonzero(mask)[1]], dtype=torch.float32, device=device)
        risks, start = [], 0
        for features in iterate_features(cohort, rules, self.scaler, times, len(rules.columns), mask):
            risks.append(
                self.ensemble(torch.from_numpy(features).to(device), time[start : start + len(features)])
            )
            start += len(features)
        return torch.cat(risks).cpu().numpy()
