"""Proximal policy optimisation of the CVaR objective, at all levels of lambda in one batch."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from ras.config.train import PolicySettings
from ras.envs.batched_env import BatchedSensingEnv
from ras.envs.cohort_tensors import CohortTensors
from ras.models.action_distribution import Action
from ras.models.actor_critic import Actor, Critic
from ras.models.predictor import Predictor
from ras.policies.actor_policy import ActorPolicy
from ras.rollouts.collection import run_episodes
from ras.training.advantages import compute_gae, compute_returns
from ras.training.cvar_objective import CVaRObjective
from ras.training.optimizer import ScheduledAdamW
from ras.training.sampling import sample_indices
from ras.training.schedule_grid_search import ScheduleGridSearch


class RolloutBatch(NamedTuple):
    """The inputs of the PPO loss, one row per transition."""

    is_valid: Tensor  # 0 for the padding rows of static shapes, whose advantage and advantage_scale are 0 too
    inputs: Tensor
    time: Tensor
    wait: Tensor
    tests: Tensor
    log_prob: Tensor
    advantage: Tensor
    advantage_scale: Tensor  # the patient's mean absolute advantage
    privileged_features: Tensor
    value_target: Tensor


def compute_clipped_surrogate(
    log_prob: Tensor, old_log_prob: Tensor, advantage: Tensor, clip_range: float
) -> Tensor:
    """Return PPO's surrogate objective, summed over rows; all tensors are [row].

    Clipped rows have no gradient, so they are left out of the sum.
    """
    ratio = (log_prob - old_log_prob).exp()
    is_unclipped = (ratio.detach() - 1) * advantage.sign() < clip_range
    return ratio @ (advantage * is_unclipped)


class CVaRPPO:
    """One iteration is `update(collect_rollouts())`."""

    def __init__(
        self,
        actor: Actor,
        predictor: Predictor,
        patients: CohortTensors,
        grid_search: ScheduleGridSearch,
        objective: CVaRObjective,
        settings: PolicySettings,
        iteration_count: int,
    ) -> None:
        self.actor, self.predictor, self.patients = actor, predictor, patients
        self.grid_search, self.objective, self.settings = grid_search, objective, settings
        with patients.device:
            self.critic = Critic(actor.width, settings.critic_width)
        step_count = iteration_count * settings.minibatches
        self.optimizer = ScheduledAdamW(
            nn.ModuleList([actor, self.critic]), settings.learning_rate, step_count
        )
        # Sampling priorities start from the risk, and then track each patient's advantages.
        priority = (patients.compute_risk_deviation() * patients.time_weights).sum(dim=1)
        self.priority = priority / priority.mean()

    def get_state(self) -> list[Tensor]:
        return [*self.optimizer.get_state(), self.priority]

    @torch.inference_mode()
    def collect_rollouts(self) -> RolloutBatch:
        """Run episodes [level, patient, replay], and weight each advantage by the CVaR objective."""
        settings = self.settings
        level_count, patient_count, replay_count = settings.levels, settings.patients, settings.replays
        assert patient_count is not None
        patient_indices, importance = self._sample_patients(level_count, patient_count)
        # Stratified levels, so that training covers the whole range.
        level = (
            torch.arange(level_count, device=importance.device) + torch.rand_like(importance[:, 0])
        ) / level_count
        level = level[:, None, None].expand(level_count, patient_count, replay_count)
        env = BatchedSensingEnv(self.patients, self.predictor, patient_indices)
        policy = ActorPolicy(self.actor, env, level.flatten(), explore=True)
        rollout = run_episodes(env, policy, replay_count)
        transitions, is_valid, features = (
            rollout.transitions,
            rollout.is_valid.float(),
            torch.cat(policy.features),
        )
        divergence_price = self.grid_search.get_divergence_price(level[..., 0].flatten())
        returns = compute_returns(rollout, divergence_price, settings.closing or 0.0)

        tail_membership = self.objective.estimate_tail_membership(
            returns.deficiency.view(level.shape), importance
        )
        weight = (self.objective.compute_weights(tail_membership) * importance[..., None]).flatten()[
            transitions.episode
        ]
        value = returns.baseline + returns.scale * self.critic(features, returns.privileged_features)
        residuals = is_valid * (value - returns.cost_to_go)
        advantage = weight * compute_gae(
            transitions, residuals, (level.numel(), rollout.step_count), settings.gae_lambda
        )

        patient, time = transitions.episode // replay_count, env.times[transitions.tick]
        level_index = patient // patient_count
        advantage /= (
            _compute_group_mean(advantage.abs(), is_valid, level_index, level_count)
            .clamp(min=1e-30)
            .take(level_index)
        )
        advantage_scale = _compute_group_mean(advantage.abs(), is_valid, patient, len(patient_indices))
        self._update_priority(patient_indices, advantage_scale.view(level_count, patient_count), importance)
        return RolloutBatch(
            is_valid,
            torch.cat(policy.inputs),
            time,
            transitions.wait,
            transitions.tests,
            log_prob=self.actor.build_distribution(features, time).log_prob(
                Action(transitions.wait, transitions.tests)
            ),
            advantage=advantage,
            advantage_scale=is_valid * advantage_scale.take(patient),
            privileged_features=returns.privileged_features,
            value_target=((returns.cost_to_go - returns.baseline) / returns.scale).clamp(max=3),
        )

    def update(self, rollout_batch: RolloutBatch) -> dict[str, Tensor]:
        """Run one epoch of the PPO loss, and return the last minibatch's metrics.

        A new batch costs less than a second epoch gains.
        """
        settings = self.settings
        # The bonus decays to 0, so that training ends near the mode, which is what gets deployed.
        entropy_weight = settings.entropy * (1 - self.optimizer.progress / settings.entropy_until).clamp(
            min=0
        )
        rollout_batch = RolloutBatch(*(field.clone() for field in rollout_batch))  # leaves inference mode
        step_count = rollout_batch.is_valid.sum()
        row_weight = settings.minibatches / step_count
        for offset in range(settings.minibatches):
            # Patients are in random order, so strided rows are a fair sample of all steps and levels.
            batch = RolloutBatch(*(field[offset :: settings.minibatches] for field in rollout_batch))
            features = self.actor.trunk(batch.inputs)
            distribution = self.actor.build_distribution(features, batch.time)
            log_prob, entropy = distribution.evaluate_action(Action(batch.wait, batch.tests))
            surrogate = compute_clipped_surrogate(
                log_prob, batch.log_prob, batch.advantage, settings.clip_range
            )
            value_loss = (
                self.critic(features, batch.privileged_features) - batch.value_target
            ).square() @ batch.is_valid
            # A uniform bonus would be negligible beside the large advantages of high-risk patients.
            loss = value_loss - surrogate - entropy @ (entropy_weight * batch.advantage_scale)
            self.optimizer.step(row_weight * loss)
        totals = {"actor_loss": -surrogate, "critic_loss": value_loss, "entropy": entropy @ batch.is_valid}
        metrics = {f"policy/{name}": row_weight * total.detach() for name, total in totals.items()}
        return metrics | {"policy/steps": step_count}

    def _sample_patients(self, level_count: int, patient_count: int) -> tuple[Tensor, Tensor]:
        """Return prioritised patient indices, and their importance weights [level, patient]."""
        fraction = self.settings.prioritised_fraction
        weight = 1 - fraction + self.priority * (fraction / self.priority.mean().clamp(min=1e-9))
        patient_indices = sample_indices(
            weight.cumsum(dim=0, dtype=torch.double), (level_count * patient_count,)
        )
        return patient_indices, 1 / weight[patient_indices].view(level_count, patient_count)

    def _update_priority(self, patient_indices: Tensor, advantage_scale: Tensor, importance: Tensor) -> None:
        """Both tensors are [level, patient]. Priorities are normalised to a mean of 1 within each level."""
        level_total = advantage_scale.sum(dim=1, keepdim=True).clamp(min=1e-30)
        observed = advantage_scale / importance * importance.sum(dim=1, keepdim=True) / level_total
        target = self.priority.scatter_reduce(
            0, patient_indices, observed.flatten(), "mean", include_self=False
        )
        self.priority.lerp_(target, self.settings.priority_update_rate)


def _compute_group_mean(values: Tensor, is_valid: Tensor, group: Tensor, group_count: int) -> Tensor:
    """Return [group]: the mean of `values` over each group's valid rows; other rows must hold 0."""
    total, count = (
        values.new_zeros(group_count).scatter_add(0, group, terms) for terms in (values, is_valid)
    )
    return total / count
