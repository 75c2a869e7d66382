"""Random numbers for a whole batch at once, each a function of its episode's seed and step."""

import math
from functools import cache

import numpy as np

from robots.seeds import derive_seed

# SplitMix64's increment and multipliers (Steele, Lea and Flood, 2014; Stafford's mix 13).
_GOLDEN = 0x9E3779B97F4A7C15
_FIRST, _SECOND = 0xBF58476D1CE4E5B9, 0x94D049BB133111EB
_STEP = (_GOLDEN << 24) % 2**64  # so a step has room for 2 ** 24 numbers of each stream


def stream_of(purpose: str) -> int:
    return derive_seed(0, purpose)


def uniform(
    seeds: np.ndarray, steps: np.ndarray, stream: int, shape: tuple[int, ...]
) -> np.ndarray:
    """`[len(seeds), *shape]` in [0, 1). No generator has to be kept or saved."""
    start = seeds * _FIRST + steps.astype(np.uint64) * _STEP + stream * _SECOND % 2**64
    bits = start[:, None] + _increments(math.prod(shape))
    bits ^= bits >> 30
    bits *= _FIRST
    bits ^= bits >> 27
    bits *= _SECOND
    bits >>= 11  # the last xorshift would change only the low bits
    return (bits.view(np.int64) * 2.0**-53).reshape(len(seeds), *shape)


@cache
def _increments(count: int) -> np.ndarray:
    return np.arange(1, count + 1, dtype=np.uint64) * _GOLDEN
