"""AdamW with its schedule. All state lives in tensors, as CUDA graphs and checkpoints require."""

import torch
from torch import Tensor, nn
from torch.optim.adamw import adamw

WARMUP_FRACTION = 0.03


class ScheduledAdamW:
    """The learning rate warms up, then decays linearly to 0 at `step_count`. Biases have no weight decay."""

    def __init__(
        self, module: nn.Module, learning_rate: float, step_count: int, weight_decay: float = 0.0
    ) -> None:
        named = {name: parameter for name, parameter in module.named_parameters() if parameter.numel()}
        self._parameters: list[Tensor] = [
            named[name] for name in sorted(named, key=lambda name: "bias" in name)
        ]
        decayed_count = sum("bias" not in name for name in named) if weight_decay else 0
        self._groups = {weight_decay: slice(decayed_count)} | {0.0: slice(decayed_count, None)}
        self._moments = [[torch.zeros_like(parameter) for parameter in self._parameters] for _ in range(2)]
        self._steps = [parameter.new_zeros(()) for parameter in self._parameters]
        self._step_count, step = step_count, torch.arange(step_count, device=self._steps[0].device)
        warmup, decay = (step + 1) / (WARMUP_FRACTION * step_count), 1 - step / step_count
        self._learning_rates = learning_rate * torch.minimum(warmup, decay)

    @property
    def progress(self) -> Tensor:
        """The completed fraction of the steps."""
        return self._steps[0] / self._step_count

    def get_state(self) -> list[Tensor]:
        return [*self._parameters, *self._moments[0], *self._moments[1], *self._steps]

    def step(self, loss: Tensor, clip_gradient: bool = True) -> None:
        """Differentiate `loss` and update the parameters; `clip_gradient` limits the gradient norm to 1."""
        raw_gradients = torch.autograd.grad(loss, self._parameters, materialize_grads=True)
        gradients = [gradient.contiguous() for gradient in raw_gradients]
        divisor = (
            torch.cat([gradient.view(-1) for gradient in gradients]).norm().clamp(min=1)
            if clip_gradient
            else None
        )
        learning_rate = self._learning_rates.take(self._steps[0].long())
        with torch.no_grad():
            for weight_decay, group in self._groups.items():
                adamw(
                    self._parameters[group],
                    gradients[group],
                    self._moments[0][group],
                    self._moments[1][group],
                    [],
                    self._steps[group],
                    fused=True,
                    capturable=not learning_rate.is_cpu,
                    grad_scale=divisor,
                    amsgrad=False,
                    beta1=0.9,
                    beta2=0.99,
                    lr=learning_rate,
                    weight_decay=weight_decay,
                    eps=1e-8,
                    maximize=False,
                )


def compute_sparsity_penalty(weight_norms: Tensor) -> Tensor:
    """Return a group log penalty, summed over the last dimension of `weight_norms` [..., input].

    Being concave, it drives the weights of weak inputs to 0 and barely shrinks those of strong ones.
    """
    return (weight_norms / 0.02).log1p().sum(dim=-1)
