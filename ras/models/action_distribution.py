"""The action at a visit, and its probability distribution."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

ORDER_VISIT, EMPTY_VISIT, STOP = range(3)  # the visit kinds: with tests, without tests, and no further visit
MASKED_LOGIT = -1e9  # has probability exactly 0 and, unlike -inf, gives no NaN


class Action(NamedTuple):
    wait: Tensor  # [episode], in ticks; a wait that reaches the horizon means no further visit
    tests: Tensor  # [episode, test], boolean


class _LogProbTerms(NamedTuple):
    log_prob: Tensor
    kind_log_probs: Tensor
    wait_log_probs: Tensor
    test_logits: Tensor
    test_normaliser: Tensor  # a non-empty set's log-probability is this plus its tests' logits


class ActionDistribution:
    """Factorised as the visit kind, then the wait, then a non-empty set of tests for an `ORDER_VISIT`."""

    def __init__(
        self,
        kind_logits: Tensor,
        wait_logits: Tensor,
        test_logits: Tensor,
        reaches_horizon: Tensor,
        waits: range,
    ) -> None:
        """The episode dimension is last in every tensor.

        Args:
            kind_logits: Shape [3, episode].
            wait_logits: Shape [kind, wait, episode], for `ORDER_VISIT` and, if allowed, `EMPTY_VISIT`.
            test_logits: Shape [2, test, episode], at the shortest and the longest wait.
            reaches_horizon: 1 or 0, shape [wait, episode]. `STOP` is allowed once the longest wait does.
            waits: The available waits, in ticks.
        """
        no_visit_fits = reaches_horizon[0]
        empty_mask = no_visit_fits if len(wait_logits) > EMPTY_VISIT else torch.ones_like(no_visit_fits)
        kind_mask = torch.stack([no_visit_fits, empty_mask, 1 - reaches_horizon[-1]])
        self._kind_logits = kind_logits.add(kind_mask, alpha=MASKED_LOGIT)
        self._wait_logits = wait_logits.add(reaches_horizon, alpha=MASKED_LOGIT)
        self._test_logits, self._reaches_horizon, self._waits = test_logits, reaches_horizon, waits
        self._last_wait_index = len(waits) - 1

    def mode(self) -> Action:
        kind = _argmax(self._kind_logits)
        wait_index = _argmax(_select_kind(self._wait_logits, kind))
        logits = self._interpolate_test_logits(wait_index)
        test_index = torch.arange(len(logits), device=logits.device)[:, None]
        return self._build_action(kind, wait_index, (logits > 0) | (test_index == _argmax(logits)))

    def sample(self) -> Action:
        kind = _sample_categorical(self._kind_logits)
        wait_index = _sample_categorical(_select_kind(self._wait_logits, kind))
        logits = self._interpolate_test_logits(wait_index)
        # Sampling the first ordered test, then the later ones independently, never gives an empty set.
        first_test = _sample_categorical(logits + functional.logsigmoid(-logits).cumsum(dim=0))
        test_index = torch.arange(len(logits), device=logits.device)[:, None]
        later_tests = (test_index > first_test) & (torch.rand_like(logits) < logits.sigmoid())
        return self._build_action(kind, wait_index, (test_index == first_test) | later_tests)

    def log_prob(self, action: Action) -> Tensor:
        return self._compute_terms(action).log_prob

    def evaluate_action(self, action: Action) -> tuple[Tensor, Tensor]:
        """Return the log-probability and the entropy, both [episode].

        The entropy is exact, except that the tests' term is taken at the action's wait.
        """
        log_prob, kind_log_probs, wait_log_probs, logits, normaliser = self._compute_terms(action)
        wait_term = (self._wait_logits.softmax(dim=1) * wait_log_probs).sum(dim=1)
        # 1 + exp(normaliser) is 1 / P(any test), the factor by which conditioning raises each probability.
        test_term = normaliser.addcmul((logits.sigmoid() * logits).sum(dim=0), 1 + normaliser.exp())
        padding = kind_log_probs.new_zeros(3 - len(wait_log_probs), len(normaliser))
        conditional_terms = torch.cat([wait_term[:1] + test_term, wait_term[1:], padding])
        return log_prob, -(kind_log_probs.exp() * (kind_log_probs + conditional_terms)).sum(dim=0)

    def _compute_terms(self, action: Action) -> _LogProbTerms:
        wait_index, tests = (action.wait - self._waits.start) // self._waits.step, action.tests.T.float()
        has_visit = 1 - _gather_first(self._reaches_horizon, wait_index)
        has_order = tests.amax(dim=0) * has_visit
        kind = (2 - has_visit - has_order).long()
        kind_log_probs = self._kind_logits.log_softmax(dim=0)
        wait_log_probs = self._wait_logits.log_softmax(dim=1)
        logits = self._interpolate_test_logits(wait_index)
        empty_set_log_prob = functional.logsigmoid(-logits).sum(dim=0)
        normaliser = empty_set_log_prob - (-empty_set_log_prob.expm1()).log()
        log_prob = _gather_first(kind_log_probs, kind).addcmul(
            _gather_first(_select_kind(wait_log_probs, kind), wait_index), has_visit
        )
        log_prob = log_prob.addcmul(normaliser + (logits * tests).sum(dim=0), has_order)
        return _LogProbTerms(log_prob, kind_log_probs, wait_log_probs, logits, normaliser)

    def _interpolate_test_logits(self, wait_index: Tensor) -> Tensor:
        at_shortest, at_longest = self._test_logits.unbind(0)
        logits = at_shortest.lerp(at_longest, wait_index / max(self._last_wait_index, 1))
        return (logits * 0.2).sigmoid() * 20 - 10  # bounded, so that P(any test) cannot round to 0

    def _build_action(self, kind: Tensor, wait_index: Tensor, tests: Tensor) -> Action:
        wait_index = wait_index.masked_fill(kind == STOP, self._last_wait_index)
        wait = self._waits.start + wait_index * self._waits.step
        return Action(wait, (tests & (kind == ORDER_VISIT)).T.contiguous())


def _select_kind(per_kind: Tensor, kind: Tensor) -> Tensor:
    if len(per_kind) == 1:
        return per_kind.squeeze(0)
    is_empty_visit = kind.clamp(max=EMPTY_VISIT).float()
    return (per_kind * torch.stack([1 - is_empty_visit, is_empty_visit])[:, None]).sum(dim=0)


def _gather_first(values: Tensor, index: Tensor) -> Tensor:
    return values.gather(0, index[None]).squeeze(0)


def _argmax(logits: Tensor) -> Tensor:
    return logits.max(dim=0).indices  # faster than argmax along the first dimension on a CPU


def _sample_categorical(logits: Tensor) -> Tensor:
    """Return one category per episode; a category of probability 0 is never sampled."""
    cumulative = logits.softmax(dim=0).cumsum(dim=0)
    total = cumulative[-1]
    return ((1 - torch.rand_like(total)) * total - cumulative).relu_().sign_().sum(dim=0).long()
