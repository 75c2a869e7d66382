"""A table's camera frames, each held once however many steps show it."""

import math
from collections import Counter

import numpy as np

from robots.spec import Arrays

_PACKED = "frames/"  # before a feature's name, in a saved segment


class FramePool:
    """In place of a frame, a column holds its `bytes`, which equal frames share.

    So it does not matter who sent a frame, or whether as an observation, a next one or a history.
    """

    def __init__(self) -> None:
        self.nbytes = 0
        self.shapes: dict[str, tuple[int, ...]] = {}  # of a frame, by feature
        self._frames: dict[bytes, bytes] = {}
        self._uses: Counter[bytes] = Counter()

    def referenced(self, steps: Arrays) -> Arrays:
        """Columns of pictures, or what `packed` made of them, as columns of `bytes`."""
        columns = {key: value for key, value in steps.items() if not key.startswith(_PACKED)}
        for key, column in columns.items():
            frames = steps.get(_PACKED + _feature(key), column)
            if frames.dtype == np.uint8 and frames.ndim > 3:
                shape = self.shapes[_feature(key)] = frames.shape[-3:]
                flat = np.array([bytes(frame) for frame in frames.reshape(-1, *shape)], object)
                columns[key] = flat.reshape(column.shape[:-3]) if frames is column else flat[column]
        return columns

    def hold(self, column: np.ndarray) -> np.ndarray:
        """The same, but of the pool's own objects."""
        before = len(self._frames)
        held = [self._frames.setdefault(frame, frame) for frame in column.flat]
        self._uses.update(held)
        self.nbytes += (len(self._frames) - before) * len(held[0])
        return np.array(held, object).reshape(column.shape)

    def release(self, column: np.ndarray) -> None:
        for frame in column.flat:
            self._uses[frame] -= 1
            if not self._uses[frame]:
                del self._uses[frame], self._frames[frame]
                self.nbytes -= len(frame)

    def pictures(self, key: str, column: np.ndarray) -> np.ndarray:
        joined = np.frombuffer(bytearray().join(column.flat), np.uint8)
        return joined.reshape(*column.shape, *self.shapes[_feature(key)])

    def packed(self, columns: Arrays) -> Arrays:
        """For a file: each camera's distinct frames, and columns of indices into them."""
        packed = dict(columns)
        for feature in self.shapes:
            places: dict[bytes, int] = {}
            for key in (key for key in columns if _feature(key) == feature):
                indices = [places.setdefault(frame, len(places)) for frame in columns[key].flat]
                packed[key] = np.reshape(indices, columns[key].shape)
            packed[_PACKED + feature] = self.pictures(f"/{feature}", np.array([*places], object))
        return packed

    @property
    def bytes_of_a_moment(self) -> int:
        """One frame of each camera."""
        return sum(map(math.prod, self.shapes.values()))


def _feature(column: str) -> str:
    return column.partition("/")[2]
