"""The actor as a `Policy`."""

from dataclasses import dataclass, field

from torch import Tensor

from ras.envs.state import EnvState, ObservationSource
from ras.models.action_distribution import Action
from ras.models.actor_critic import Actor
from ras.policies.policy import PolicySet


@dataclass
class ActorPolicy:
    """Takes the mode of the action distribution, as in deployment, unless `explore` is set."""

    actor: Actor
    env: ObservationSource
    level: Tensor  # [episode]
    explore: bool = False
    # Recorded per step for the PPO update, when exploring:
    inputs: list[Tensor] = field(default_factory=list)
    features: list[Tensor] = field(default_factory=list)

    def __call__(self, state: EnvState) -> Action:
        inputs = self.actor.build_inputs(
            self.env.get_observation(state), self.level.index_select(0, state.episode)
        )
        features = self.actor.trunk(inputs)
        distribution = self.actor.build_distribution(features, self.env.get_time(state))
        if not self.explore:
            return distribution.mode()
        self.inputs.append(inputs)
        self.features.append(features)
        return distribution.sample()


def make_actor_policies(actor: Actor, levels: Tensor) -> PolicySet:
    """Return the actor's deterministic policy at each of `levels` [policy]."""
    return PolicySet(
        len(levels), lambda env: ActorPolicy(actor, env, levels.repeat(len(env.patient_indices)))
    )
