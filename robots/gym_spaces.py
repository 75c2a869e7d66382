"""Gymnasium's spaces as named features, and its values as arrays."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from gymnasium import spaces

from robots.errors import InputError, suggest
from robots.spec import ENVIRONMENT_STATE, IMAGE_PREFIX, STATE, Arrays, Feature, RobotSpec

# The keys that LeRobot's own environments use.
_USUAL_NAMES = {"agent_pos": STATE, "obs": STATE, "environment_state": ENVIRONMENT_STATE}


@dataclass(frozen=True)
class _Leaf:
    path: tuple[str, ...]  # through nested Dict spaces
    feature: Feature
    convert: Callable[[Sequence[Any]], np.ndarray]  # one value per robot -> [B, ...]


class ObservationReader:
    """Turns one observation per robot into a batch of named features."""

    def __init__(self, space: spaces.Space, privileged: Sequence[str] = ()) -> None:
        self._leaves = {_name(leaf): leaf for leaf in _leaves(space, ())}
        keys = {".".join(leaf.path): name for name, leaf in self._leaves.items()}
        for key in privileged:
            if key not in keys:
                raise InputError(f"robot.privileged: no observation '{key}'. {suggest(key, keys)}")
        hidden = {keys[key] for key in privileged}
        self.features = {
            name: replace(leaf.feature, privileged=name in hidden)
            for name, leaf in self._leaves.items()
        }

    def read(self, observations: Sequence[Any]) -> Arrays:
        batch = {}
        for name, leaf in self._leaves.items():
            values = observations
            for key in leaf.path:
                values = [value[key] for value in values]
            batch[name] = leaf.convert(values)
        return batch


def spec_from_spaces(
    name: str, observation_space: spaces.Space, action_space: spaces.Space, fps: float | None
) -> RobotSpec:
    features = ObservationReader(observation_space).features
    return RobotSpec(name, features, action_feature(action_space), fps)


def action_feature(space: spaces.Space) -> Feature:
    match space:
        case spaces.Box():
            low, high = (tuple(bound.ravel().tolist()) for bound in (space.low, space.high))
            return Feature((len(low),), low=low, high=high)
        case spaces.Discrete():
            choices, start = np.ravel(space.n), np.ravel(space.start)
        case spaces.MultiDiscrete():
            choices, start = space.nvec.ravel(), space.start.ravel()
        case _:
            raise InputError(
                f"The task's actions are {space}; Box, Discrete or MultiDiscrete are wanted."
            )
    first = tuple(start.tolist()) if start.any() else None
    return Feature(choices.shape, "int64", low=first, choices=tuple(choices.tolist()))


def native_actions(space: spaces.Space, actions: np.ndarray) -> Sequence[Any]:
    """`[B, action]` as one member of `space` per robot."""
    if isinstance(space, spaces.Discrete):
        return actions[:, 0].tolist()
    return list(actions.astype(space.dtype).reshape(-1, *(space.shape or ())))


def _leaves(space: spaces.Space, path: tuple[str, ...]) -> Iterator[_Leaf]:
    if isinstance(space, Mapping):
        for key, inner in space.items():
            yield from _leaves(inner, (*path, key))
    elif isinstance(space, spaces.Box) and space.dtype == np.uint8 and len(space.shape) in (2, 3):
        shape = _images([space.low]).shape[1:]
        yield _Leaf(path, Feature(shape, "uint8"), _images)
    elif space.is_np_flattenable and not isinstance(space, spaces.Text):
        yield _Leaf(path, Feature((int(spaces.flatdim(space)),)), partial(_vectors, space))
    else:
        raise InputError(f"The task's observation {'.'.join(path)} is {space}, which has no size.")


def _name(leaf: _Leaf) -> str:
    if leaf.feature.is_image:
        nested = len(leaf.path) > 1 and leaf.path[0] in ("pixels", "images")
        return IMAGE_PREFIX + (".".join(leaf.path[nested:]) or "pixels")
    key = ".".join(leaf.path) or "state"
    return _USUAL_NAMES.get(key, f"observation.{key}")


def _images(values: Sequence[Any]) -> np.ndarray:
    images = np.array(values, np.uint8)
    if images.ndim == 3:
        return images[..., None]
    channels_first = images.shape[1] < images.shape[3]
    return np.ascontiguousarray(np.moveaxis(images, 1, -1)) if channels_first else images


def _vectors(space: spaces.Space, values: Sequence[Any]) -> np.ndarray:
    if not isinstance(space, spaces.Box):
        values = [spaces.flatten(space, value) for value in values]  # choices become one-hot
    return np.array(values, np.float32).reshape(len(values), -1)
