"""The cameras' encoders of `policies.image_encoders` in numpy, so that actors need no torch."""

import math
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from policies.network_settings import (
    CONTRAST_FLOOR,
    KEYPOINT_SHARPNESS,
    NORM_EPSILON,
    NetworkSettings,
    keypoint_patch,
    pooling,
)

type Weights = Mapping[str, np.ndarray]


def numpy_encoder(
    shape: Sequence[int], settings: NetworkSettings, weights: Weights
) -> Callable[[np.ndarray], np.ndarray]:
    """From uint8 `[B, height, width, colours]` or `[B, history, ...]` to `[B, image_features]`."""
    return (_Keypoints if settings.keypoints else _Convolutions)(shape, weights)


class _Convolutions:
    def __init__(self, shape: Sequence[int], weights: Weights) -> None:
        self._shape, self._pool = shape, pooling(*shape[:2])
        numbers = sorted({int(name.split(".")[1]) for name in weights})
        first, *deeper, linear, self._norm = (_layer(weights, f"layers.{n}") for n in numbers)
        self._patch, (width, _, *patch) = first[0].shape[2:], first[0].shape
        by_frame = first[0].reshape(width, -1, shape[2], *patch).transpose(1, 3, 4, 2, 0)
        self._first = by_frame.reshape(-1, width), first[1]
        self._deeper = [(w.transpose(2, 3, 1, 0).reshape(-1, len(w)), b) for w, b in deeper]
        by_place = linear[0].reshape(len(linear[0]), len((deeper or [first])[-1][0]), -1).T
        self._linear = by_place.reshape(-1, len(linear[0])), linear[1]

    def __call__(self, images: np.ndarray) -> np.ndarray:
        frames = images.reshape(len(images), -1, *self._shape)
        if self._pool != (1, 1):
            frames = _patches(frames, self._pool).mean((4, 5), np.float32).transpose(0, 3, 1, 2, 4)
        patches = _patches(frames, self._patch).astype(np.float32, order="C")
        x = _relu(patches.reshape(*patches.shape[:3], -1) / 127.5 - 1, *self._first)
        for layer in self._deeper:  # 3 x 3, with a stride of 2
            (count, height, width, channels), at = x.shape, range(3)
            padded = np.zeros((count, height + 2, width + 2, channels), np.float32)
            padded[:, 1:-1, 1:-1] = x
            taps = [padded[:, i : i + height : 2, j : j + width : 2] for i in at for j in at]
            x = _relu(np.concatenate(taps, -1), *layer)
        return _squashed(x.reshape(len(x), -1) @ self._linear[0] + self._linear[1], *self._norm)


class _Keypoints:
    def __init__(self, shape: Sequence[int], weights: Weights) -> None:
        self._shape, self._patch = shape, keypoint_patch(*shape[:2])
        self._embed, self._head = (_layer(weights, name) for name in ("embed", "head.0"))
        self._queries = KEYPOINT_SHARPNESS * weights["queries.weight"]
        self._norm = _layer(weights, "head.1")
        axes = (np.linspace(-2, 2, n // side) for n, side in zip(shape, self._patch, strict=False))
        self._places = np.stack(np.meshgrid(*axes, indexing="ij"), -1, dtype=np.float32)

    def __call__(self, images: np.ndarray) -> np.ndarray:
        count, colours, places = len(images), self._shape[2], self._places.reshape(-1, 2)
        patches = _patches(images.reshape(count, -1, *self._shape), self._patch)
        values = patches.astype(np.float32, order="C").reshape(count, len(places), -1)
        if colours == 3:
            means = values.mean(1).reshape(count, -1, colours).mean(1)
            values -= np.tile(means, values.shape[2] // colours)[:, None]
            variance = np.einsum("bpv,bpv->b", values, values) / math.prod(values.shape[1:])
            values *= 1 / np.sqrt(variance + CONTRAST_FLOOR**2)[:, None, None]
        else:
            values = values / 127.5 - 1
        features = _relu(values, self._embed[0].T, self._embed[1])
        scores = self._queries @ features.transpose(0, 2, 1)
        attention = np.exp(scores - scores.max(-1, keepdims=True))
        attention /= attention.sum(-1, keepdims=True)
        what = (attention @ features).reshape(count, -1) @ self._head[0].T + self._head[1]
        where = (attention @ places).reshape(count, -1)
        return np.concatenate([where, _squashed(what, *self._norm)], 1)


def _layer(weights: Weights, name: str) -> tuple[np.ndarray, np.ndarray]:
    return weights[f"{name}.weight"], weights[f"{name}.bias"]


def _patches(frames: np.ndarray, patch: Sequence[int]) -> np.ndarray:
    """`[B, history, height, width, C]` as `[B, rows, columns, history, high, wide, C]`."""
    (count, history, height, width, colours), (high, wide) = frames.shape, patch
    whole = frames[:, :, : height // high * high, : width // wide * wide]
    cut = whole.reshape(count, history, height // high, high, width // wide, wide, colours)
    return cut.transpose(0, 2, 4, 1, 3, 5, 6)


def _relu(x: np.ndarray, weight: np.ndarray, bias: np.ndarray) -> np.ndarray:
    sums = x.reshape(-1, x.shape[-1]) @ weight + bias
    return np.maximum(sums, 0, out=sums).reshape(*x.shape[:-1], -1)


def _squashed(x: np.ndarray, gain: np.ndarray, shift: np.ndarray) -> np.ndarray:
    """A layer norm and a tanh."""
    x -= x.mean(-1, keepdims=True)
    return np.tanh(x * gain / np.sqrt(np.square(x).mean(-1, keepdims=True) + NORM_EPSILON) + shift)
