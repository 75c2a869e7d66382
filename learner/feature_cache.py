"""What a frozen encoder makes of each picture, kept so that the picture is encoded only once."""

import math
from collections.abc import Callable
from itertools import batched

import torch
from cachetools import LRUCache
from torch import Tensor
from xxhash import xxh3_128_digest

type Features = tuple[Tensor, ...]

_BLOCK_VALUES, _BLOCK_ROWS = (
    100_000,
    32,
)  # that are encoded at once: 32 small pictures, or one large one


class FeatureCache:
    def __init__(self, capacity_bytes: int) -> None:
        self._kept: LRUCache[tuple[str, bytes], Features] = LRUCache(capacity_bytes, _size)

    @torch.no_grad()
    def encoded(self, name: str, encode: Callable[[Tensor], Features], frames: Tensor) -> Features:
        """As `encode(frames)`, for frames on the CPU. `name` tells encoders apart."""
        keys = [(name, xxh3_128_digest(frame)) for frame in frames.contiguous().numpy()]
        found = {key: self._kept[key] for key in keys if key in self._kept}
        missing = {key: row for row, key in enumerate(keys) if key not in found}
        # Always as many, since a batch's size shows in the rounding, and a resume starts empty.
        size = min(max(1, _BLOCK_VALUES // math.prod(frames.shape[1:])), _BLOCK_ROWS)
        for block in batched(missing, size):
            rows = [missing[block[n % len(block)]] for n in range(size)]
            for key, *own in zip(block, *encode(frames[rows]), strict=False):
                found[key] = tuple(part.clone() for part in own)
                if _size(found[key]) <= self._kept.maxsize:
                    self._kept[key] = found[key]
        return tuple(map(torch.stack, zip(*(found[key] for key in keys), strict=True)))


def _size(features: Features) -> int:
    return sum(part.nbytes for part in features)
