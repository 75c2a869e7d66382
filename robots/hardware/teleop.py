"""A person's commands, from any of LeRobot's teleoperators, as goals for the robot."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from robots.errors import RunError
from robots.hardware.drivers import build_teleoperator, buses
from robots.hardware.health import Fault
from robots.hardware.keys import Key
from robots.hardware.limits import Limits
from robots.hardware.servos import reopen
from robots.hardware.settings import HardwareSettings
from robots.hardware.workspace import Box

TOOL_AXES = ("delta_x", "delta_y", "delta_z")  # what keyboards and gamepads give, from -1 to 1
_DAMPING = 5e-4  # metres per degree: calms the joints near a singular pose


class _HeldKeys(dict[Any, bool]):
    """The keys that are down, for LeRobot's keyboard.

    That keyboard forgets them after each period, and takes a released Ctrl for a gripper command.
    """

    def __setitem__(self, key: Any, down: bool) -> None:
        if down:
            super().__setitem__(key, True)
        else:
            self.pop(key, None)

    def clear(self) -> None:
        for letter in [key for key in self if isinstance(key, str)]:  # these count once a press
            del self[letter]


class Teleoperator:
    """A leader arm gives goals. A keyboard or gamepad moves the tool point."""

    def __init__(self, section: Mapping[str, Any], robot: HardwareSettings) -> None:
        self.device = build_teleoperator(section)
        self._robot = robot
        self._boxes = [Box(key, box, robot, prefix) for key, prefix, box in robot.boxes()]
        self._action: Mapping[str, Any] = {}
        self._lost = False
        self.engaged = False  # its own take-over button is held

    @property
    def features(self) -> set[str]:
        declared = self.device.action_features
        return set(declared.get("names", declared))  # keyboards list theirs a level down

    @property
    def moves_tool(self) -> bool:
        return self.features.issuperset(TOOL_AXES)

    def connect(self) -> None:
        if hasattr(self.device, "current_pressed"):
            self.device.current_pressed = _HeldKeys()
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
        """Read the device, and return its buttons as the keys that mean the same.

        One that was lost is first opened again.
        """
        try:
            if self._lost:
                self._reopen()
            self._action = self.device.get_action()
            events: dict[Any, bool] = getattr(self.device, "get_teleop_events", dict)()
            # An unplugged gamepad goes on answering, as if nobody touched it.
            gamepad = getattr(self.device, "gamepad", None)
            if not (self.device.is_connected and getattr(gamepad, "running", True)):
                raise ConnectionError("it is no longer connected")
        except Exception as error:
            self._lost, self.engaged = True, False
            raise Fault(f"the teleoperator is lost: {error}") from error
        self._lost = False
        on = {event.value for event, happened in events.items() if happened}
        self.engaged = "is_intervention" in on
        meanings = {"success": Key.SUCCESS, "rerecord_episode": Key.REDO}
        keys = {key for event, key in meanings.items() if event in on}
        return keys or ({Key.FAILURE} if "terminate_episode" in on else set())

    def goal(self, last: np.ndarray, limits: Limits) -> np.ndarray:
        """`[motors]` what the person asked for at the last `poll`."""
        if not self.moves_tool:
            leader = np.array([self._action[name] for name in self._robot.features], float)
            return leader - self._robot.driver_offsets()
        (box,) = self._boxes  # `check` has seen to it
        speed = self._robot.safety.tool_speed / self._robot.fps
        way = np.array([self._action[axis] for axis in TOOL_AXES]) * speed
        opening = float(self._action.get("gripper", 1)) - 1  # 0 closes, 1 stays, 2 opens
        grip = limits.grips * opening * limits.slow_step
        return last + _joint_step(box, last, way, limits.degree) + grip

    def _reopen(self) -> None:
        if leader_buses := buses(self.device):
            # Connecting it afresh would switch off whichever arm now has its port.
            for _, bus in leader_buses:
                reopen(bus)
        else:
            self.disconnect()
            self.connect()


def _joint_step(box: Box, pose: np.ndarray, way: np.ndarray, degree: np.ndarray) -> np.ndarray:
    """Damped least squares, on a Jacobian from differences."""
    nudge = 0.1
    tool = box.points(np.vstack([pose, pose + np.diag(nudge * degree)]))[:, 0]
    jacobian = (tool[1:] - tool[0]).T / nudge  # [3, motors]
    pull = np.linalg.solve(jacobian @ jacobian.T + _DAMPING**2 * np.eye(3), way)
    return degree * (jacobian.T @ pull)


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
