"""The greedy baseline: order what has a positive one-step value of information, as if no visit followed."""

from collections.abc import Sequence
from dataclasses import replace
from random import Random
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from ras.baselines.local_search import LocalSearch, SearchSpace
from ras.config.rules import Rules
from ras.envs.batched_env import BatchedSensingEnv
from ras.envs.state import EnvState
from ras.models.action_distribution import Action
from ras.models.layers import ObservationNormaliser, build_mlp, build_output_head
from ras.policies.fixed_schedules import get_filler_tests
from ras.policies.policy import Policy, PolicySet
from ras.policies.random_schedules import RandomSchedulePolicy
from ras.rollouts.collection import run_episodes
from ras.training.optimizer import ScheduledAdamW

WIDTH = 64
LEARNING_RATE = 0.005
EPISODES_PER_ROLLOUT = 2048
BATCH_SIZE = 1024
# The search starts from a grid of this size:
INITIAL_WAIT_COUNT = 4
INITIAL_PRICE_COUNT = 12


class GreedyDesign(NamedTuple):
    first_wait: int  # in ticks
    wait: int
    divergence_price: float


class InformationValueNetwork(nn.Module):
    """Predicts the remaining divergence without tests, and the fraction that each test leaves."""

    def __init__(self, rules: Rules, observation_size: int) -> None:
        super().__init__()
        self.normaliser = ObservationNormaliser(observation_size + 1)
        self.layers = build_mlp(observation_size + 1, WIDTH, WIDTH).append(
            build_output_head(WIDTH, 1 + len(rules.tests))
        )
        self.divergence_scale = 1.0

    def forward(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        """Return both as logarithms, with shapes [episode] and [episode, test]."""
        outputs = self.layers(self.normaliser(inputs))
        return outputs[:, 0].clamp(max=10) + np.log(self.divergence_scale), functional.logsigmoid(
            2 + outputs[:, 1:]
        )


def build_greedy_space(search: LocalSearch, effort: int) -> SearchSpace[GreedyDesign]:
    """Fit the value network, longer for a higher `effort`, and return the space of waits and prices."""
    rules, network = search.rules, _fit_value_network(search, effort)
    waits = np.linspace(rules.waits[0], rules.waits[-1], INITIAL_WAIT_COUNT).round().astype(int).tolist()
    min_test_price = min(filter(None, rules.prices), default=rules.visit_fee)
    prices = (min_test_price / network.divergence_scale) * np.geomspace(0.3, 3e3, INITIAL_PRICE_COUNT)

    def mutate_design(design: GreedyDesign, rng: Random) -> GreedyDesign:
        first_wait, wait = (
            min(max(ticks + rng.choice((-2, -1, 0, 0, 0, 1, 2)), rules.waits[0]), rules.waits[-1])
            for ticks in design[:2]
        )
        return GreedyDesign(first_wait, wait, design.divergence_price * rng.lognormvariate(0, 0.4))

    def describe_design(design: GreedyDesign) -> str:
        first_wait, wait = (ticks * rules.wait.step for ticks in design[:2])
        return f"λ = {design.divergence_price / rules.horizon:.3g}, every {wait:g} from {first_wait:g}"

    initial_designs = [GreedyDesign(wait, wait, price) for wait in waits for price in prices.tolist()]
    return SearchSpace(
        initial_designs, mutate_design, lambda designs: _make_policies(network, designs), describe_design
    )


def select_tests_greedily(
    expected_loss: Tensor, residual_fractions: Tensor, prices: Tensor, fee: float
) -> Tensor:
    """Return [episode, test]: the tests whose gain exceeds their price, if the set also covers `fee`.

    Args:
        expected_loss: The remaining divergence without tests, in units of cost, shape [episode].
        residual_fractions: The fraction of the loss that each test leaves, shape [episode, test].
        prices: Shape [test].
    """
    selected, remaining_loss = torch.zeros_like(residual_fractions, dtype=torch.bool), expected_loss
    for _ in prices:
        net_gains = (remaining_loss[:, None] * (1 - residual_fractions) - prices).masked_fill(selected, -1)
        net_gain, test = net_gains.max(dim=1, keepdim=True)
        selected |= torch.zeros_like(selected).scatter(1, test, net_gain > 0)
        remaining_loss = expected_loss * residual_fractions.where(selected, 1).prod(dim=1)
    return selected & (expected_loss - remaining_loss - selected.float() @ prices > fee)[:, None]


def _make_policies(network: InformationValueNetwork, designs: Sequence[GreedyDesign]) -> PolicySet:
    def build_policy(env: BatchedSensingEnv) -> Policy:
        rules, device = env.rules, env.device
        first_waits, waits, divergence_prices = (
            torch.tensor(field, device=device) for field in zip(*designs, strict=True)
        )
        prices, filler_tests = torch.tensor(rules.prices, device=device), get_filler_tests(rules, device)
        network.to(device)

        def select_action(state: EnvState) -> Action:
            design = state.episode % len(designs)
            wait = torch.where(state.tick == 0, first_waits[design], waits[design])
            log_divergence, log_fractions = network(_build_inputs(env, state, wait))
            fee = rules.visit_fee - rules.empty_visit_fee
            tests = select_tests_greedily(
                divergence_prices[design] * log_divergence.exp(), log_fractions.exp(), prices, fee
            )
            is_empty = ~tests.any(dim=1)
            may_stop = state.tick + rules.waits[-1] >= env.simulator.horizon_tick
            # An empty visit that would cost something is skipped where the rules allow.
            wait = wait.masked_fill(is_empty & may_stop & filler_tests.any(), rules.waits[-1])
            return Action(wait, torch.where(is_empty[:, None], filler_tests, tests))

        return select_action

    return PolicySet(len(designs), build_policy)


def _build_inputs(env: BatchedSensingEnv, state: EnvState, wait: Tensor) -> Tensor:
    return torch.cat([env.get_observation(state), wait[:, None] / env.rules.waits[-1]], dim=1)


def _fit_value_network(search: LocalSearch, effort: int) -> InformationValueNetwork:
    """Fit by Poisson regression, whose minimiser is the mean however skewed the divergences are."""
    samples = [sample for _ in range(effort) for sample in _sample_random_visits(search)]
    inputs, tests, without_tests, with_tests = map(torch.cat, zip(*samples, strict=True))
    with inputs.device:
        network = InformationValueNetwork(search.rules, search.predictor.observation_size)
    network.normaliser.fit(inputs)
    network.divergence_scale = float(without_tests.mean().clamp(min=1e-12))
    update_count = 50 * effort
    optimizer = ScheduledAdamW(network, LEARNING_RATE, update_count, weight_decay=0.1)
    for _ in range(update_count):
        batch = torch.randint(len(inputs), (BATCH_SIZE,), device=inputs.device)
        log_divergence, log_fractions = network(inputs[batch])
        log_fraction = (log_fractions * tests[batch]).sum(dim=1)
        loss = (
            log_divergence.exp()
            - without_tests[batch] * log_divergence
            + without_tests[batch] * log_fraction.exp()
            - with_tests[batch] * log_fraction
        )
        optimizer.step(loss.mean() / network.divergence_scale)
    return network.requires_grad_(False)


def _sample_random_visits(search: LocalSearch) -> list[tuple[Tensor, ...]]:
    """Return, per step: the inputs, the tests, and the remaining divergence without and with them."""
    patients = replace(search.patients, static_shapes=False)
    patient_indices = torch.randint(len(patients), (EPISODES_PER_ROLLOUT,), device=patients.device)
    env = BatchedSensingEnv(patients, search.predictor, patient_indices)
    random_policy, samples = RandomSchedulePolicy(patients, EPISODES_PER_ROLLOUT), list[tuple[Tensor, ...]]()

    def record_action(state: EnvState) -> Action:
        action = random_policy(state)
        next_state, _ = env.step(state, action)
        end_tick = torch.full_like(state.tick, env.simulator.horizon_tick)
        without_tests = env.compute_divergence(state._replace(tick=next_state.tick), end_tick)
        with_tests = env.compute_divergence(next_state, end_tick)
        samples.append((_build_inputs(env, state, action.wait), action.tests, without_tests, with_tests))
        return action

    run_episodes(env, record_action)
    return samples
