"""The twin with nothing to do, for learners that make their own reward."""

import math
from typing import Any

import numpy as np

from robots.rendering import Camera
from robots.so101.appearance import dress
from robots.so101.kinematics import FPS, READINGS, tool_point
from robots.so101.model import arm_spec
from robots.so101.twin import Twin
from robots.spec import ENVIRONMENT_STATE, STATE, Arrays, Feature, RobotSpec
from robots.task import Task
from robots.task_params import check_range, refuse_unknown_params

CLOCK = "observation.clock"
_TOOL = Feature((3,), names=("tool.x", "tool.y", "tool.z"), units=("m",) * 3)
_CLOCK = Feature((2,), names=("clock.sin", "clock.cos"))


class FreeArm(Twin):
    """Observes its joints, the tool point that they imply, and a clock. It is never paid.

    Without a clock, a policy that is to spread over some points learns to let its noise do that,
    and stands still when it is scored.
    """

    time_limit = 10 * FPS

    def __init__(self, size: int, clock_period: float = 4.0, **variation: Any) -> None:
        check_range("clock_period", clock_period, 0.1, 100)
        super().__init__(size, arm_spec, **variation)
        self._turn = math.tau / (clock_period * FPS)  # radians a step
        observations = {STATE: READINGS, ENVIRONMENT_STATE: _TOOL, CLOCK: _CLOCK}
        self.spec = RobotSpec("so101_free", observations, self.limits.action(), FPS)

    def render(self, row: int) -> np.ndarray:
        if self._viewer is None:
            self._viewer = Camera(dress(arm_spec(), eye=(0.8, -0.3, 0.35), target=(0.2, 0, 0.15)))
        return self._viewer.draw(self.qpos[row])

    def _set_scene(self, row: int, seed: int, task: Task) -> None:
        refuse_unknown_params(task, ())

    def _observe(self, rows: np.ndarray, readings: np.ndarray) -> Arrays:
        phase = self._turn * self._steps[rows]
        clock = np.stack([np.sin(phase), np.cos(phase)], -1, dtype=np.float32)
        return {ENVIRONMENT_STATE: tool_point(readings).astype(np.float32), CLOCK: clock}

    def _judge(self, observation: Arrays) -> tuple[np.ndarray, None]:
        return np.zeros(self.size), None
