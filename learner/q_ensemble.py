"""Several layer-normed action-value networks, computed as one."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn.functional import layer_norm


class QEnsemble(nn.Module):
    """The norm bounds the values of actions that were never tried (Ball et al., 2023)."""

    def __init__(self, members: int, inputs: int, hidden: Sequence[int]) -> None:
        super().__init__()
        self.weights, self.biases = nn.ParameterList(), nn.ParameterList()
        for before, after in pairwise([inputs, *hidden, 1]):
            bound = before**-0.5  # as nn.Linear starts
            self.weights.append(torch.empty(members, before, after).uniform_(-bound, bound))
            self.biases.append(torch.empty(members, 1, after).uniform_(-bound, bound))
        self._layers = list(zip(self.weights, self.biases, strict=True))

    def forward(self, features: Tensor, actions: Tensor, members: Tensor | None = None) -> Tensor:
        """`[members, N]`, of all the members unless some are named."""
        x = torch.cat([features, actions], -1)
        for depth, layer in enumerate(self._layers):
            weight, bias = layer if members is None else (part[members] for part in layer)
            x = layer_norm(x, x.shape[-1:]).relu_() if depth else x.expand(len(weight), -1, -1)
            x = torch.baddbmm(bias, x, weight)
        return x[..., 0]

    @torch.no_grad()
    def follow(self, leader: "QEnsemble", share: float) -> None:
        """Move that share of the way to the leader's weights."""
        for own, theirs in zip(self._layers, leader._layers, strict=True):
            own[0].lerp_(theirs[0], share)
            own[1].lerp_(theirs[1], share)
