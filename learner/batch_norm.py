"""Batch norm for critics, over steps and their successors together as in CrossQ.

That is (Bhatt et al., 2024). A successor's action is the policy's newest, so moments of the stored
steps alone would not fit it.
"""

import torch
from torch import Tensor, nn

EPSILON = 1e-5


class JointBatchNorm(nn.Module):
    """Of `[members, N, width]`. It has no parameters, and keeps the last batch's moments."""

    moments: Tensor  # [members, 2, width]: the mean, and 1 / spread

    def __init__(self, members: int, width: int) -> None:
        super().__init__()
        self.register_buffer("moments", torch.tensor([[0.0], [1.0]]).repeat(members, 1, width))

    def forward(self, x: Tensor, members: list[int] | slice, wanted: int | None) -> Tensor:
        """With `wanted`, all rows set the moments, and that many have a gradient.

        It flows as if those were the whole batch, as in batch renormalisation (Ioffe, 2017),
        which spares the others a backward pass.
        """
        if wanted:
            self.moments[members] = torch.cat(_moments(x.detach()), 1)
        mean, precision = self.moments[members].split(1, 1)
        if not (wanted and x.requires_grad):
            return (x - mean) * precision
        own_mean, own_precision = _moments(x[:, :wanted])
        own = (x[:, :wanted] - own_mean) * own_precision
        own = own / own_precision.detach() + own_mean.detach()
        return (torch.cat([own, x[:, wanted:].detach()], 1) - mean) * precision


def _moments(x: Tensor) -> tuple[Tensor, Tensor]:
    mean = x.mean(1, keepdim=True)
    return mean, ((x - mean).square().mean(1, keepdim=True) + EPSILON).rsqrt()
