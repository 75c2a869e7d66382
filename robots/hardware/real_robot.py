"""A real robot as a run sees it: a spec, with the steps coming over the link."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from pydantic import TypeAdapter, ValidationError

from robots.errors import InputError
from robots.hardware.judges import Judge
from robots.hardware.settings import HardwareSettings
from robots.recipe import Recipe
from robots.robot import Robot, Step
from robots.spec import IMAGE_PREFIX, STATE, Arrays, Feature, RobotSpec
from robots.task import Task

_ATTACH_IT = "A real robot is driven only by `greenroom attach`, which keeps it safe."


class RealRobot(Robot):
    """Its settings are those of `HardwareSettings`. Building one touches no hardware."""

    simulated = False

    def __init__(self, size: int, **settings: Any) -> None:
        super().__init__(size)
        try:
            hardware = TypeAdapter(HardwareSettings).validate_python(settings)
        except ValidationError as error:
            raise InputError(f"The robot's settings cannot be used: {error}") from error
        judge = build_judge(hardware)
        self.spec, self.goals = describe(hardware, judge), judge.goals
        self.time_limit = hardware.time_limit

    def reset(self, rows: np.ndarray, seeds: Sequence[int], tasks: Sequence[Task]) -> Arrays:
        raise InputError(_ATTACH_IT)

    def step(self, actions: np.ndarray) -> Step:
        raise InputError(_ATTACH_IT)


def build_judge(settings: HardwareSettings) -> Judge:
    try:
        return Recipe.from_json(settings.judge).build(Judge)
    except TypeError as error:
        raise InputError(f"robot.judge has settings that its class lacks: {error}.") from error


def describe(settings: HardwareSettings, judge: Judge) -> RobotSpec:
    """The spec that the config declares. `check` holds it against the driver's."""
    motors = settings.motors.values()
    shape, units = (len(motors),), tuple(motor.unit for motor in motors)
    action = Feature(
        shape,
        names=settings.features,
        units=units,
        low=tuple(motor.low for motor in motors),
        high=tuple(motor.high for motor in motors),
        max_step=tuple(motor.max_step for motor in motors),
    )
    images = {
        IMAGE_PREFIX + name: Feature(
            (*settings.image_sizes.get(name, settings.frame_shape(name)[:2]), 3), "uint8"
        )
        for name in settings.cameras
    }
    state = {STATE: Feature(shape, names=settings.features, units=units)}
    return RobotSpec(settings.type, {**state, **images, **judge.features}, action, settings.fps)
