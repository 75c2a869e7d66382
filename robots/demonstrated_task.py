"""A task that is shown to the policy by a few demonstrations, and in no other way.

Each demonstration is cut down to a sketch: a few evenly spaced frames, end to end. The policy's
`observation.task` has one slot for each shot, made of a flag that it was given and a sketch.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from robots.spec import Arrays, Feature
from robots.task import Task


@dataclass(frozen=True)
class SketchLayout:
    shots: int  # the most demonstrations that are shown at once
    keyframes: int
    sizes: Mapping[str, int]  # of the vectors in a frame, in order

    @staticmethod
    def of(feature: Feature) -> "SketchLayout | None":
        """The reverse of `feature`, so that a checkpoint's spec says all. None for any other."""
        names = feature.names or ()
        if not names or names[0] != "shot/0/given":
            return None
        _, shot, frame, _ = names[-1].split("/", 3)
        first = (name.removeprefix("shot/0/0/") for name in names if name.startswith("shot/0/0/"))
        sizes = {key: int(last) + 1 for key, last in (name.rsplit("/", 1) for name in first)}
        return SketchLayout(int(shot) + 1, int(frame) + 1, sizes)

    @property
    def feature(self) -> Feature:
        frame = [f"{key}/{element}" for key, size in self.sizes.items() for element in range(size)]
        slot = [
            "given",
            *(f"{number}/{name}" for number in range(self.keyframes) for name in frame),
        ]
        names = tuple(f"shot/{shot}/{name}" for shot in range(self.shots) for name in slot)
        return Feature((len(names),), names=names)

    def sketch(self, columns: Arrays) -> np.ndarray:
        """From an episode's `[T, n]` vectors. The last frame is always among those kept."""
        frames = np.concatenate([columns[key] for key in self.sizes], 1, dtype=np.float32)
        return frames[np.linspace(len(frames) - 1, 0, self.keyframes).round().astype(int)].ravel()


@dataclass(frozen=True)
class DemonstratedTask(Task):
    sketches: np.ndarray = field(kw_only=True, compare=False, repr=False)  # [episodes, size]
    shots: int | None = None  # how many of them an episode is shown; None draws the number

    def shown(self, feature: Feature, count: int, rng: np.random.Generator) -> np.ndarray:
        """`[count, size]`: values of `feature`, each with its own choice of the sketches."""
        held, size = self.sketches.shape
        slots = feature.shape[0] // (1 + size)
        most = min(held, slots)
        shots = np.full(count, self.shots) if self.shots else rng.integers(1, most + 1, count)
        chosen = rng.random((count, held)).argsort(1)[:, :most]
        values = np.zeros((count, slots, 1 + size), np.float32)
        values[:, :most, 0], values[:, :most, 1:] = 1, self.sketches[chosen]
        values[np.arange(slots) >= shots[:, None]] = 0
        return values.reshape(count, -1)
