"""A few demonstrations of a task to one context, whatever their number and order."""

from torch import Tensor, nn

from policies.mlp import mlp
from policies.network_settings import INPUT_CLIP, NetworkSettings
from policies.normaliser import Normaliser
from policies.policy import Moments
from robots.demonstrated_task import SketchLayout


class DemonstrationEncoder(nn.Module):
    """The mean of one network's outputs for each sketch, as in Deep Sets (Zaheer et al., 2017)."""

    def __init__(self, layout: SketchLayout, settings: NetworkSettings) -> None:
        super().__init__()
        self._shots, self._size = layout.shots, layout.keyframes * sum(layout.sizes.values())
        self.normaliser = Normaliser(self._size, INPUT_CLIP)
        sizes = [self._size, *settings.context_hidden, settings.context_features]
        self.layers = mlp(sizes, settings.activation, output_gain=1.0)

    def forward(self, shown: Tensor) -> Tensor:
        """`[B, size]`, or `[B, history, size]`, to `[B, context]`."""
        slots = self._slots(shown if shown.dim() == 2 else shown[:, -1])
        given, contexts = slots[..., :1], self.layers(self.normaliser(slots[..., 1:]))
        return (given * contexts).sum(-2) / given.sum(-2).clamp(min=1)

    def update(self, shown: Tensor) -> None:
        self.normaliser.update(self._slots(shown)[..., 0, 1:])  # the first slot is never empty

    def fit(self, moments: Moments) -> None:
        first, tensor = slice(1, 1 + self._size), self.normaliser.mean.new_tensor
        mean, std = tensor(moments.mean[first]), tensor(moments.std[first])
        self.normaliser.merge(mean, std.square(), moments.count)

    def _slots(self, shown: Tensor) -> Tensor:
        return shown.unflatten(-1, (self._shots, 1 + self._size))
