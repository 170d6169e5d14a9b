import runpy
from pathlib import Path

import gymnasium
import numpy as np
import pytest

EXAMPLE = runpy.run_path(str(Path(__file__).parents[1] / "examples" / "recurrent_ppo.py"))


def test_recurrent_ppo_learns_to_omit_uninformative_tests(synthetic_run):
    agent = EXAMPLE["make_agent"](synthetic_run, env_count=64, step_count=8)
    initial_rate, final_rate = (
        agent.learn(step_count).rollout_buffer.actions[..., 3:].mean() for step_count in (1, 8000)
    )
    assert initial_rate == pytest.approx(0.5, abs=0.06)
    assert final_rate < 0.25


def test_mean_deficiency_counts_each_patient_once(synthetic_run, monkeypatch):
    agent, action = EXAMPLE["make_agent"](synthetic_run, env_count=8), [5, 0, 1, 0, 0]
    monkeypatch.setattr(
        agent, "predict", lambda observations, *_, **__: (np.tile(action, (len(observations), 1)), None)
    )
    env = gymnasium.make_vec("ras/Synthetic-v0", 1000, run=synthetic_run, split="test")
    env.reset(options={"patient": np.arange(1000)})
    rewards = [env.step(np.tile(action, (1000, 1)))[1] for _ in range(5)]  # 5 waits of 0.45 pass the horizon
    assert EXAMPLE["compute_mean_deficiency"](agent, synthetic_run) == pytest.approx(-np.sum(rewards) / 1000)
