import torch
from builders import CPU, build_rules

from ras.models.action_distribution import Action
from ras.models.actor_critic import Actor
from ras.torch_state import use_seed


def test_wait_logits_do_not_saturate_under_entropy_maximisation():
    rules = build_rules()
    with use_seed(0, CPU):
        actor = Actor(rules, rules.waits, observation_size=3, width=32)
    inputs, time = torch.ones(1, 4), torch.zeros(1)
    action = Action(torch.tensor([2]), torch.ones(1, 2).bool())
    optimizer = torch.optim.Adam(actor.parameters(), lr=0.01, betas=(0.9, 0.99))
    for step in range(600):
        log_prob, entropy = actor(inputs, time).evaluate_action(action)
        optimizer.zero_grad()
        (-entropy if step < 400 else -log_prob).backward()
        optimizer.step()
    assert log_prob.exp() > 0.9
