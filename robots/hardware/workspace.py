"""Keeps points all over a robot inside a box, whose floor is just above the table."""

import numpy as np
from scipy.optimize import nnls

from robots.hardware.limits import Limits
from robots.hardware.observer import JointObserver
from robots.hardware.settings import HardwareSettings, WorkspaceSettings, joint_function

# A goal may use up all but this share of the room that a point now has, so the robot slows as it
# nears a wall and cannot swing through it (a control barrier function).
_ROOM_KEPT = 0.4
_BRAKING_SECONDS = 0.05  # of a point's speed towards a wall, which are kept as well
_SLACK = 2.0  # degrees of a joint's way that friction and play can swallow
_RECOVERY = 0.01  # metres by which a goal leads a point that is outside back in
_TOLERANCE = 2e-4  # metres
_UNEXPLAINED_SAG = 4.0  # degrees; more than this is an obstacle, which may give way at any time
# Metres of a tool's way that count as much as a degree of a joint's. It is small, since a wall
# that stopped each joint alike would push the tool aside, off what it is reaching for.
_TOOL_PER_DEGREE = 0.0005
_NEAR = 0.02  # metres beyond a wall. For a goal much further, keeping that line would fold the arm.
_LINEARISATIONS = 5
_NUDGE = 0.1  # degrees, for slopes by differences


class Box:
    """The room of one arm, whose motors are those with names that begin with `prefix`."""

    def __init__(
        self, key: str, box: WorkspaceSettings, robot: HardwareSettings, prefix: str
    ) -> None:
        self.motors = np.flatnonzero([name.startswith(prefix) for name in robot.motors])
        self._offsets = robot.model_offsets()[self.motors]
        self._points = joint_function(f"{key}.points", box.points, len(self.motors), (-1, 3))
        self._low, self._high = np.array(box.low), np.array(box.high)

    def points(self, poses: np.ndarray) -> np.ndarray:
        """`[N, P, 3]`, the tool first, for poses `[N, motors]` of the whole robot."""
        return self._points(poses[:, self.motors] - self._offsets)

    def room(self, poses: np.ndarray) -> np.ndarray:
        """`[N, P * 6]` metres from each point to each wall, negative where it is outside."""
        points = self.points(poses)
        return np.concatenate([points - self._low, self._high - points], 1).reshape(len(poses), -1)


class Workspace:
    """A robot's boxes. Poses and goals are `[motors]`."""

    def __init__(self, settings: HardwareSettings, limits: Limits) -> None:
        self._limits, self._braking_periods = limits, _BRAKING_SECONDS * settings.fps
        self.boxes = [Box(key, box, settings, prefix) for key, prefix, box in settings.boxes()]
        firsts = np.cumsum([1, *(box.room(limits.rest[None]).size for box in self.boxes)])[:-1]
        self._tool_walls = (firsts[:, None] + np.arange(3)).ravel()  # each tool's x, y and z

    def room(self, poses: np.ndarray) -> np.ndarray:
        """`[N, walls]` as `Box.room`, for poses `[N, motors]`."""
        return np.concatenate([np.ones((len(poses), 1)), *(b.room(poses) for b in self.boxes)], 1)

    def contains(self, pose: np.ndarray) -> bool:
        return bool((self.room(pose[None]) >= -10 * _TOLERANCE).all())

    def nearest(self, pose: np.ndarray) -> np.ndarray:
        """The pose inside that is nearest to `pose`; within the ranges alone if there is none."""
        low, high = self._limits.low, self._limits.high
        pose = np.clip(pose, low, high)
        inside = self._project(pose, pose, 0.0, low, high)
        return pose if inside is None else inside

    def apply(
        self,
        goal: np.ndarray,
        measured: np.ndarray,
        last: np.ndarray,
        observer: JointObserver,
        by_tool: bool = True,
    ) -> np.ndarray:
        """The nearest goal under which the robot, as it sags, will come to stand inside.

        It is nearest for the tool, or else in degrees, which suits a way to a given pose.
        """
        if not self.boxes:
            return goal
        limits = self._limits
        gravity, margin = observer.gravity_sag(measured), _UNEXPLAINED_SAG * limits.degree
        sag = limits.bears * np.clip(observer.sag, gravity - margin, gravity + margin)
        wanted = self._wanted_room(goal - sag, measured, observer.velocity, last - sag - measured)
        low, high = (limits.apply(measured + far, measured, last) for far in (-np.inf, np.inf))
        here = np.where(limits.bears, measured, goal)
        inside = self._project(goal - sag, here, wanted, low - sag, high - sag, by_tool)
        if inside is None:  # the limits leave no way along the wall, so the arm stays where it is
            inside = here
        return np.clip(inside + sag, low, high)

    def _wanted_room(
        self, asked: np.ndarray, measured: np.ndarray, velocity: np.ndarray, way: np.ndarray
    ) -> np.ndarray:
        """For each wall. `way` is how far each joint has yet to go."""
        slack = _SLACK * self._limits.degree
        lags = np.array([np.clip(way, -slack, slack), velocity]) * self._limits.bears
        each_alone = (measured + np.diag(lag) for lag in lags)
        poses = np.vstack([asked, measured, measured + velocity, *each_alone])
        asked_room, room, soon, *helped = self.room(poses)
        braking = self._braking_periods * np.maximum(room - soon, 0)
        # Along a wall one joint makes up for another, but it may be late: by its friction and
        # play, and by a period of its speed.
        late = np.maximum(np.array(helped) - room, 0).sum(axis=0)
        # Both margins together would bounce a hand that comes down on purpose, so only a goal far
        # beyond the wall gets both: under it the joints make up for each other the most.
        smaller, larger = np.sort([_ROOM_KEPT * np.maximum(room, 0), late], axis=0)
        kept = larger + smaller * np.clip(-asked_room / _NEAR - 1, 0, 1)
        return kept + braking + np.minimum(room + _RECOVERY, 0)

    def _project(
        self,
        pose: np.ndarray,
        guess: np.ndarray,
        wanted: np.ndarray | float,
        low: np.ndarray,
        high: np.ndarray,
        by_tool: bool = False,
    ) -> np.ndarray | None:
        """The nearest to `pose` with the `wanted` room, by sequential quadratic programming.

        So the robot slides along a wall. Only the arm gives way, never a gripper or a wheel.
        """
        beyond = (wanted - self.room(pose[None])[0]).max()
        if beyond <= _TOLERANCE:
            return pose
        tool_weight = by_tool / (_TOOL_PER_DEGREE * (1 + (beyond / _NEAR) ** 2))
        free = self._limits.bears
        axes = np.diag(self._limits.degree)[free]  # [free, motors] one degree along each
        to_degrees = np.diag(1 / self._limits.degree)[free]
        bounds = np.vstack([np.eye(len(axes)), -np.eye(len(axes))])
        least = np.concatenate([to_degrees @ (low - pose), to_degrees @ (pose - high)])
        for _ in range(_LINEARISATIONS):
            room, *nudged = self.room(np.vstack([guess, guess + _NUDGE * axes]))
            slopes = (np.array(nudged) - room).T / _NUDGE  # [walls, free]
            lacking = wanted - room + slopes @ (to_degrees @ (guess - pose))
            moves = np.vstack([tool_weight * slopes[self._tool_walls], np.eye(len(axes))])
            to_step = np.linalg.inv(np.linalg.qr(moves, mode="r"))
            step = _least_distance(
                np.vstack([slopes / _TOLERANCE, bounds]) @ to_step,
                np.concatenate([lacking / _TOLERANCE, least]),
            )
            if step is None:
                return None
            before, guess = guess, pose + to_step @ step @ axes
            if np.abs(to_degrees @ (guess - before)).max() < 1:
                break
        return guess if (self.room(guess[None])[0] >= wanted - 10 * _TOLERANCE).all() else None


def _least_distance(rows: np.ndarray, least: np.ndarray) -> np.ndarray | None:
    """The shortest x with `rows @ x >= least` (Lawson and Hanson's LDP), or None if none is."""
    system = np.vstack([rows.T, least])
    target = np.eye(len(system))[-1]
    weights, distance = nnls(system, target)
    residual = system @ weights - target
    return -residual[:-1] / residual[-1] if distance > 1e-6 else None
