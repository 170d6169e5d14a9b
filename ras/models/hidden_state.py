"""The hidden state: everything that the predictor retains of the purchased results.

A hidden state [episode, feature] is the `HistoryEncoder`'s state, followed by running statistics: the time of
the latest order and, per priced column, the latest value, the mean, the count n as n / (n + 1), the latest
value's freshness, and whether the latest order came back empty. The initial state is all zeros.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from ras.data.features import DECAY_TIME
from ras.models.history_encoder import HistoryEncoderFactory

STATISTICS_PER_COLUMN = 5
VISIT_FEATURES_PER_COLUMN = 4


def update_statistics(
    statistics: Tensor, time: Tensor, ordered: Tensor, values: Tensor
) -> tuple[Tensor, Tensor]:
    """Update the running statistics with one visit. This has no parameters.

    Args:
        statistics: Shape [episode, statistic].
        time: The visit's time as a fraction of the horizon, shape [episode].
        ordered: Boolean, shape [episode, priced column].
        values: Scaled results, NaN where there is none, shape [episode, priced column].

    Returns:
        The new statistics, and the visit's features [episode, feature] for the `HistoryEncoder`.
    """
    # Float masks and `lerp` are many times faster than `where` on a CPU.
    answered, ordered, values = (~values.isnan()).float(), ordered.float(), values.nan_to_num()
    previous_time = statistics[:, :1]
    per_column = torch.unflatten(statistics[:, 1:], 1, (STATISTICS_PER_COLUMN, -1))
    latest, mean, count, freshness, unanswered = per_column.unbind(1)
    time = previous_time.lerp(time[:, None], ordered.amax(dim=1, keepdim=True))
    elapsed = time - previous_time
    freshness = freshness * (elapsed * (-1 / DECAY_TIME)).exp()
    change = (values - latest) * answered * count.sign()
    visit_features = [values, change, answered, freshness * answered, 2 * time - 1, 4 * elapsed]
    updated = [
        time,
        latest.lerp(values, answered),
        mean.lerp(values, answered * (1 - count)),
        count.lerp((2 - count).reciprocal(), answered),
        freshness.maximum(answered),
        unanswered.lerp(1 - answered, ordered),
    ]
    return torch.cat(updated, dim=1), torch.cat(visit_features, dim=1)


class HiddenStateTracker(nn.Module):
    """Combines a `HistoryEncoder` with the running statistics."""

    def __init__(self, column_count: int, width: int, encoder_factory: HistoryEncoderFactory) -> None:
        super().__init__()
        self.encoder = encoder_factory(VISIT_FEATURES_PER_COLUMN * column_count + 2, width)
        self.statistic_count = 1 + STATISTICS_PER_COLUMN * column_count
        self.hidden_size = self.encoder.state_size + self.statistic_count

    def create_initial_state(self, episode_count: int) -> Tensor:
        """Return the hidden state [episode, feature] before any result."""
        return next(self.parameters()).new_zeros(episode_count, self.hidden_size)

    def get_last_order_time(self, hidden: Tensor) -> Tensor:
        """Return [episode], as a fraction of the horizon; 0 before the first order."""
        return hidden[:, self.encoder.state_size]

    def forward(self, hidden: Tensor, time: Tensor, ordered: Tensor, values: Tensor) -> Tensor:
        """Return the hidden state after one visit; see `update_statistics` for the arguments.

        A visit without an order leaves the state unchanged.
        """
        state, statistics = hidden.split_with_sizes([self.encoder.state_size, self.statistic_count], dim=1)
        statistics, visit_features = update_statistics(statistics, time, ordered, values)
        has_order = ordered.any(dim=1, keepdim=True).float()
        next_state = self.encoder.update_state(state, self.encoder.embed_results(visit_features))
        return torch.cat([state.lerp(next_state, has_order), statistics], dim=1)

    def unroll(self, statistics: Tensor, visit_features: Tensor, batch_sizes: Sequence[int]) -> Tensor:
        """Return the hidden state after every visit, [1 + visit, feature]; row 0 is the initial state.

        Args:
            statistics: From `update_statistics`, shape [visit, statistic].
            visit_features: From `update_statistics`, shape [visit, feature].
            batch_sizes: The visits are laid out as in a `PackedSequence`: every episode's first visit, then
                the second visits, with the longest episodes first.
        """
        states = [visit_features.new_zeros(batch_sizes[0], self.encoder.state_size)]
        for embedding in self.encoder.embed_results(visit_features).split_with_sizes(list(batch_sizes)):
            states.append(self.encoder.update_state(states[-1][: len(embedding)], embedding))
        return functional.pad(torch.cat([torch.cat(states[1:]), statistics], dim=1), (0, 0, 1, 0))
