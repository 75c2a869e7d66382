"""A task's observations as named features."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, count
from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.vector.utils import batch_space, iterate

from robots.errors import InputError
from robots.spaces.pictures import Picture
from robots.spec import ENVIRONMENT_STATE, IMAGE_PREFIX, STATE, Arrays, Feature

# The keys that LeRobot's own environments use.
_USUAL_NAMES = {"agent_pos": STATE, "obs": STATE, "environment_state": ENVIRONMENT_STATE}


@dataclass(frozen=True)
class Leaf:
    """The part of an observation that one feature holds."""

    path: tuple[str | int, ...]  # through nested Dict and Tuple spaces
    space: spaces.Space
    picture: Picture | None = None
    frame: int | None = None  # of a stack of pictures

    @property
    def key(self) -> str:
        return ".".join(map(str, self.path))

    @property
    def feature(self) -> Feature:
        if self.picture:
            return Feature(self.picture.shape, "uint8")
        return Feature((int(spaces.flatdim(self.space)),))

    def pick(self, observation: Any) -> Any:
        for key in self.path:
            observation = observation[key]
        return observation

    def convert(self, values: Sequence[Any]) -> np.ndarray:
        """One value per robot, as a batch."""
        if self.picture:
            frames = values if self.frame is None else [value[self.frame] for value in values]
            return self.picture.convert(np.array(frames))
        if not isinstance(self.space, spaces.Box):  # choices become one-hot
            values = [spaces.flatten(self.space, value) for value in values]
        return np.array(values, np.float32).reshape(len(values), -1)

    def names(self) -> Iterator[str]:
        """What its feature may be called, best first."""
        if self.picture:
            nested = len(self.path) > 1 and self.path[0] in ("pixels", "images")
            frame = "" if self.frame is None else f"_{self.frame}"
            usual = IMAGE_PREFIX + (".".join(map(str, self.path[nested:])) or "pixels") + frame
            own = IMAGE_PREFIX + (self.key or "pixels") + frame
        else:
            own = f"observation.{self.key or 'state'}"
            usual = _USUAL_NAMES.get(self.key, own)
        return chain([usual, own], (f"{own}_{number}" for number in count(2)))


class ObservationMap:
    def __init__(self, space: spaces.Space, version: int = 2) -> None:
        self.space = space
        if version == 1:  # of two leaves with one name, it kept the last
            leaves = _leaves(space, (), Picture.of_first_version, False)
            self.leaves = {next(leaf.names()): leaf for leaf in leaves}
        else:
            self.leaves = _named(list(_leaves(space, (), Picture.of, True)))
        self.features = {name: leaf.feature for name, leaf in self.leaves.items()}

    def read(self, observations: Sequence[Any]) -> Arrays:
        """One observation per robot, as a batch."""
        return {
            name: leaf.convert([leaf.pick(o) for o in observations] if leaf.path else observations)
            for name, leaf in self.leaves.items()
        }

    def read_given(self, observation: Any, names: Collection[str]) -> tuple[Arrays, bool]:
        """The features `names` of an `Env`'s or a `VectorEnv`'s observation, and if it is one's."""
        batch, single = {}, True
        for name in names:
            leaf = self.leaves[name]
            try:
                value = leaf.pick(observation)
                rows = _rows(leaf.space, value)
                single = rows is None
                values = iterate(batch_space(leaf.space, rows), value) if rows else [value]
                batch[name] = leaf.convert(list(values))
            except (LookupError, TypeError, ValueError) as error:
                raise InputError(
                    f"The observation{' ' if leaf.key else ''}{leaf.key} is missing or is not in "
                    f"the task's space, {leaf.space!s:.200}: {error}"
                ) from error
        return batch, single


def _leaves(
    space: spaces.Space,
    path: tuple[str | int, ...],
    picture_of: Callable[[spaces.Space], Picture | None],
    opens_tuples: bool,
) -> Iterator[Leaf]:
    def below(parts: Any) -> list[Leaf]:
        found = (_leaves(inner, (*path, key), picture_of, opens_tuples) for key, inner in parts)
        return list(chain.from_iterable(found))

    inner = below(enumerate(space)) if opens_tuples and isinstance(space, spaces.Tuple) else []
    if isinstance(space, Mapping):
        yield from below(space.items())
    elif any(leaf.picture for leaf in inner):
        yield from inner
    elif picture := picture_of(space):
        frames = [None] if picture.frames is None else range(picture.frames)
        yield from (Leaf(path, space, picture, frame) for frame in frames)
    elif space.is_np_flattenable and not isinstance(space, spaces.Text):
        yield Leaf(path, space)
    else:
        raise InputError(
            f"The task's observation {Leaf(path, space).key} is {space}, which has no size. "
            "Leave it out with gymnasium.wrappers.FilterObservation in robot.wrappers."
        )


def _named(leaves: list[Leaf]) -> dict[str, Leaf]:
    """Where two want one name, it goes to the one whose own key it is."""

    def borrows(index: int) -> bool:
        names = leaves[index].names()
        return next(names) != next(names)

    taken: dict[str, int] = {}
    for index in sorted(range(len(leaves)), key=borrows):
        taken[next(name for name in leaves[index].names() if name not in taken)] = index
    return {name: leaves[taken[name]] for name in sorted(taken, key=taken.__getitem__)}


def _rows(space: spaces.Space, value: Any) -> int | None:
    """How many members of `space` are in `value`, or None if it is one itself."""
    if isinstance(space, spaces.Tuple):
        return _rows(space[0], value[0])
    if isinstance(space, spaces.Dict):
        key = next(iter(space))
        return _rows(space[key], value[key])
    if space.shape is None or np.shape(value) == space.shape:
        return None
    if np.shape(value)[1:] != space.shape:
        raise ValueError(f"it has the shape {np.shape(value)}")
    return len(value)
