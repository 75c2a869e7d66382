"""Any Gymnasium task as a batch of robots, with its spaces as named features."""

import importlib
import os
import sys
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from robots.errors import InputError, suggest
from robots.gym_attributes import set_attribute
from robots.gym_info import InfoReader
from robots.gym_wrappers import wrapped
from robots.opengl import prepare_for_opengl
from robots.robot import Robot, Step
from robots.spec import ENVIRONMENT_STATE, IMAGE_PREFIX, STATE, Arrays, Feature, RobotSpec
from robots.task import Task

__all__ = ["GymRobot", "make_environment", "spec_from_spaces"]
# The keys that LeRobot's own environments use.
_USUAL_NAMES = {"agent_pos": STATE, "obs": STATE, "environment_state": ENVIRONMENT_STATE}


class GymRobot(Robot):
    """One environment per row. A task's parameters reach it as the `options` of `reset`."""

    def __init__(
        self,
        size: int,
        id: str,
        kwargs: Mapping[str, Any] = {},
        max_episode_steps: int | None = None,
        privileged: Sequence[str] = (),
        wrappers: Sequence[Mapping[str, Any]] = (),
        info: Sequence[str] = (),
    ) -> None:
        super().__init__(size)
        self._environments = [
            wrapped(make_environment(id, max_episode_steps=max_episode_steps, **kwargs), wrappers)
            for _ in range(size)
        ]
        self._info = InfoReader(info)
        first = self._environments[0]
        self._action_space = first.action_space
        self._reader = ObservationReader(first.observation_space, privileged)
        self.time_limit = first.spec.max_episode_steps if first.spec else None
        period = getattr(first.unwrapped, "dt", None)
        self.spec = RobotSpec(
            name=id.rpartition(":")[2],
            observations=self._reader.features,
            action=action_feature(self._action_space),
            fps=1 / period if period else first.metadata.get("render_fps"),
        )

    def reset(self, rows: np.ndarray, seeds: Sequence[int], tasks: Sequence[Task]) -> Arrays:
        observations = []
        for row, seed, task in zip(rows, seeds, tasks, strict=True):
            options = dict(task.params) or None
            observations.append(self._environments[row].reset(seed=seed, options=options)[0])
        return self._reader.read(observations)

    def step(self, actions: np.ndarray) -> Step:
        pairs = zip(self._environments, native_actions(self._action_space, actions), strict=True)
        results = [environment.step(action) for environment, action in pairs]
        observations, rewards, terminated, truncated, infos = zip(*results, strict=True)
        success = [info.get("is_success", info.get("success")) for info in infos]
        return Step(
            observation=self._reader.read(observations),
            rewards=np.array(rewards, np.float64).reshape(self.size),
            terminated=np.array(terminated, bool).reshape(self.size),
            truncated=np.array(truncated, bool).reshape(self.size),
            executed=actions.copy(),
            success=np.array(success, bool) if any(s is not None for s in success) else None,
            metrics=self._info.read(infos, any(terminated) or any(truncated)),
        )

    def adjust(self, settings: Mapping[str, float]) -> None:
        for environment in self._environments:
            for name, value in settings.items():
                set_attribute(environment, name, value)

    def render(self, row: int) -> np.ndarray:
        environment = self._environments[row].unwrapped
        if "rgb_array" not in environment.metadata.get("render_modes", ()):
            return super().render(row)
        environment.render_mode = "rgb_array"  # only now, so that training never pays for it
        prepare_for_opengl()
        if sys.platform == "linux" and not os.environ.get("DISPLAY"):
            os.environ.setdefault("MUJOCO_GL", "egl")  # else Gymnasium tries to open a window
        return np.asarray(environment.render())

    def stop(self) -> None:
        for environment in self._environments:
            environment.close()


def make_environment(id: str, **kwargs: Any) -> gymnasium.Env:
    """`gymnasium.make`, with errors that name the setting to change."""
    module, _, name = id.rpartition(":")
    try:
        if module:
            importlib.import_module(module)
    except ImportError as error:
        raise InputError(f"robot.id={id}: {module} cannot be imported: {error}") from error
    if "mujoco" in str(getattr(gymnasium.registry.get(name), "entry_point", "")):
        from robots.mujoco_batch import silence_mujoco  # only such tasks pay for MuJoCo's import

        silence_mujoco()
        warnings.filterwarnings("ignore", ".*settotalmass")  # in Gymnasium's own model file
    try:
        return gymnasium.make(name, disable_env_checker=True, **kwargs)
    except (gymnasium.error.UnregisteredEnv, gymnasium.error.DeprecatedEnv) as error:
        raise InputError(
            f"robot.id={id} is not a registered task. {suggest(name, gymnasium.registry)} "
            "Name a task of your own as module:ID."
        ) from error
    except (gymnasium.error.Error, ImportError, TypeError) as error:
        raise InputError(f"robot.id={id} cannot be made: {error}") from error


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
