"""Behaviour cloning of the best regular plan at each level.

From random weights, PPO can settle on never testing.
"""

import torch
from torch import Tensor

from ras.config.train import ImitationSettings
from ras.envs.batched_env import BatchedSensingEnv
from ras.envs.cohort_tensors import CohortTensors
from ras.envs.state import EnvState
from ras.models.action_distribution import Action
from ras.models.actor_critic import Actor
from ras.models.predictor import Predictor
from ras.policies.fixed_schedules import FixedSchedulePolicy, tabulate_plans
from ras.rollouts.buffer import Transitions
from ras.rollouts.collection import run_episodes
from ras.training.logger import TrainingLogger
from ras.training.optimizer import ScheduledAdamW
from ras.training.schedule_grid_search import ScheduleGridSearch


def imitate_plans(
    actor: Actor,
    patients: CohortTensors,
    predictor: Predictor,
    grid_search: ScheduleGridSearch,
    settings: ImitationSettings,
    logger: TrainingLogger,
) -> None:
    """Fit the actor's observation normaliser, and train the actor in place."""
    rules, device = patients.rules, patients.device
    env = BatchedSensingEnv(
        patients, predictor, torch.randint(len(patients), (settings.episodes,), device=device)
    )
    level = torch.rand(settings.episodes, device=device)
    orders = tabulate_plans(rules, grid_search.plans, device)
    expert = FixedSchedulePolicy(rules, orders, grid_search.select_best_plan(level), actor.waits)
    observations: list[Tensor] = []

    def select_noisy_action(state: EnvState) -> Action:
        observations.append(env.get_observation(state))
        expert_action, time = expert(state), env.get_time(state)
        is_random = torch.rand_like(time) < settings.random_fraction
        # The actor is untrained, so its samples are random valid actions.
        random_action = actor(actor.build_inputs(observations[-1], level[state.episode]), time).sample()
        return Action(
            torch.where(is_random, random_action.wait, expert_action.wait),
            torch.where(is_random[:, None], random_action.tests, expert_action.tests),
        )

    with torch.no_grad():
        rollout = run_episodes(env, select_noisy_action)
    transitions = Transitions(*(field[rollout.is_valid] for field in rollout.transitions))
    observation, time = torch.cat(observations)[rollout.is_valid], env.times[transitions.tick]
    actor.normaliser.fit(observation)
    inputs = actor.build_inputs(observation, level[transitions.episode])
    optimizer = ScheduledAdamW(actor, settings.learning_rate, settings.updates)
    for _ in logger.track_stage("imitation", settings.updates):
        rows = torch.randint(len(time), (settings.batch_size,), device=device)
        action = Action(transitions.wait[rows], transitions.tests[rows])
        optimizer.step(-actor(inputs[rows], time[rows]).log_prob(action).mean())
