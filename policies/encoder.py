"""Named observations to one feature vector: normalisers, and encoders of images and tasks."""

import math
from collections.abc import Callable, Mapping

import numpy as np
import torch
from torch import Tensor, nn

from policies.focus import Focus
from policies.image_encoders import image_encoder
from policies.mlp import mlp
from policies.network_settings import CONSTANT_VARIANCE, INPUT_CLIP, NetworkSettings, is_plain
from policies.policy import Moments
from robots.demonstrated_task import SketchLayout
from robots.spec import Feature
from robots.task_feature import TASK


class Normaliser(nn.Module):
    """Standardises columns by the mean and variance of all that it has been shown."""

    mean: Tensor
    variance: Tensor
    count: Tensor
    # Among several learners, it turns a row of this one's into a row of each one's.
    gather: Callable[[Tensor], Tensor] | None = None

    def __init__(self, size: int, clip: float, least_std: float = 0.0) -> None:
        super().__init__()
        self.clip, self._least_variance = clip, least_std**2
        self.register_buffer("mean", torch.zeros(size))
        self.register_buffer("variance", torch.ones(size))
        self.register_buffer("count", torch.zeros((), dtype=torch.int64))

    def forward(self, values: Tensor) -> Tensor:
        variance = torch.where(self.variance < CONSTANT_VARIANCE, 1.0, self.variance)
        scale = variance.clamp(min=self._least_variance).rsqrt()
        return ((values - self.mean) * scale).clamp(-self.clip, self.clip)

    def update(self, values: Tensor) -> None:
        rows = values.flatten(0, -2).double()
        mean = rows.mean(0)
        own = torch.stack([mean, (rows - mean).square().mean(0), torch.full_like(mean, len(rows))])
        for mean, variance, counts in self.gather(own[None]) if self.gather else [own]:
            self.merge(mean, variance, int(counts[0]))

    def merge(self, mean: Tensor, variance: Tensor, count: int) -> None:
        """Chan, Golub and LeVeque's formula for the moments of two samples together."""
        self.count += count
        share = count / int(self.count)
        shift = mean - self.mean
        self.variance.copy_((1 - share) * (self.variance + share * shift**2) + share * variance)
        self.mean.copy_(self.mean + share * shift)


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


class Encoder(nn.Module):
    """Normalised vectors, encoded images and the context from demonstrations, side by side."""

    def __init__(self, features: Mapping[str, Feature], settings: NetworkSettings) -> None:
        super().__init__()
        self.vector_keys = sorted(key for key, f in features.items() if is_plain(f))
        self.image_keys = sorted(key for key, f in features.items() if f.is_image)
        columns = sum(features[key].shape[0] for key in self.vector_keys)
        self.adapts, clip = settings.normalise, INPUT_CLIP if settings.normalise else math.inf
        self.normaliser = Normaliser(columns, clip, settings.least_std)
        self._focus = Focus.of(settings, (features[key] for key in self.vector_keys))
        columns = self._focus.size if self._focus else columns
        self.images = nn.ModuleList(
            image_encoder(features[key].shape, settings) for key in self.image_keys
        )
        self.size = columns * settings.history + settings.image_features * len(self.images)
        layout = SketchLayout.of(features[TASK]) if TASK in features else None
        self.context = DemonstrationEncoder(layout, settings) if layout else None
        self.size += settings.context_features if layout else 0
        self.learns = bool(self.image_keys or layout)  # else it has no parameters

    def forward(self, observation: Mapping[str, Tensor]) -> Tensor:
        """In place of a camera's pictures there may be their features, `[B, image_features]`."""
        pairs = zip(self.images, (observation[key] for key in self.image_keys), strict=True)
        parts = [seen if seen.dim() == 2 else encode(seen) for encode, seen in pairs]
        if self.vector_keys:
            parts.insert(0, self.vector_features(observation))
        if self.context:
            parts.append(self.context(observation[TASK]))
        return torch.cat(parts, -1)

    def vector_features(self, observation: Mapping[str, Tensor]) -> Tensor:
        return self._encoded(self._vectors(observation)).flatten(1)

    def update(self, observation: Mapping[str, Tensor]) -> None:
        if self.adapts and self.vector_keys:
            self.normaliser.update(self._vectors(observation))
        if self.adapts and self.context:
            self.context.update(observation[TASK])

    def fit(self, statistics: Mapping[str, Moments]) -> None:
        if self.adapts and (vectors := [statistics[key] for key in self.vector_keys]):
            tensor = self.normaliser.mean.new_tensor
            mean = tensor(np.concatenate([moments.mean for moments in vectors]))
            std = tensor(np.concatenate([moments.std for moments in vectors]))
            self.normaliser.merge(mean, std.square(), vectors[0].count)
        if self.adapts and self.context:
            self.context.fit(statistics[TASK])

    def _encoded(self, vectors: Tensor) -> Tensor:
        standard = self.normaliser(vectors)
        if not self._focus:
            return standard
        return self._focus.features(
            standard, self.normaliser(vectors + self.normaliser.mean), torch
        )

    def _vectors(self, observation: Mapping[str, Tensor]) -> Tensor:
        return torch.cat([observation[key] for key in self.vector_keys], -1)
