"""Action distributions. torch.distributions does the same at several times the overhead."""

import math
from collections.abc import Sequence
from typing import Protocol

import torch
from torch import Tensor

_HALF_LOG_TAU = 0.5 * math.log(math.tau)


class Distribution(Protocol):
    def log_prob(self, actions: Tensor) -> Tensor:
        """`[..., action]` -> `[...]`."""

    def entropy(self) -> Tensor:
        """`[...]`."""


class Gaussian:
    def __init__(self, mean: Tensor, log_std: Tensor) -> None:
        self.mean, self.log_std = mean, log_std

    def log_prob(self, actions: Tensor) -> Tensor:
        standard = (actions - self.mean) * torch.exp(-self.log_std)
        return -(0.5 * standard.square() + self.log_std + _HALF_LOG_TAU).sum(-1)

    def entropy(self) -> Tensor:
        return (self.log_std + 0.5 + _HALF_LOG_TAU).sum(-1).expand(self.mean.shape[:-1])


class Categoricals:
    """Independent choices whose logits lie side by side."""

    def __init__(self, logits: Tensor, choices: Sequence[int]) -> None:
        self._log_probs = [part.log_softmax(-1) for part in logits.float().split(list(choices), -1)]

    def log_prob(self, actions: Tensor) -> Tensor:
        chosen = actions.long().split(1, -1)
        pairs = zip(self._log_probs, chosen, strict=True)
        return torch.cat([log_probs.gather(-1, index) for log_probs, index in pairs], -1).sum(-1)

    def entropy(self) -> Tensor:
        return -torch.stack([(part.exp() * part).sum(-1) for part in self._log_probs]).sum(0)

    def mode(self) -> Tensor:
        return torch.stack([part.argmax(-1) for part in self._log_probs], -1)
