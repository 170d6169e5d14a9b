"""Ridge members for the reference ensemble of a small cohort.

With few labels, no single input outweighs the sparsity penalty, and the networks become constant. A ridge
regression pools many weak inputs instead, and never drops them all.
"""

import numpy as np
import torch
from scipy.optimize import minimize
from torch import Tensor
from torch.nn import functional

from ras.arrays import Array
from ras.models.reference import ReferenceEnsemble

MAX_ITERATION_COUNT = 100
MAX_ROW_COUNT = 20_000  # a patient's rows are nearly redundant, so more are subsampled


def fit_ridge(
    inputs: Tensor, label: Tensor, weight: Tensor, class_count: int, label_count: int, prior_variance: float
) -> Tensor:
    """Return the coefficients [class, input + 1] of a multinomial logistic regression, the intercept last.

    Args:
        inputs: Shape [row, input].
        label: Shape [row].
        weight: Shape [row], with mean 1.
        label_count: The number of independent labels among the rows.
        prior_variance: Summed over a class's coefficients, so that it suits any number of inputs.
    """
    stride = -(-len(label) // MAX_ROW_COUNT)
    inputs, label, weight = (
        functional.pad(inputs[::stride], (0, 1), value=1),
        label[::stride],
        weight[::stride],
    )
    precision = inputs.shape[1] / prior_variance

    def compute_loss_and_gradient(values: Array) -> tuple[float, Array]:
        coefficients = inputs.new_tensor(values).view(class_count, -1).requires_grad_()
        log_losses = functional.cross_entropy(inputs @ coefficients.T, label, reduction="none")
        penalty = precision * coefficients[:, :-1].square().sum() + 0.01 * coefficients[:, -1].square().sum()
        loss = label_count * (log_losses * weight).mean() + penalty / 2
        return loss.item(), torch.autograd.grad(loss, coefficients)[0].flatten().cpu().double().numpy()

    start, options = np.zeros(class_count * inputs.shape[1]), {"maxiter": MAX_ITERATION_COUNT}
    result = minimize(compute_loss_and_gradient, start, jac=True, method="L-BFGS-B", options=options)
    return inputs.new_tensor(result.x).view(class_count, -1)


@torch.no_grad()
def set_linear_members(ensemble: ReferenceEnsemble, coefficients: Tensor, member_count: int) -> None:
    """Make the last `member_count` members compute the logits of `coefficients`, as relu(x) - relu(-x).

    The ensemble needs two hidden units per class.
    """
    members, class_count = slice(len(ensemble.input_weight) - member_count, None), len(coefficients)
    for parameter in ensemble.parameters():
        parameter[members] = 0
    identity = torch.eye(class_count, device=coefficients.device)
    signs = torch.cat([identity, -identity], dim=1)
    ensemble.input_weight[members, : 2 * class_count] = signs.T @ coefficients[:, :-1]
    ensemble.output_weight[members, :, : 2 * class_count] = signs
    ensemble.output_bias[members] = coefficients[:, -1:]
