"""Random numbers for a whole batch at once, each a function of its episode's seed and step."""

import math

import numpy as np

from robots.seeds import derive_seed

# SplitMix64's increment and multipliers (Steele, Lea and Flood, 2014; Stafford's mix 13).
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_MIXERS = ((30, np.uint64(0xBF58476D1CE4E5B9)), (27, np.uint64(0x94D049BB133111EB)))


def stream_of(purpose: str) -> int:
    return derive_seed(0, purpose)


def uniform(
    seeds: np.ndarray, steps: np.ndarray, stream: int, shape: tuple[int, ...]
) -> np.ndarray:
    """`[len(seeds), *shape]` in [0, 1). No generator has to be kept or saved."""
    start = _mix(_mix(seeds ^ np.uint64(stream)) + steps.astype(np.uint64) * _GOLDEN)
    bits = _mix(start[:, None] + np.arange(1, math.prod(shape) + 1, dtype=np.uint64) * _GOLDEN)
    return ((bits >> np.uint64(11)).view(np.int64) * 2.0**-53).reshape(len(seeds), *shape)


def _mix(bits: np.ndarray) -> np.ndarray:
    for shift, multiplier in _MIXERS:
        bits ^= bits >> np.uint64(shift)
        bits *= multiplier
    return bits ^ (bits >> np.uint64(31))
