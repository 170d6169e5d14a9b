"""The predictor: the risk at any time, from the free values so far and the purchased results."""

import torch
from torch import Tensor, nn

from ras.config.rules import Rules
from ras.data.features import count_features
from ras.models.hidden_state import HiddenStateTracker
from ras.models.history_encoder import GRUHistoryEncoder, HistoryEncoderFactory
from ras.models.layers import apply_transposed, build_mlp

SLOPE_SCALE = 3.0  # lets a forecast change within one wait without large weights


class Predictor(nn.Module):
    """Free values and results meet only in the last layer, so each is encoded as rarely as possible: free
    values once for all replays of a patient, and results once for all times until the next visit.
    """

    def __init__(
        self, rules: Rules, width: int, encoder_factory: HistoryEncoderFactory = GRUHistoryEncoder
    ) -> None:
        super().__init__()
        self.tracker = HiddenStateTracker(rules.priced_column_count, width, encoder_factory)
        hidden_size = self.tracker.hidden_size
        feature_count = count_features(rules, rules.free_column_count)
        free_width = width if feature_count else 0
        self.free_weight = nn.Parameter(
            torch.randn(feature_count, free_width) / (3 * feature_count + 1) ** 0.5
        )
        self.skip_connection = nn.Linear(hidden_size, width)
        self.forecast_mlp = build_mlp(hidden_size, 2 * width).append(nn.Linear(2 * width, 2 * width))
        self.output = nn.Linear(
            width, len(rules.classes) + 1
        )  # the class logits, and the log predicted error
        self.observation_size = hidden_size + free_width + 4 * len(rules.classes) + 4
        self.observation_size += (1 + len(rules.tests)) * rules.has_order_limits
        self.longest_wait = rules.longest_wait / rules.horizon

    def encode_free(self, features: Tensor) -> Tensor:
        """Map the free variables' `features` [..., feature] to [..., width]; the width is 0 without any."""
        return features @ self.free_weight

    def compute_forecast(self, hidden: Tensor) -> Tensor:
        """Return [episode, 2 * width]: intercept and slope in time of the results' term in the last layer."""
        offset, slope = self.forecast_mlp(hidden).chunk(2, dim=1)
        last_order_time = self.tracker.get_last_order_time(hidden).detach()[:, None]
        intercept = (self.skip_connection(hidden) + offset).addcmul_(
            slope, last_order_time, value=-SLOPE_SCALE
        )
        return torch.cat([intercept, slope], dim=1)

    def forward(self, forecast: Tensor, free: Tensor, time: Tensor) -> Tensor:
        """Return the log risk [..., class].

        Args:
            forecast: From `compute_forecast`, shape [..., 2 * width].
            free: From `encode_free`; its leading dimensions broadcast.
            time: Fractions of the horizon, shape [...]; it broadcasts too.
        """
        return self.predict_with_error(forecast, free, time)[0]

    def predict_with_error(self, forecast: Tensor, free: Tensor, time: Tensor) -> tuple[Tensor, Tensor]:
        """Return the log risk, and the log [...] of its predicted KL divergence from the reference."""
        intercept, slope = forecast.chunk(2, dim=-1)
        activation = intercept.addcmul(slope, time[..., None], value=SLOPE_SCALE)
        outputs = apply_transposed(
            self.output, (activation.add_(free) if free.shape[-1] else activation).relu_()
        )
        return outputs[:-1].log_softmax(dim=0).movedim(0, -1), outputs[-1]

    def build_observation(
        self, hidden: Tensor, forecast: Tensor, free: Tensor, time: Tensor, limit_features: Tensor
    ) -> Tensor:
        """Return everything that a policy may know, [episode, observation_size].

        The layout is: the time; the risk, log risk and log predicted error, now and half the longest wait
        ahead; the time since the latest order; `hidden`; `free`; `limit_features`.
        """
        times = torch.stack([time, (time + self.longest_wait / 2).clamp(max=1)])
        log_risk, log_error = self.predict_with_error(forecast, free, times)
        predictions = torch.cat([log_risk.mT.exp(), log_risk.mT, log_error[:, None]], dim=1).flatten(0, 1)
        time_since_order = time - self.tracker.get_last_order_time(hidden)
        scalars = torch.cat([time[None], predictions, time_since_order[None]]).T
        return torch.cat([scalars, hidden, free, limit_features], dim=1)
