"""The network that corrects a frozen policy's action."""

from typing import Any

import torch
from torch import Tensor

from policies.network_settings import BASE_ACTION
from policies.policy import LossKind, Tensors
from policies.squashed import SquashedPolicy
from robots.spec import RobotSpec

_STRAIGHT = 0.9  # up to here a correction passes through the tanh unchanged


class ResidualHead(SquashedPolicy):
    """A correction is an offset, less a share of the frozen action. The network gives both.

    Where the frozen policy is lost, its actions are large and erratic. An offset alone would have
    to learn to mirror them, and its errors in that would outweigh what a grasp allows.
    """

    def __init__(self, spec: RobotSpec, limit: float, **settings: Any) -> None:
        super().__init__(spec, **settings)
        self._limit = limit

    def imitation_loss(
        self, observation: Tensors, actions: Tensor, padding: Tensor, kind: LossKind
    ) -> Tensor:
        """Each frozen action also gets the error of another step's, which the target then undoes.

        On the demonstrations that it was trained on, that policy errs far less than on the robot.
        """
        frozen = observation[BASE_ACTION]
        worse = (frozen - self._limit * actions[:, 0].roll(1, 0)).clamp(-1, 1)
        wanted = actions + (frozen - worse)[:, None] / self._limit
        return super().imitation_loss(observation | {BASE_ACTION: worse}, wanted, padding, kind)

    def _last_layer(self, observation: Tensors) -> Tensor:
        offsets, shares = super()._last_layer(observation).chunk(2, -1)
        corrections = (offsets - shares * observation[BASE_ACTION]) / self._limit
        inside = corrections.clamp(-_STRAIGHT, _STRAIGHT)
        # The noise is the same in every state, and never more than at first: it shakes a real arm.
        shifts = (self.settings.initial_log_std - self.log_std).clamp(max=0).expand_as(offsets)
        return torch.cat([inside.atanh() + corrections - inside, shifts], -1)
