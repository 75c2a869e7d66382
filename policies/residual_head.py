"""The network that corrects a frozen policy's action."""

from typing import Any

import torch
from torch import Tensor

from policies.network_settings import BASE_ACTION
from policies.policy import Tensors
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

    def _last_layer(self, observation: Tensors) -> Tensor:
        offsets, shares = super()._last_layer(observation).chunk(2, -1)
        corrections = (offsets - shares * observation[BASE_ACTION]) / self._limit
        inside = corrections.clamp(-_STRAIGHT, _STRAIGHT)
        # The noise is the same in every state, and never more than at first: it shakes a real arm.
        shifts = (self.settings.initial_log_std - self.log_std).clamp(max=0).expand_as(offsets)
        return torch.cat([inside.atanh() + corrections - inside, shifts], -1)
