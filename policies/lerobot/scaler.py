"""One feature's normalisation, as LeRobot's processors do it, but saved with the weights."""

import numpy as np
import torch
from torch import Tensor, nn

from policies.lerobot.settings import STATISTICS
from policies.policy import Moments
from robots.errors import InputError

_EPSILON = 1e-8  # LeRobot's


class Scaler(nn.Module):
    pair: Tensor  # [2, n] the statistics that the mode reads, if it reads any

    def __init__(self, mode: str, size: int) -> None:
        super().__init__()
        self.mode = mode
        if mode in STATISTICS:
            self.register_buffer("pair", torch.stack([torch.zeros(size), torch.ones(size)]))

    def forward(self, values: Tensor) -> Tensor:
        if self.mode not in STATISTICS:
            return values
        if self.mode == "MEAN_STD":
            return (values - self.pair[0]) / (self.pair[1] + _EPSILON)
        return 2 * (values - self.pair[0]) / self._span - 1

    def undo(self, values: Tensor) -> Tensor:
        if self.mode not in STATISTICS:
            return values
        if self.mode == "MEAN_STD":
            return values * self.pair[1] + self.pair[0]
        return (values + 1) / 2 * self._span + self.pair[0]

    def fit(self, moments: Moments, unit: float) -> None:
        # LeRobot would divide by 1e-8 where the data never varied.
        room = np.where(moments.std == 0, unit, 0)
        if self.mode == "MEAN_STD":
            pair = [moments.mean, moments.std + room]
        elif self.mode == "MIN_MAX":
            pair = [moments.min - room, moments.max + room]
        elif self.mode in STATISTICS:
            raise InputError(
                f"policy.options.normalization_mapping has {self.mode}. A new policy can take "
                "MEAN_STD, MIN_MAX or IDENTITY."
            )
        else:
            return
        self.pair.copy_(torch.tensor(np.array(pair) / unit))

    @property
    def _span(self) -> Tensor:
        span = self.pair[1] - self.pair[0]
        return torch.where(span == 0, _EPSILON, span)
