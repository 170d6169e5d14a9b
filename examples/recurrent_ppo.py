"""Train sb3-contrib's RecurrentPPO on a run's vector environment, at one lambda.

pip install sb3-contrib; python examples/recurrent_ppo.py RUN [STEPS]
"""

import sys
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
import torch
from sb3_contrib import RecurrentPPO
from stable_baselines3.common.vec_env import VecEnv, VecNormalize

import ras  # noqa: F401  (registers the environments)

ENV_COUNT = 512
STEP_COUNT = 20  # per environment and rollout
MINIBATCH_COUNT = 8
WIDTH = 32
LEARNING_RATE = 0.003  # initial; it decays linearly to 0


class VecEnvAdapter(VecEnv):
    """Exposes a Gymnasium vector environment as a Stable-Baselines3 `VecEnv`, without splitting the batch."""

    def __init__(self, run: str | Path, env_count: int, **arguments: Any) -> None:
        self.env = gymnasium.make_vec(
            "ras/Records-v0", env_count, run=run, autoreset_mode="SameStep", **arguments
        )
        super().__init__(env_count, self.env.single_observation_space, self.env.single_action_space)

    def reset(self) -> np.ndarray:
        observations, _ = self.env.reset(seed=self._seeds[0])
        self._reset_seeds()
        return observations

    def step_async(self, actions: np.ndarray) -> None:
        self._actions = actions

    def step_wait(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, list[dict[str, Any]]]:
        # No episode is truncated, so the agent never needs a terminal observation.
        observations, rewards, terminated, _, _ = self.env.step(self._actions)
        return observations, rewards, terminated, [{} for _ in terminated]

    def get_attr(self, attr_name: str, indices: Any = None) -> list[Any]:
        return [getattr(self.env, attr_name)] * self.num_envs

    def env_is_wrapped(self, wrapper_class: Any, indices: Any = None) -> list[bool]:
        return [False] * self.num_envs

    def close(self) -> None:
        self.env.close()

    set_attr = env_method = None  # the batch has no sub-environments


def make_agent(
    run: str | Path, env_count: int = ENV_COUNT, step_count: int = STEP_COUNT, **overrides: Any
) -> RecurrentPPO:
    """Return an agent with RAS's network width on `env=synthetic`, one epoch per batch and no discounting."""
    architecture = {"lstm_hidden_size": WIDTH, "net_arch": [WIDTH, WIDTH], "activation_fn": torch.nn.ReLU}
    settings = {
        "n_steps": step_count,
        "batch_size": env_count * step_count // MINIBATCH_COUNT,
        "n_epochs": 1,
        "gamma": 1.0,
        # The fraction is negative in the last batch.
        "learning_rate": lambda remaining_fraction: LEARNING_RATE * max(remaining_fraction, 0),
        "ent_coef": 0.03,
        "policy_kwargs": architecture | {"shared_lstm": True, "enable_critic_lstm": False},
        "device": "cpu",
        "seed": 0,
    }
    env = VecNormalize(VecEnvAdapter(run, env_count), gamma=1.0, clip_reward=np.inf)
    return RecurrentPPO("MlpLstmPolicy", env, **settings | overrides)


def compute_mean_deficiency(agent: RecurrentPPO, run: str | Path, split: str = "test") -> float:
    """Run the deterministic policy once per patient of `split`, and return the mean deficiency."""
    patient_count = gymnasium.make("ras/Records-v0", run=run, split=split).unwrapped.patients
    env = gymnasium.make_vec("ras/Records-v0", patient_count, run=run, split=split)
    observations, _ = env.reset(options={"patient": np.arange(patient_count)})
    lstm_state, is_running, total = None, np.ones(patient_count, dtype=bool), 0.0
    while is_running.any():
        normalised = agent.get_vec_normalize_env().normalize_obs(observations)
        actions, lstm_state = agent.predict(normalised, lstm_state, deterministic=True)
        observations, rewards, terminated, _, _ = env.step(actions)
        total -= rewards[is_running].sum()
        is_running &= ~terminated
    return total / patient_count


if __name__ == "__main__":
    if not sys.argv[1:]:
        raise SystemExit(__doc__)
    agent = make_agent(sys.argv[1], verbose=1).learn(
        int(sys.argv[2]) if sys.argv[2:] else 1_000_000, log_interval=20
    )
    print(f"mean deficiency on the test patients: {compute_mean_deficiency(agent, sys.argv[1]):.2f}")
