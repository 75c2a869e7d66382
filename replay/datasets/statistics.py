"""Per-element statistics of a feature."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

_QUANTILES = (1, 10, 50, 90, 99)  # LeRobot's policies may normalise by these
_MOMENTS = ("min", "max", "mean", "std")


@dataclass(frozen=True, eq=False)
class Statistics:
    """float64: `[n]` for a vector; `[channels]`, from 0 to 255, for a camera."""

    mean: np.ndarray
    std: np.ndarray  # exactly 0 for a constant element
    min: np.ndarray
    max: np.ndarray
    count: int  # of frames

    @classmethod
    def of(cls, frames: np.ndarray) -> Self:
        """`frames` is `[N, n]` or `[N, height, width, channels]`."""
        if frames.ndim == 4:  # about 64 by 64 pixels of each picture are plenty
            frames = frames[:, :: 1 + frames.shape[1] // 65, :: 1 + frames.shape[2] // 65]
        values = frames.reshape(-1, frames.shape[-1]).astype(np.float64)
        low, high = values.min(axis=0), values.max(axis=0)
        return cls(values.mean(axis=0), values.std(axis=0) * (low < high), low, high, len(frames))

    @classmethod
    def merge(cls, parts: Sequence[Self]) -> Self:
        counts = [part.count for part in parts]
        mean = np.average([part.mean for part in parts], axis=0, weights=counts)
        spreads = [part.std**2 + (part.mean - mean) ** 2 for part in parts]
        std = np.sqrt(np.average(spreads, axis=0, weights=counts))
        low = np.min([part.min for part in parts], axis=0)
        high = np.max([part.max for part in parts], axis=0)
        return cls(np.clip(mean, low, high), std * (low < high), low, high, sum(counts))


@dataclass(frozen=True, eq=False)
class ListedStatistics:
    """As LeRobot lists them: with quantiles, and `[channels, 1, 1]` from 0 to 1 for a camera."""

    moments: Statistics
    quantiles: Mapping[str, np.ndarray]

    @classmethod
    def of(cls, frames: np.ndarray) -> Self:
        """`frames` is `[N]`, `[N, n]` or `[N, height, width, channels]`."""
        if is_camera := frames.ndim == 4:
            spread = frames[:, :: 1 + frames.shape[1] // 16, :: 1 + frames.shape[2] // 16]
        else:
            spread = frames = frames.reshape(len(frames), -1)
        elements = spread.reshape(-1, spread.shape[-1]).astype(np.float64)
        found, quantiles = Statistics.of(frames), np.percentile(elements, _QUANTILES, axis=0)
        arrays = {name: getattr(found, name) for name in _MOMENTS}
        arrays |= {f"q{share:02d}": row for share, row in zip(_QUANTILES, quantiles, strict=True)}
        if is_camera:
            arrays = {name: array[:, None, None] / 255 for name, array in arrays.items()}
        return cls.from_json(arrays | {"count": [found.count]})

    @classmethod
    def merge(cls, parts: Sequence[Self]) -> Self:
        """A dataset's quantiles are the mean of its parts', where each has them."""
        counts = [part.moments.count for part in parts]
        quantiles = {
            name: np.average([part.quantiles[name] for part in parts], 0, counts)
            for name in parts[0].quantiles
            if all(name in part.quantiles for part in parts)
        }
        return cls(Statistics.merge([part.moments for part in parts]), quantiles)

    def to_json(self) -> dict[str, list]:
        arrays = {name: getattr(self.moments, name) for name in _MOMENTS} | dict(self.quantiles)
        return {name: a.tolist() for name, a in arrays.items()} | {"count": [self.moments.count]}

    @classmethod
    def from_json(cls, listed: Mapping[str, Any]) -> Self:
        arrays = {name: np.array(values, np.float64, ndmin=1) for name, values in listed.items()}
        count = int(arrays.pop("count")[0])
        return cls(Statistics(**{name: arrays.pop(name) for name in _MOMENTS}, count=count), arrays)
