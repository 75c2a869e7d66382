"""Running standardisation."""

import torch
from torch import Tensor, nn

from policies.network_settings import CONSTANT_VARIANCE


class Normaliser(nn.Module):
    """Standardises columns by the mean and variance of all that it has been shown."""

    mean: Tensor
    variance: Tensor
    count: Tensor

    def __init__(self, size: int, clip: float) -> None:
        super().__init__()
        self.clip = clip
        self.register_buffer("mean", torch.zeros(size))
        self.register_buffer("variance", torch.ones(size))
        self.register_buffer("count", torch.zeros((), dtype=torch.int64))

    def forward(self, values: Tensor) -> Tensor:
        scale = torch.where(self.variance < CONSTANT_VARIANCE, 1.0, self.variance).rsqrt()
        return ((values - self.mean) * scale).clamp(-self.clip, self.clip)

    def update(self, values: Tensor) -> None:
        rows = values.flatten(0, -2).double()
        mean = rows.mean(0)
        self.merge(mean, (rows - mean).square().mean(0), len(rows))

    def merge(self, mean: Tensor, variance: Tensor, count: int) -> None:
        """Chan, Golub and LeVeque's formula for the moments of two samples together."""
        self.count += count
        share = count / int(self.count)
        shift = mean - self.mean
        self.variance.copy_((1 - share) * (self.variance + share * shift**2) + share * variance)
        self.mean.copy_(self.mean + share * shift)
