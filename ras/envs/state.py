"""The state of a batch of episodes, and the observation that a policy gets of it."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

from torch import Tensor

from ras.envs.order_limits import OrderState


class EnvState(NamedTuple):
    """Episodes at their latest visits. A finished episode is at the horizon's tick."""

    episode: Tensor  # [episode]: its index in the initial batch
    patient: Tensor  # [episode]: an index into the environment's `patient_indices`
    tick: Tensor  # [episode]
    hidden: Tensor  # [episode, feature]; see `HiddenStateTracker`
    forecast: Tensor  # [episode, feature]; see `Predictor.compute_forecast`
    order_state: OrderState

    def map_tensors(self, function: Callable[..., Tensor], *others: "EnvState") -> "EnvState":
        """Apply `function` to each tensor, together with the same tensor of the `others`."""
        fields = zip(*((*state[:-1], *state.order_state) for state in (self, *others)), strict=True)
        episode, patient, tick, hidden, forecast, *order_state = (function(*tensors) for tensors in fields)
        return EnvState(episode, patient, tick, hidden, forecast, OrderState(*order_state))


class Forecasts(NamedTuple):
    """Each row applies to its episode from `time`, a fraction of the horizon, until a later row does."""

    episode: Tensor
    time: Tensor
    forecast: Tensor


class ObservationSource(Protocol):
    """What the actor needs of its environment: the simulated one, or real histories in `recommend`."""

    def get_time(self, state: EnvState) -> Tensor:
        """Return [episode], as a fraction of the horizon."""

    def get_observation(self, state: EnvState) -> Tensor:
        """Return [episode, feature]; see `Predictor.build_observation`."""
