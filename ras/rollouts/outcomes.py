"""The cost and divergence of several policies on the same patients."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import pandas as pd
import torch
from torch import Tensor

from ras.envs.active_rows import count_static_rows
from ras.envs.batched_env import BatchedSensingEnv
from ras.envs.cohort_tensors import CohortTensors
from ras.models.predictor import Predictor
from ras.policies.policy import PolicySet
from ras.rollouts.buffer import RolloutBuffer
from ras.rollouts.collection import run_policy_set

# These bound the memory of one rollout.
MAX_EPISODE_COUNT = 4096
MAX_STATIC_ROW_COUNT = 1_000_000


class Outcomes(NamedTuple):
    """Both tensors are [policy, patient]."""

    cost: Tensor
    divergence: Tensor

    def compute_deficiency(self, divergence_price: Tensor) -> Tensor:
        """`divergence_price` [policy] is lambda * horizon: the cost of one nat of mean divergence."""
        return self.cost + divergence_price[:, None] * self.divergence

    def to_frame(self, objective: Callable[[Tensor], Tensor]) -> pd.DataFrame:
        """Return a row per policy, with the columns from which a Pareto front is built."""
        columns = {
            "cost": self.cost.double().mean(dim=1),
            "cost_error": self.cost.std(dim=1) / self.cost.shape[1] ** 0.5,
            "divergence": self.divergence.mean(dim=1),
            "averse_divergence": objective(self.divergence),
        }
        return pd.DataFrame({name: values.tolist() for name, values in columns.items()})


def iterate_rollouts(
    patients: CohortTensors, predictor: Predictor, patient_indices: Tensor, policies: PolicySet
) -> Iterator[RolloutBuffer]:
    """Run `policies` on consecutive chunks of `patient_indices`."""
    static_limit = MAX_STATIC_ROW_COUNT // count_static_rows(patients.rules)
    episode_count = static_limit if patients.static_shapes else MAX_EPISODE_COUNT
    for chunk in torch.split(patient_indices, max(1, episode_count // policies.size)):
        yield run_policy_set(BatchedSensingEnv(patients, predictor, chunk), policies)


@torch.no_grad()
def evaluate_policies(
    patients: CohortTensors,
    predictor: Predictor,
    patient_indices: Tensor,
    policies: PolicySet,
    terminal_weight: float = 0.0,
) -> Outcomes:
    """Return each policy's outcomes for `patient_indices`; see `RolloutBuffer.compute_divergence`."""
    chunks = [
        (rollout.compute_cost(), rollout.compute_divergence(terminal_weight).sum(dim=2))
        for rollout in iterate_rollouts(patients, predictor, patient_indices, policies)
    ]
    return Outcomes(*(torch.cat(field).T for field in zip(*chunks, strict=True)))
