"""The cap and the repeat gaps. The environment and `recommend` both pass every order through here."""

from typing import NamedTuple

import torch
from torch import Tensor

from ras.config.rules import TIME_TOLERANCE, Rules

CAP_TOLERANCE = 1e-9  # relative round-off in a sum of prices


class OrderState(NamedTuple):
    """In float64 and the environment's units. Both tensors have no columns if the rules have no limits."""

    spent: Tensor  # [episode, 1]
    ordered_at: Tensor  # [episode, test]: the time of the latest order, -inf for none


class PlacedOrder(NamedTuple):
    happened: Tensor  # [episode]: whether the visit takes place
    bought: Tensor  # [episode, test]
    order_state: OrderState  # after the visit


class OrderLimits:
    def __init__(self, rules: Rules, device: torch.device) -> None:
        self._rules = rules
        self._prices = torch.tensor(rules.prices, dtype=torch.double, device=device)
        self._min_gaps = self._prices.new_tensor([test.min_order_gap for test in rules.tests.values()])

    def create_initial_state(self, episode_count: int) -> OrderState:
        has_limits = self._rules.has_order_limits
        spent = self._prices.new_zeros(episode_count, int(has_limits))
        return OrderState(
            spent, self._prices.new_full((episode_count, len(self._prices) * has_limits), -torch.inf)
        )

    def place_order(
        self, order_state: OrderState, time: Tensor, tests: Tensor, in_follow_up: Tensor
    ) -> PlacedOrder:
        """Decide whether each visit happens and which of its tests are taken.

        Args:
            order_state: Before the visit.
            time: The visit's time in the environment's unit, shape [episode].
            tests: The requested tests, boolean, shape [episode, test].
            in_follow_up: Whether the patient is still followed at `time`, shape [episode].
        """
        if not self._rules.has_order_limits:
            return PlacedOrder(in_follow_up, tests & in_follow_up[:, None], order_state)
        tests, is_affordable = self._filter_tests(order_state, time, tests)
        happened = in_follow_up & is_affordable
        bought = tests & happened[:, None]
        return PlacedOrder(happened, bought, self._charge_visit(order_state, time, bought, happened))

    def compute_features(self, order_state: OrderState, time: Tensor) -> Tensor:
        """Return [episode, feature]: the spent fraction of the cap, and each test's remaining repeat gap."""
        if not self._rules.has_order_limits:
            return order_state.spent.float()
        remaining_gap = (order_state.ordered_at + self._min_gaps - time[:, None]) / self._rules.longest_wait
        spent_fraction = order_state.spent / (self._rules.cap or torch.inf)
        return torch.cat([spent_fraction, remaining_gap.clamp(0, 2)], dim=1).float()

    def _filter_tests(self, order_state: OrderState, time: Tensor, tests: Tensor) -> tuple[Tensor, Tensor]:
        """Return the allowed `tests`, and whether the visit is affordable.

        A test within its repeat gap is dropped. The others are kept in their listed order while the cap pays
        for them. There is no visit once the cap cannot pay for any test, or for the fee.
        """
        rules = self._rules
        elapsed = time[:, None] - order_state.ordered_at
        tests = tests & (elapsed >= self._min_gaps - TIME_TOLERANCE * rules.wait.step)
        if rules.cap is None:
            return tests, torch.ones_like(tests[:, 0])
        funds = rules.cap * (1 + CAP_TOLERANCE) - order_state.spent[:, 0]
        remaining, allowed = funds - rules.visit_fee, []
        for requested, price in zip(tests.unbind(1), self._prices, strict=True):
            allowed.append(requested & (price <= remaining))
            remaining = remaining - price * allowed[-1]
        tests = torch.stack(allowed, dim=1)
        return tests, (funds >= rules.min_visit_cost) & (tests.any(dim=1) | (funds >= rules.empty_visit_fee))

    def _charge_visit(
        self, order_state: OrderState, time: Tensor, bought: Tensor, happened: Tensor
    ) -> OrderState:
        rules = self._rules
        is_empty_visit = (happened & ~bought.any(dim=1)).double()
        cost = bought.double() @ self._prices + rules.visit_fee * bought.any(dim=1).double()
        spent = order_state.spent + (cost + rules.empty_visit_fee * is_empty_visit)[:, None]
        return OrderState(spent, torch.where(bought, time[:, None], order_state.ordered_at))
