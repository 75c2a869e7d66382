"""A robot that stands in front of another, and adds a feature to what that one observes."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from robots.errors import InputError
from robots.recipe import Recipe
from robots.robot import Robot
from robots.spec import Arrays, Feature


class RobotWrapper(Robot):
    """A subclass writes `reset` and `step`. All else is passed on."""

    def __init__(self, size: int, robot: Mapping[str, Any]) -> None:
        super().__init__(size)
        self.inner: Robot = Recipe.from_json(robot).build(Robot, size)
        self.spec, self.time_limit = self.inner.spec, self.inner.time_limit
        self.notes, self.findings = self.inner.notes, self.inner.findings
        self.goals = self.inner.goals

    def add_feature(self, key: str, feature: Feature, setting: str) -> None:
        """`setting` is the config key that asks for it."""
        spec = self.spec
        if key in spec.observations or not self.inner.simulated:
            self.inner.stop()
            why = f"has its own {key}" if self.inner.simulated else "is not simulated"
            raise InputError(f"{setting} must be null for {spec.name}, which {why}.")
        self.spec = replace(spec, observations={**spec.observations, key: feature})

    @property
    def saves_state(self) -> bool:
        return self.inner.saves_state

    def adjust(self, settings: Mapping[str, float]) -> None:
        self.inner.adjust(settings)

    def stop(self) -> None:
        self.inner.stop()

    def get_state(self) -> Arrays | None:
        return self.inner.get_state()

    def set_state(self, state: Arrays) -> None:
        self.inner.set_state(state)

    def render(self, row: int) -> np.ndarray:
        return self.inner.render(row)


def unwrapped(robot: Robot) -> Robot:
    return unwrapped(robot.inner) if isinstance(robot, RobotWrapper) else robot
