"""A bounds loss, as in rl_games and AMP: it keeps a Gaussian policy's mean where noise counts.

Actions are clipped to their range. Once the mean lies far past an end, every draw is clipped to the
same action, so the policy no longer explores that state and no gradient brings it back.
"""

import torch
from torch import Tensor

from learner.algorithm import Setup
from learner.hooks import Hook, Metrics, Minibatch
from policies.action_map import ActionMap
from policies.network import NetworkPolicy


class ActionBounds(Hook):
    limit: Tensor

    def __init__(self, setup: Setup, weight: float) -> None:
        super().__init__(setup)
        policy = self.policy
        self._weight = weight if isinstance(policy, NetworkPolicy) and not policy.choices else 0.0
        if self._weight:
            limit = torch.tensor(ActionMap.of(policy.spec, policy.inputs, chunk=1).limit)
            self.register_buffer("limit", limit, persistent=False)

    def loss(self, minibatch: Minibatch) -> tuple[Tensor, Metrics] | None:
        if not (self._weight and isinstance(self.policy, NetworkPolicy)):
            return None
        means = self.policy.outputs(minibatch.observations)
        loss = (means.abs() - self.limit).clamp(min=0).square().mean()
        return self._weight * loss, {"bounds_loss": loss.item()}
