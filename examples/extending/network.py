"""A network of your own: residual blocks with dropout."""

from torch import Tensor, nn


class Network(nn.Module):
    def __init__(self, inputs: int, width: int = 64, blocks: int = 2, dropout: float = 0.1) -> None:
        super().__init__()
        self.first = nn.Linear(inputs, width)
        self.blocks = nn.ModuleList(
            nn.Sequential(
                nn.LayerNorm(width), nn.Linear(width, width), nn.GELU(), nn.Dropout(dropout)
            )
            for _ in range(blocks)
        )

    def forward(self, features: Tensor) -> Tensor:
        x = self.first(features)
        for block in self.blocks:
            x = x + block(x)
        return x
