"""A person's commands, from any of LeRobot's teleoperators, as goals for the robot."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from robots.errors import RunError
from robots.hardware.drivers import build_teleoperator
from robots.hardware.health import Fault
from robots.hardware.keys import Key
from robots.hardware.limits import Box, Limits
from robots.hardware.settings import HardwareSettings

TOOL_AXES = ("delta_x", "delta_y", "delta_z")  # what keyboards and gamepads give, from -1 to 1
_TOOL_SPEED = 0.1  # metres a second at full deflection
_DAMPING = 0.003  # metres per `max_step`: calms the joints near a singular pose


class Teleoperator:
    """A leader arm gives goals. A keyboard or gamepad moves the tool point."""

    def __init__(self, section: Mapping[str, Any], robot: HardwareSettings) -> None:
        self.device = build_teleoperator(section)
        self._robot = robot
        self._action: Mapping[str, Any] = {}
        self.engaged = False  # its own take-over button is held

    @property
    def features(self) -> set[str]:
        declared = self.device.action_features
        return set(declared.get("names", declared))  # keyboards list theirs a level down

    @property
    def moves_tool(self) -> bool:
        return self.features.issuperset(TOOL_AXES)

    def connect(self) -> None:
        try:
            self.device.connect(calibrate=False)
        except (OSError, RuntimeError) as error:
            raise RunError(f"The teleoperator did not connect: {error}") from error
        if not self.device.is_connected:
            raise RunError("The teleoperator did not connect. A keyboard needs an X11 session.")

    def disconnect(self) -> None:
        with suppress(Exception):  # it may be the very thing that failed
            self.device.disconnect()

    def poll(self) -> set[Key]:
        """Read the device, and return its buttons as the keys that mean the same."""
        try:
            self._action = self.device.get_action()
            events: dict[Any, bool] = getattr(self.device, "get_teleop_events", dict)()
        except Exception as error:
            raise Fault(f"teleoperator fault: {error}") from error
        on = {event.value for event, happened in events.items() if happened}
        self.engaged = "is_intervention" in on
        meanings = {"success": Key.SUCCESS, "rerecord_episode": Key.REDO}
        keys = {key for event, key in meanings.items() if event in on}
        return keys or ({Key.FAILURE} if "terminate_episode" in on else set())

    def goal(self, last: np.ndarray, limits: Limits) -> np.ndarray:
        """`[motors]` what the person asked for at the last `poll`."""
        if not self.moves_tool:
            return np.array([self._action[name] for name in self._robot.features], float)
        assert limits.box is not None  # `check` has seen to it
        way = np.array([self._action[axis] for axis in TOOL_AXES]) * _TOOL_SPEED / self._robot.fps
        opening = float(self._action.get("gripper", 1)) - 1  # 0 closes, 1 stays, 2 opens
        grip = limits.grips * opening * limits.slow_step
        return last + _joint_step(limits.box, last, way, limits.max_step) + grip


def _joint_step(box: Box, pose: np.ndarray, way: np.ndarray, scale: np.ndarray) -> np.ndarray:
    """Damped least squares, on a Jacobian from differences."""
    nudge = 0.01
    tool = box.points(np.vstack([pose, pose + np.diag(nudge * scale)]))[:, 0]
    jacobian = (tool[1:] - tool[0]).T / nudge  # [3, motors]
    pull = np.linalg.solve(jacobian @ jacobian.T + _DAMPING**2 * np.eye(3), way)
    return scale * (jacobian.T @ pull)


class HandOver:
    """Closes the gap between two drivers' goals slowly, so that the robot never lunges."""

    def __init__(self, slow_step: np.ndarray) -> None:
        self._slow_step = slow_step
        self._gap = np.zeros_like(slow_step)
        self._by_person = False

    def blend(self, requested: np.ndarray, last: np.ndarray, by_person: bool) -> np.ndarray:
        if by_person != self._by_person:
            self._by_person, self._gap = by_person, last - requested
        self._gap = self._gap - np.clip(self._gap, -self._slow_step, self._slow_step)
        return requested + self._gap
