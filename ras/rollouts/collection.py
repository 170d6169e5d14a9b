"""Running a policy in the environment from time 0 until every episode has ended."""

import torch
from torch import Tensor

from ras.envs.active_rows import ActiveRows
from ras.envs.batched_env import BatchedSensingEnv
from ras.envs.state import Forecasts
from ras.envs.visit_simulator import Results
from ras.policies.policy import Policy, PolicySet
from ras.rollouts.buffer import RolloutBuffer, Transitions


def run_episodes(env: BatchedSensingEnv, policy: Policy, replay_count: int = 1) -> RolloutBuffer:
    """Run `replay_count` episodes of `policy` for each patient of `env`."""
    episode = torch.arange(len(env.patient_indices) * replay_count, device=env.device)
    state, admission = env.reset(episode // replay_count)
    transitions: list[Transitions] = []
    forecasts: list[Forecasts] = []
    for step in range(env.rules.max_decision_count):
        action = policy(state)
        next_state, visit, arrival_forecasts = env.advance_to_visit(state, action)
        step_index = torch.full_like(state.tick, step)
        transitions.append(
            Transitions(
                state.episode, step_index, state.tick, next_state.tick, *action, visit.bought, visit.cost
            )
        )
        forecasts += [Forecasts(state.episode, env.get_time(state), state.forecast), *arrival_forecasts]
        running = ActiveRows(visit.happened, env.static_shapes)
        if not running.count:
            break
        results = Results(*map(running.select, visit.results))
        state = env.update_hidden_state(next_state.map_tensors(running.select), results)
    return RolloutBuffer(
        env,
        replay_count,
        len(transitions),
        Transitions(*_concatenate_fields(transitions)),
        Forecasts(*_concatenate_fields(forecasts)),
        admission.cost,
    )


def run_policy_set(env: BatchedSensingEnv, policies: PolicySet) -> RolloutBuffer:
    """Run every policy once for each patient of `env`; replay i follows policy i."""
    return run_episodes(env, policies.build_policy(env), policies.size)


def _concatenate_fields(chunks: list[Transitions] | list[Forecasts]) -> list[Tensor]:
    return [torch.cat(field) for field in zip(*chunks, strict=True)]
