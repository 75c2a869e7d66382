"""A loss term of your own: noise on the state should hardly move the action."""

import torch
from torch import Tensor, nn

from learner.algorithm import Setup
from learner.hooks import Hook, Minibatch
from robots.spec import STATE


class Smoothness(Hook):
    """Its weight is a Lagrange multiplier, which grows while the roughness is above `limit`."""

    def __init__(self, setup: Setup, noise: float = 0.05, limit: float = 0.01) -> None:
        super().__init__(setup)
        self.noise, self.limit = noise, limit
        self.log_weight = nn.Parameter(torch.zeros(()))

    def loss(self, minibatch: Minibatch) -> tuple[Tensor, dict[str, float]]:
        seen = minibatch.observations
        shaken = seen | {STATE: seen[STATE] + self.noise * torch.randn_like(seen[STATE])}
        roughness = (self.policy(shaken) - self.policy(seen)).square().mean()
        weight = self.log_weight.exp().item()
        loss = weight * roughness - self.log_weight * (roughness.item() - self.limit)
        return loss, {"roughness": roughness.item(), "smoothness_weight": weight}
