"""Compare RAS with sb3-contrib's RecurrentPPO, on the patients, reference and predictor of a synthetic run.

python benchmarks/race.py RUN [SECONDS]
"""

import math
import runpy
import sys
import time
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from probes import ThroughputLogger

from ras.envs.cohort_splits import CohortSplits
from ras.envs.drawn_cohort import build_task_tensors
from ras.progress import track_progress
from ras.rollouts.outcomes import evaluate_policies
from ras.storage.run_files import open_run
from ras.training.context import restore_training_context
from ras.training.fit_policy import fit_policy
from ras.training.logger import TrainingLogger

EXAMPLE = runpy.run_path(str(Path(__file__).parents[1] / "examples" / "recurrent_ppo.py"))
VALIDATION_COUNT = 6  # of RecurrentPPO; its training time excludes them
UPDATE_COUNTS = (25, 50, 100, 150, 200, 300, 600)  # values of policy.updates
SEEDS = range(3)


def train_one_batch(agent: Any) -> float:
    """Return the elapsed seconds."""
    start_time = time.perf_counter()
    agent.learn(1, reset_num_timesteps=False)
    return time.perf_counter() - start_time


class InterleavingLogger(ThroughputLogger):
    """Trains `agent` for equal time between RAS's iterations, so that machine load affects both equally."""

    def __init__(self, agent: Any) -> None:
        super().__init__()
        self._agent, self.agent_seconds = agent, 0.0

    def log_scalars(self, scalars: Mapping[str, float], step: int) -> None:
        super().log_scalars(scalars, step)
        while self.agent_seconds < self.seconds:
            self.agent_seconds += train_one_batch(self._agent)


class AgentComparison:
    def __init__(self, run_directory: Path) -> None:
        self._run = run = open_run(run_directory)
        rules, models = run.settings.env, run.models
        splits = CohortSplits(rules, run.settings.split_seed)
        self._context = restore_training_context(splits.get_development_split(), run.settings, models)
        self._test_patients = build_task_tensors(splits.get_test_cohort(), rules, models)

    def print_throughput(self) -> None:
        """Measure steps per second over a whole training with the run's settings.

        RecurrentPPO runs with the example's batch size, at which it learns best, and then with RAS's, at
        which its throughput is highest.
        """
        print("\n| RecurrentPPO's batch | RAS, steps per second | RecurrentPPO | ratio |")
        print("| --- | --- | --- | --- |")
        env_count = EXAMPLE["ENV_COUNT"]
        for _ in range(2):
            agent = EXAMPLE["make_agent"](
                self._run.directory, env_count, learning_rate=EXAMPLE["LEARNING_RATE"]
            )
            batch_size = agent.learn(1).num_timesteps  # a warm-up batch
            logger = InterleavingLogger(agent)
            fit_policy(self._context, self._run.settings, logger)
            ras_rate = logger.step_count / logger.seconds
            agent_rate = (agent.num_timesteps - batch_size) / logger.agent_seconds
            ratio = ras_rate / agent_rate
            print(f"| {batch_size:,} steps | {ras_rate:,.0f} | {agent_rate:,.0f} | {ratio:.1f} |", flush=True)
            env_count = round(logger.step_count / logger.iteration_count / EXAMPLE["STEP_COUNT"])

    def train_recurrent_ppo(self, budget_seconds: float) -> float:
        """Return the test deficiency at the best validation within `budget_seconds` of training."""
        run_directory, compute_deficiency = self._run.directory, EXAMPLE["compute_mean_deficiency"]
        elapsed_seconds, best_validation_deficiency, test_deficiency = 0.0, math.inf, math.inf
        agent = EXAMPLE["make_agent"](
            run_directory,
            learning_rate=lambda _: EXAMPLE["LEARNING_RATE"] * (1 - elapsed_seconds / budget_seconds),
        )
        for index in track_progress("RecurrentPPO", VALIDATION_COUNT):
            while elapsed_seconds < budget_seconds * (index + 1) / VALIDATION_COUNT:
                elapsed_seconds += train_one_batch(agent)
            validation_deficiency = compute_deficiency(agent, run_directory, "validation")
            if validation_deficiency < best_validation_deficiency:
                best_validation_deficiency = validation_deficiency
                test_deficiency = compute_deficiency(agent, run_directory, "test")
        return test_deficiency

    def train_ras(self, update_count: int, seed: int) -> tuple[float, float]:
        """Train a whole front on RecurrentPPO's objective.

        Returns:
            The elapsed seconds, and the test deficiency of the policy for RecurrentPPO's lambda.
        """
        run, rules, patients = self._run, self._run.settings.env, self._test_patients
        policy_settings = replace(run.settings.policy, updates=update_count, closing=0.0)
        settings = replace(run.settings, alpha=1.0, seed=seed, policy=policy_settings)
        start_time = time.perf_counter()
        actor, front = fit_policy(self._context, settings, TrainingLogger(transient=True))
        seconds = time.perf_counter() - start_time
        policy = replace(run, actor=actor).get_level_policy(front.get_level(rules.weight))
        outcomes = evaluate_policies(patients, run.models.predictor, patients.get_indices(), policy)
        return seconds, float(
            outcomes.compute_deficiency(torch.tensor([rules.weight * rules.horizon])).mean()
        )


def compare_agents(run_directory: Path, budget_seconds: float) -> None:
    comparison = AgentComparison(run_directory)
    comparison.print_throughput()
    target = comparison.train_recurrent_ppo(budget_seconds)
    print("\n| agent | seconds | test deficiency | speed-up |\n| --- | --- | --- | --- |")
    print(f"| RecurrentPPO | {budget_seconds:.0f} | {target:.3f} | |", flush=True)
    for update_count in UPDATE_COUNTS:
        seconds, deficiency = np.array([comparison.train_ras(update_count, seed) for seed in SEEDS]).T
        summary = f"{deficiency.mean():.3f} ({deficiency.min():.3f} to {deficiency.max():.3f})"
        reaches_target = deficiency.mean() <= target
        speed_up = f"{budget_seconds / seconds.mean():.0f}" if reaches_target else "not reached"
        print(f"| RAS, {update_count} updates | {seconds.mean():.1f} | {summary} | {speed_up} |", flush=True)
        if reaches_target:
            break


if __name__ == "__main__":
    torch.set_num_threads(1)
    compare_agents(Path(sys.argv[1]), float(sys.argv[2]) if sys.argv[2:] else 600)
