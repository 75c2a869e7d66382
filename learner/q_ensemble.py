"""Several layer-normed action-value networks, computed as one."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn.functional import layer_norm

NORM_EPSILON = 1e-5


class QEnsemble(nn.Module):
    """The norm bounds the values of actions that were never tried (Ball et al., 2023)."""

    def __init__(self, members: int, features: int, actions: int, hidden: Sequence[int]) -> None:
        super().__init__()
        self.weights, self.biases = nn.ParameterList(), nn.ParameterList()
        for before, after in pairwise([features + actions, *hidden, 1 + actions]):
            bound = before**-0.5  # as nn.Linear starts
            self.weights.append(torch.empty(members, after, before).uniform_(-bound, bound))
            self.biases.append(torch.empty(members, after, 1).uniform_(-bound, bound))
        self.layers = list(zip(self.weights, self.biases, strict=True))

    def forward(
        self, features: Tensor, actions: Tensor, members: list[int] | slice = slice(None)
    ) -> Tensor:
        """`[members, N]`."""
        x = torch.cat([features, actions], -1)
        for depth, (weight, bias) in enumerate(self.layers):
            if depth:
                x = layer_norm(x, x.shape[-1:], eps=NORM_EPSILON).relu()
            x = x @ weight[members].mT + bias[members].mT
        return x[..., 0] + (x[..., 1:] * actions).sum(-1)

    @torch.no_grad()
    def follow(self, leader: "QEnsemble", share: float) -> None:
        """Move that share of the way to the leader's weights."""
        for own, theirs in zip(self.layers, leader.layers, strict=True):
            own[0].lerp_(theirs[0], share)
            own[1].lerp_(theirs[1], share)
