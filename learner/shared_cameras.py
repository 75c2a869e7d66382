"""The policy's image encoders, lent to the critics, whose loss alone trains them (as in DrQ-v2)."""

from collections.abc import Iterable

import numpy as np
import torch
from torch import Tensor, nn

from learner.feature_cache import FeatureCache
from policies.image_encoders import PretrainedEncoder
from policies.network import NetworkPolicy
from policies.policy import Tensors, to_tensors
from robots.spec import Arrays


class SharedCameras:
    """With `cache_bytes`, a frozen backbone's features are kept, and stand in for their frames."""

    def __init__(self, policy: NetworkPolicy, keys: Iterable[str], cache_bytes: int) -> None:
        own = dict(zip(policy.encoder.image_keys, policy.encoder.images, strict=True))
        self.encoders: dict[str, nn.Module] = {key: own[key] for key in keys if key in own}
        self._device = policy.log_std.device
        self._frozen = {
            key: encoder
            for key, encoder in self.encoders.items()
            if isinstance(encoder, PretrainedEncoder)
            and policy.settings.freeze_backbone
            and cache_bytes
        }
        self._cache = FeatureCache(cache_bytes)

    def parameters(self) -> list[nn.Parameter]:
        return [each for encoder in self.encoders.values() for each in encoder.parameters()]

    def tensors(self, observations: Arrays) -> Tensors:
        """What `encoded` takes."""
        plain = {key: value for key, value in observations.items() if key not in self._frozen}
        found = {key: self._backbone_features(key, observations[key]) for key in self._frozen}
        return to_tensors(plain, self._device) | found

    def encoded(self, steps: Tensors) -> Tensors:
        """With features in place of pictures, which an `Encoder` then lets through."""
        return steps | {
            key: (self._frozen[key].head if key in self._frozen else encoder)(steps[key])
            for key, encoder in self.encoders.items()
        }

    def _backbone_features(self, key: str, pictures: np.ndarray) -> Tensor:
        def encode(frames: Tensor) -> tuple[Tensor]:
            return (self._frozen[key].features(frames.to(self._device)),)

        frames = torch.tensor(pictures).flatten(0, -4)
        return self._cache.encoded(key, encode, frames)[0].reshape(len(pictures), -1)
