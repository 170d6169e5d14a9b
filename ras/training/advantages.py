"""Returns and advantages, with the same patient's other replays as the baseline. Nothing is discounted."""

from typing import NamedTuple

import torch
from torch import Tensor

from ras.rollouts.buffer import RolloutBuffer, Transitions
from ras.training.cvar_objective import compute_leave_one_out_mean


class EpisodeReturns(NamedTuple):
    """Returns are deficiencies, so lower is better. Tensors are [row] unless noted."""

    deficiency: Tensor  # [patient, replay]
    cost_to_go: Tensor
    baseline: Tensor  # the mean cost-to-go of the patient's other replays, from the same tick
    scale: Tensor  # the other replays' deficiency, in units of which the critic predicts
    privileged_features: Tensor  # [row, feature], for the critic only


def compute_returns(
    rollout: RolloutBuffer, divergence_price: Tensor, terminal_weight: float
) -> EpisodeReturns:
    """Return the deficiency of each episode and the cost-to-go of each transition.

    Args:
        rollout: With at least two replays per patient.
        divergence_price: Lambda * horizon, shape [patient].
        terminal_weight: See `RolloutBuffer.compute_divergence`.
    """
    transitions = rollout.transitions
    divergence = (rollout.compute_divergence(terminal_weight) * divergence_price[:, None, None]).contiguous()
    tick_count = divergence.shape[2]
    episode_offset = transitions.episode * tick_count
    # A visit is charged just before it happens, so that replays are compared on what they have yet to pay.
    losses = divergence.flatten().index_add(0, episode_offset + transitions.next_tick - 1, transitions.cost)
    cost_to_go, cell = _reverse_cumsum(losses.view_as(divergence)), episode_offset + transitions.tick
    baseline = compute_leave_one_out_mean(cost_to_go, dim=1)

    def gather_rows(values: Tensor) -> Tensor:
        return values.flatten().index_select(0, cell)

    cost_unit = rollout.env.rules.full_visit_cost
    scale = baseline.flatten().index_select(0, episode_offset) + 1e-3 * cost_unit
    current_errors = [divergence * tick_count, compute_leave_one_out_mean(divergence, dim=1) * tick_count]
    future_losses = [baseline, compute_leave_one_out_mean(_reverse_cumsum(divergence), dim=1)]
    features = [(gather_rows(values) / scale).log1p() * 2 for values in current_errors + future_losses]
    features.append((scale / cost_unit).log() / 2)
    deficiency = cost_to_go[..., 0] + rollout.start_cost.view(-1, rollout.replay_count)
    return EpisodeReturns(
        deficiency, gather_rows(cost_to_go), gather_rows(baseline), scale, torch.stack(features, dim=1)
    )


def compute_gae(
    transitions: Transitions, residuals: Tensor, shape: tuple[int, int], gae_lambda: float
) -> Tensor:
    """Return generalised advantage estimates [row].

    Args:
        residuals: The predicted minus the realised cost-to-go, shape [row].
        shape: The number of episodes and of steps.
    """
    table = residuals.new_zeros(shape[0], shape[1] + 1).index_put(
        (transitions.episode, transitions.step), residuals
    )
    td_errors = table[:, :-1] - table[:, 1:]
    steps = torch.arange(td_errors.shape[1], device=table.device)
    decay = torch.full_like(table[0, :1], gae_lambda).pow((steps[:, None] - steps).clamp(min=0)).tril()
    return (td_errors @ decay)[transitions.episode, transitions.step]


def _reverse_cumsum(per_tick: Tensor) -> Tensor:
    return per_tick.flip(2).cumsum(dim=2).flip(2)
