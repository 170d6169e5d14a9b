import copy

import torch

from ras.training.optimizer import ScheduledAdamW


def test_step_equals_torch_adamw_with_gradient_clipping():
    actual = torch.nn.Linear(3, 2)
    expected = copy.deepcopy(actual)
    optimizer = ScheduledAdamW(actual, learning_rate=0.1, step_count=4, weight_decay=0.5)
    groups = [
        {"params": [expected.weight], "weight_decay": 0.5},
        {"params": [expected.bias], "weight_decay": 0},
    ]
    torch_optimizer = torch.optim.AdamW(groups, betas=(0.9, 0.99))
    for learning_rate, input_scale in ((0.1, 100), (0.075, 0.1), (0.05, 3)):
        inputs = input_scale * torch.arange(3.0)
        optimizer.step(actual(inputs).square().sum())
        torch_optimizer.zero_grad()
        expected(inputs).square().sum().backward()
        torch.nn.utils.clip_grad_norm_(expected.parameters(), 1)
        for group in torch_optimizer.param_groups:
            group["lr"] = learning_rate
        torch_optimizer.step()
    torch.testing.assert_close(actual.state_dict(), expected.state_dict())
