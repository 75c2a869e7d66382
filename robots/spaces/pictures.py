"""Which grids of numbers are pictures, and how each becomes uint8 `[height, width, channels]`."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from gymnasium import spaces

_LEAST_SIDE = 16  # a smaller grid is a board or a table, whose every cell matters


@dataclass(frozen=True)
class Picture:
    shape: tuple[int, int, int]
    channels_first: bool
    span: tuple[float, float] | None = None  # the values that become 0 and 255, if they are others
    frames: int | None = None  # how many are stacked along a first axis

    @classmethod
    def of(cls, space: spaces.Space) -> Self | None:
        if not isinstance(space, spaces.Box) or len(space.shape) not in (2, 3, 4):
            return None
        frames = space.shape[0] if len(space.shape) == 4 else None
        grid = space.shape[-3:]
        first = len(grid) == 3 and _has_channels_first(*grid)
        height, width, channels = (*grid[1:], grid[0]) if first else (*grid, 1)[:3]
        low, high = float(space.low.min()), float(space.high.max())
        is_byte = space.dtype == np.uint8
        if is_byte and (low, high) == (0, 255):
            return cls((height, width, channels), first, None, frames)
        is_float = space.low.dtype.kind == "f"
        is_uniform = (space.low == low).all() and (space.high == high).all()
        # A table of measurements has two axes too, but not a picture's range.
        is_table = is_float and len(grid) == 2 and (low, high) not in ((0, 1), (0, 255))
        # 8 bits cannot stand for bounds that only say "anything".
        has_span = 0 < high - low < 2**16
        if is_uniform and has_span and not is_table and min(height, width) >= _LEAST_SIDE:
            return cls((height, width, channels), first, (low, high), frames)
        return None

    @classmethod
    def of_first_version(cls, space: spaces.Space) -> Self | None:
        """Every uint8 grid, as it is, with its channels at the shorter end."""
        if not (isinstance(space, spaces.Box) and space.dtype == np.uint8):
            return None
        match space.shape:
            case (height, width):
                return cls((height, width, 1), False)
            case (first, middle, last) if first < last:
                return cls((middle, last, first), True)
            case (height, width, channels):
                return cls((height, width, channels), False)
        return None

    def convert(self, grids: np.ndarray) -> np.ndarray:
        """One frame per robot, as a batch."""
        if self.span:
            low, high = self.span
            grids = np.rint((grids.astype(np.float32) - low) * (255 / (high - low))).clip(0, 255)
        if self.channels_first:
            grids = np.moveaxis(grids, 1, -1)
        return np.ascontiguousarray(grids, np.uint8).reshape(len(grids), *self.shape)


def _has_channels_first(first: int, middle: int, last: int) -> bool:
    """Two axes of one length are the sides, as on a 5 x 5 board with 12 layers."""
    if (first == middle) != (middle == last):
        return middle == last
    return first < last
