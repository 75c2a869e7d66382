"""The nearest allowed goal to a requested one."""

import pkgutil
from collections.abc import Callable, Mapping

import numpy as np

from robots.errors import InputError
from robots.hardware.settings import HardwareSettings, Workspace

_FRACTIONS = np.array([0.75, 0.5, 0.25, 0.1, 0.0])


class Box:
    """The workspace, and how far a pose sticks out of it."""

    def __init__(self, workspace: Workspace, pose: np.ndarray) -> None:
        """`pose` is one to try its function on."""
        try:
            self.points: Callable[[np.ndarray], np.ndarray] = pkgutil.resolve_name(workspace.points)
            self.points(pose[None]).reshape(1, -1, 3)
        except Exception as error:
            raise InputError(
                f"robot.workspace.points={workspace.points} does not turn {len(pose)} motors into "
                f"points: {error!r}."
            ) from error
        self._low, self._high = np.array(workspace.low), np.array(workspace.high)

    def excess(self, poses: np.ndarray) -> np.ndarray:
        """`[N, P * 3]` metres beyond the walls, for poses `[N, motors]`."""
        points = self.points(poses)
        return np.abs(points - np.clip(points, self._low, self._high)).reshape(len(poses), -1)


class Limits:
    """Joint ranges, the limit per step and the workspace. Every array is `[motors]`."""

    def __init__(
        self, settings: HardwareSettings, calibrated: Mapping[str, tuple[float, float]]
    ) -> None:
        motors = list(settings.motors.values())
        ranges = np.array([calibrated.get(name, (-np.inf, np.inf)) for name in settings.motors])
        self.low = np.maximum([motor.low for motor in motors], ranges[:, 0])
        self.high = np.minimum([motor.high for motor in motors], ranges[:, 1])
        self.max_step = np.array([motor.max_step for motor in motors])
        self.slow_step = self.max_step * settings.safety.slow_steps
        self.holds = np.array([motor.holds for motor in motors])
        self.grips = np.array([motor.grips for motor in motors])
        self.rest = np.array([motor.rest or 0.0 for motor in motors]) * self.holds
        homes = [(motor.rest or 0.0) if motor.home is None else motor.home for motor in motors]
        self.home = np.array(homes) * self.holds
        self.box = Box(settings.workspace, self.rest) if settings.workspace else None

    def apply(self, requested: np.ndarray, measured: np.ndarray, last: np.ndarray) -> np.ndarray:
        """The goal to send for a finite `requested`, when `last` was the goal before it.

        Being outside is judged by the last goal and not by the measured position, so that an arm
        which sags cannot drag its limits outward with it.
        """
        nearest, farthest = measured - self.max_step, measured + self.max_step
        goal = np.clip(requested, np.minimum(self.low, last), np.maximum(self.high, last))
        goal = np.clip(goal, nearest, farthest)
        # A wheel that is pushed along must still not be told to go faster than its limit.
        goal = np.where(self.holds, goal, np.clip(goal, self.low, self.high))
        if self.box is None:
            return goal
        return _kept_inside(self.box, np.clip(last, nearest, farthest), goal, self.max_step)


def _kept_inside(box: Box, start: np.ndarray, goal: np.ndarray, scale: np.ndarray) -> np.ndarray:
    before, after = box.excess(np.stack([start, goal]))
    if (after <= before).all():
        return goal
    # Leaving one joint out, or moving one alone, lets the arm slide along a wall.
    one = np.eye(len(goal))
    shares = np.concatenate([1 - one, one, _FRACTIONS[:, None] * np.ones(len(goal))])
    candidates = start + shares * (goal - start)
    allowed = (box.excess(candidates) <= before).all(axis=1)
    allowed[-1] = True  # staying at the start
    shortfall = np.linalg.norm((candidates - goal) / scale, axis=1)
    return candidates[np.argmin(np.where(allowed, shortfall, np.inf))]
