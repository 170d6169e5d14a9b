"""The `Policy` protocol."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

from ras.envs.batched_env import BatchedSensingEnv
from ras.envs.state import EnvState
from ras.models.action_distribution import Action


class Policy(Protocol):
    """Maps a batch of states to actions.

    Finished episodes may be dropped from the batch, so index per-episode data by `state.episode`. A policy
    may use the state and the environment's `get_observation` and `compute_risk`, but never its reference.
    """

    def __call__(self, state: EnvState, /) -> Action:
        """Return the wait [episode] in ticks, within `rules.waits`, and the tests [episode, test]."""


class PolicySet(NamedTuple):
    """Several policies that run on the same patients in one batch."""

    size: int
    build_policy: Callable[[BatchedSensingEnv], Policy]  # episode i must follow policy `i % size`
