"""A task's actions as one vector, and the way back."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from robots.errors import InputError
from robots.spec import Feature

_NO_BOUND = 1e6  # tasks write 1e6, 1e10 or the largest float for "any"


class _Part:
    """One space that is an array, and its columns of the vector."""

    def __init__(self, space: spaces.Space, start: int) -> None:
        match space:
            case spaces.Box():
                low, high = space.low, space.high
            case spaces.Discrete():
                low, high = np.array(space.start), np.array(int(space.start) + int(space.n) - 1)
            case spaces.MultiDiscrete():
                low, high = space.start, space.start + (space.nvec - 1)
            case spaces.MultiBinary():
                low, high = np.zeros(space.shape), np.ones(space.shape)
            case _:
                raise InputError(
                    f"The task's actions hold {space}. Box, Discrete, MultiDiscrete and "
                    "MultiBinary are wanted, alone or in a Dict or a Tuple."
                )
        self.space, self.dtype = space, np.dtype(space.dtype)
        self.low, self.high = low.ravel().astype(self.dtype), high.ravel().astype(self.dtype)
        self.columns = slice(start, start + low.size)
        self.is_whole = self.dtype.kind != "f"
        self.inner = _inner_bounds(self.low, self.high)

    def taken(self, actions: np.ndarray) -> np.ndarray:
        """The nearest members of the space, `[B, columns]` in its dtype."""
        values = actions[:, self.columns]
        if values.dtype != self.dtype:  # first into a range that the cast can hold
            bounds = self.inner if values.dtype.kind == "f" else (self.low, self.high)
            values = np.clip(values, *bounds)
            values = (np.rint(values) if self.is_whole else values).astype(self.dtype)
        return np.minimum(np.maximum(values, self.low), self.high)

    def members(self, values: np.ndarray) -> Sequence[Any]:
        if isinstance(self.space, spaces.Discrete):  # tasks index and compare with a plain int
            return values[:, 0].tolist() if self.dtype == np.int64 else list(values[:, 0])
        shaped = values.reshape(len(values), *(self.space.shape or ()))
        return [shaped[row, ...] for row in range(len(shaped))]


class ActionSpaceMap:
    """Choices where the space has only choices. Otherwise numbers, of which some may be whole."""

    def __init__(self, space: spaces.Space, version: int = 2) -> None:
        self.space, self._limits = space, version > 1
        self._parts: list[_Part] = []
        for inner in _arrays(space):
            self._parts.append(_Part(inner, self._parts[-1].columns.stop if self._parts else 0))
        if not self._parts:
            raise InputError(f"The task's actions are {space}, so there is nothing to choose.")
        self.feature = self._feature()

    def send(self, actions: np.ndarray) -> tuple[Sequence[Any], np.ndarray]:
        """`[B, action]` as one member of the space per robot, and what those hold as a vector."""
        if not self._limits:
            values = [actions[:, part.columns].astype(part.dtype) for part in self._parts]
            executed = actions.copy()
        else:
            values = [part.taken(actions) for part in self._parts]
            executed = np.concatenate(values, 1, dtype=self.feature.dtype, casting="unsafe")
        members = (part.members(own) for part, own in zip(self._parts, values, strict=True))
        return _assembled(self.space, members), executed

    def _feature(self) -> Feature:
        def column(values: Any) -> tuple[Any, ...]:
            return tuple(value for part in self._parts for value in values(part).tolist())

        low, high = column(lambda part: part.low), column(lambda part: part.high)
        if not any(isinstance(part.space, spaces.Box) for part in self._parts):
            choices = tuple(last - first + 1 for first, last in zip(low, high, strict=True))
            return Feature((len(low),), "int64", low=low if any(low) else None, choices=choices)
        if not self._limits:
            return Feature((len(low),), low=low, high=high)
        whole = column(lambda part: np.full(len(part.low), part.is_whole))
        least, most = (np.array(column(lambda part, end=end: part.inner[end])) for end in (0, 1))
        return Feature(
            (len(low),),
            low=tuple(np.where(_says_any(-least, -most), -np.inf, least).tolist()),
            high=tuple(np.where(_says_any(most, least), np.inf, most).tolist()),
            integer=whole if any(whole) else None,
        )


def _says_any(upper: np.ndarray, lower: np.ndarray) -> np.ndarray:
    """A range that lies far from 0 as a whole, such as 2e6 to 3e6, is meant."""
    return (upper >= _NO_BOUND) & (lower <= upper / 1000)


def _inner_bounds(low: np.ndarray, high: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The widest range of float32 inside these, or the nearest value where there is none."""
    with np.errstate(over="ignore"):
        least, most = low.astype(np.float32), high.astype(np.float32)
    # Python compares a float with an integer exactly, and numpy does not.
    above = np.where(least.astype(object) < low.astype(object), np.nextafter(least, most), least)
    below = np.where(most.astype(object) > high.astype(object), np.nextafter(most, least), most)
    return np.minimum(above, below), below


def _arrays(space: spaces.Space) -> Iterator[spaces.Space]:
    if isinstance(space, spaces.Dict | spaces.Tuple):
        for inner in space.values() if isinstance(space, spaces.Dict) else space:
            yield from _arrays(inner)
    else:
        yield space


def _assembled(space: spaces.Space, parts: Iterator[Sequence[Any]]) -> Sequence[Any]:
    """One member of `space` per robot, from those of `_arrays(space)` in turn."""
    if isinstance(space, spaces.Dict):
        rows = zip(*(_assembled(inner, parts) for inner in space.values()), strict=True)
        return [dict(zip(space.keys(), row, strict=True)) for row in rows]
    if isinstance(space, spaces.Tuple):
        return list(zip(*(_assembled(inner, parts) for inner in space), strict=True))
    return next(parts)
