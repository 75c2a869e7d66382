"""Per-element statistics of a feature."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np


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
