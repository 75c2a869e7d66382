"""Pictures shifted (Kostrikov, Yarats and Fergus, 2021) and recoloured before any algorithm."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numba
import numpy as np

from replay.rollout import Rollout
from replay.table import VALIDATION, Batch
from robots.spec import Arrays


@dataclass(frozen=True)
class Augmentation:
    shift: int
    jitter: float
    rng: np.random.Generator

    def batches(self, batches: Mapping[str, Batch]) -> dict[str, Batch]:
        def changed(batch: Batch) -> Batch:
            following = batch.next_observations and self._changed(batch.next_observations, 1)
            seen = self._changed(batch.observations, 1)
            return replace(batch, observations=seen, next_observations=following)

        return {name: b if name == VALIDATION else changed(b) for name, b in batches.items()}

    def rollouts(self, queues: Mapping[str, list[Rollout]]) -> dict[str, list[Rollout]]:
        return {
            name: [replace(one, observations=self._changed(one.observations, 2)) for one in queue]
            for name, queue in queues.items()
        }

    def _changed(self, observations: Arrays, leading: int) -> Arrays:
        """The frames of one step's history change alike, or the change would look like motion."""
        changed = dict(observations)
        for key, value in sorted(observations.items()):
            if value.dtype == np.uint8 and value.ndim >= leading + 3 and value.size:
                count, colours = math.prod(value.shape[:leading]), value.shape[-1]
                shifts = self.rng.integers(-self.shift, self.shift + 1, (count, 2))
                jitter = (
                    self.jitter * (colours == 3) * self.rng.uniform(-1, 1, (count, 2 + colours))
                )
                gains = 1 + jitter[:, :1] + jitter[:, 2:] / 3
                lifts = 64 * (jitter[:, 1:2] - jitter[:, :1])
                tones = (gains[..., None] * np.arange(256) + lifts[..., None]).round().clip(0, 255)
                frames = np.ascontiguousarray(value).reshape(count, -1, *value.shape[-3:])
                changed[key] = _moved(frames, shifts, tones.astype(np.uint8)).reshape(value.shape)
        return changed


@numba.njit(cache=True)
def _moved(frames: np.ndarray, shifts: np.ndarray, tones: np.ndarray) -> np.ndarray:
    """`[N, history, H, W, C]`, with the edges repeated. `tones` is a table, `[N, C, 256]`."""
    count, history, height, width, colours = frames.shape
    moved = np.empty(frames.shape, np.uint8)
    for n in range(count):
        for past in range(history):
            for y in range(height):
                line = frames[n, past, min(max(y + shifts[n, 0], 0), height - 1)]
                for x in range(width):
                    column = np.uint64(min(max(x + shifts[n, 1], 0), width - 1))
                    for c in range(colours):
                        moved[n, past, y, x, c] = tones[n, c, line[column, c]]
    return moved
