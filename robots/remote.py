"""A robot that is somewhere else: only its spec is known here, and link clients do the stepping."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

import numpy as np

from greenroom_link.layout import STATE_NAMES
from robots.errors import InputError
from robots.gym import GymRobot
from robots.robot import Robot, Step
from robots.spec import IMAGE_PREFIX, STATE, Arrays, Feature, RobotSpec
from robots.task import Task


class RemoteRobot(Robot):
    """Declared by a Gymnasium `id`, or by sizes when the task cannot be installed here."""

    simulated = False

    def __init__(
        self,
        size: int,
        id: str | None = None,
        kwargs: Mapping[str, Any] = {},
        states: Mapping[str, int] = {},
        images: Mapping[str, Sequence[int]] = {},
        action_low: Sequence[float] = (),
        action_high: Sequence[float] = (),
        action_choices: Sequence[int] = (),
        fps: float | None = None,
        version: Literal[1, 2] = 2,
    ) -> None:
        super().__init__(size)
        if (id is None) != any((states, images, action_low, action_high, action_choices)):
            raise InputError(
                "robot=link needs either robot.id, or else sizes: robot.states or robot.images, "
                "with robot.action_low and robot.action_high or with robot.action_choices."
            )
        if id is None:
            action = _action(action_low, action_high, action_choices)
            self.spec = RobotSpec("remote", _observations(states, images), action, fps)
        else:
            model = GymRobot(1, id, kwargs, fps=fps, version=version)
            model.stop()
            self.spec, self.goals = model.spec, model.goals

    def reset(self, rows: np.ndarray, seeds: Sequence[int], tasks: Sequence[Task]) -> Arrays:
        raise InputError(_NOT_HERE)

    def step(self, actions: np.ndarray) -> Step:
        raise InputError(_NOT_HERE)


_NOT_HERE = "robot=link is stepped by its clients only. Name a simulated robot to run one here."


def _observations(
    states: Mapping[str, int], images: Mapping[str, Sequence[int]]
) -> dict[str, Feature]:
    features = {}
    for name, size in states.items():
        if size < 1:
            raise InputError(f"robot.states.{name} is {size}; a size must be 1 or more.")
        key = STATE if name in STATE_NAMES else f"observation.{name}"
        if key in features:
            raise InputError(f"robot.states may hold only one of {', '.join(STATE_NAMES)}.")
        features[key] = Feature((size,))
    for name, shape in images.items():
        if len(shape) != 3 or min(shape) < 1:
            raise InputError(
                f"robot.images.{name} is {list(shape)}; write [height, width, channels]."
            )
        features[IMAGE_PREFIX + name] = Feature(tuple(shape), "uint8")
    if not features:
        raise InputError(
            "robot.states and robot.images are both empty, so there is nothing to see."
        )
    return features


def _action(low: Sequence[float], high: Sequence[float], choices: Sequence[int]) -> Feature:
    if choices and not (low or high) and min(choices) >= 1:
        return Feature((len(choices),), "int64", choices=tuple(choices))
    if not choices and len(low) == len(high) > 0 and np.less(low, high).all():
        return Feature((len(low),), low=tuple(map(float, low)), high=tuple(map(float, high)))
    raise InputError(
        f"robot.action_low is {list(low)}, robot.action_high {list(high)} and robot.action_choices "
        f"{list(choices)}. Give bounds of one length with low below high, or choices of 1 or more."
    )
