"""The actor and the critic. One actor serves every budget, because the level of lambda is an input."""

import torch
from torch import Tensor, nn

from ras.config.rules import TIME_TOLERANCE, Rules
from ras.models.action_distribution import ORDER_VISIT, ActionDistribution
from ras.models.layers import ObservationNormaliser, apply_transposed, build_mlp, build_output_head

PRIVILEGED_FEATURE_COUNT = 5  # inputs of the critic that the actor must not see


class Actor(nn.Module):
    """Maps an observation and a level to an `ActionDistribution`."""

    deadlines: Tensor
    wait_grid: Tensor

    def __init__(self, rules: Rules, waits: range, observation_size: int, width: int) -> None:
        """`waits` are the waits that it may choose, in ticks; a subset of `rules.waits`."""
        super().__init__()
        self.waits, self.width = waits, width
        kinds_with_wait = 1 + rules.is_empty_visit_cheaper
        self._output_sizes = [3, kinds_with_wait, kinds_with_wait, 2 * len(rules.tests)]
        self.trunk = build_mlp(observation_size + 1, width, width)
        self.head = build_output_head(width, sum(self._output_sizes))
        self.normaliser = ObservationNormaliser(observation_size)
        deadlines = 1 - TIME_TOLERANCE - torch.tensor(waits) * (rules.wait.step / rules.horizon)
        self.register_buffer("deadlines", deadlines[:, None], persistent=False)
        self.register_buffer("wait_grid", torch.linspace(-1, 1, len(waits))[:, None], persistent=False)

    @torch.no_grad()
    def set_full_observation(self) -> None:
        """Set the weights so that the mode orders every test at every visit."""
        self.head.weight.zero_()
        self.head.bias[ORDER_VISIT] = self.head.bias[-self._output_sizes[-1] :] = 1

    def build_inputs(self, observation: Tensor, level: Tensor) -> Tensor:
        """Join `observation` [episode, feature] and `level` [episode], from 0 (cheapest policy) to 1."""
        return torch.cat([self.normaliser(observation), 8 * level[:, None] - 4], dim=1)

    def forward(self, inputs: Tensor, time: Tensor) -> ActionDistribution:
        """`inputs` come from `build_inputs`; `time` [episode] is a fraction of the horizon."""
        return self.build_distribution(self.trunk(inputs), time)

    def build_distribution(self, features: Tensor, time: Tensor) -> ActionDistribution:
        """`features` [episode, width] are the trunk's output."""
        outputs = apply_transposed(self.head, features)
        kind_logits, peak, sharpness, test_logits = outputs.split_with_sizes(self._output_sizes)
        # A discretised Gaussian over the waits keeps the mode close to what training sampled.
        # Nothing here may saturate: the entropy bonus would push it where gradients vanish.
        wait_logits = (self.wait_grid - peak[:, None]).square() * (-1 - (2 + sharpness).square())[:, None]
        test_logits = torch.unflatten(test_logits, 0, (2, -1))
        return ActionDistribution(
            kind_logits, wait_logits, test_logits, (time >= self.deadlines).float(), self.waits
        )


class Critic(nn.Module):
    """Predicts by how much an episode's cost-to-go exceeds that of the patient's other replays."""

    def __init__(self, actor_width: int, width: int) -> None:
        super().__init__()
        self.trunk = build_mlp(actor_width + PRIVILEGED_FEATURE_COUNT, width)
        self.head = build_output_head(width, 1)

    def forward(self, actor_features: Tensor, privileged_features: Tensor) -> Tensor:
        """Return [step]. No gradient flows into `actor_features`."""
        inputs = torch.cat([actor_features.detach(), privileged_features], dim=1)
        return apply_transposed(self.head, self.trunk(inputs)).squeeze(0)
