"""What a page is told of the robot. It is read from another thread, which changes nothing."""

import logging
import math
import time
from collections import deque
from collections.abc import Iterable
from typing import Any

import numpy as np

from actors.robot.control_loop import ControlLoop
from actors.robot.settings import AttachSettings
from actors.robot.status import Driver
from actors.robot.writer import SavedEpisode
from greenroom_link.frames import cropped_size
from robots.hardware.keys import Key
from robots.task import DEFAULT_TASK

RECENT_EPISODES = 200
_STUCK_SECONDS = 1.0
_EPISODE_KEYS = (Key.SUCCESS, Key.FAILURE, Key.NEXT, Key.REDO)


class RecentWarnings(logging.Handler):
    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self.records: deque[logging.LogRecord] = deque(maxlen=3)

    def emit(self, record: logging.LogRecord) -> None:
        self.records.append(record)


def describe_robot(
    settings: AttachSettings, loop: ControlLoop, aimed: Iterable[str]
) -> dict[str, Any]:
    """What does not change. `aimed` are the cameras that the twin has too."""
    device, limits = loop.guard.device, loop.guard.limits
    robot = device.settings
    ranges = zip(limits.low, limits.high, robot.model_offsets(), strict=True)
    joints = [
        {"name": name, "unit": motor.unit, "low": low, "high": high, "model_zero": zero}
        for (name, motor), (low, high, zero) in zip(robot.motors.items(), ranges, strict=True)
    ]
    cameras = []
    for name, shape in device.image_shapes.items():
        used = cropped_size(shape, robot.image_sizes.get(name, shape))
        cameras.append({"name": name, "size": shape[:2], "used": used, "aimed": name in aimed})
    return {
        "name": robot.id or robot.type,
        "role": settings.role,
        "task": None if settings.task.id == DEFAULT_TASK.id else settings.task.id,
        "fps": robot.fps,
        "joints": joints,
        "cameras": cameras,
    }


def present_state(loop: ControlLoop, warnings: RecentWarnings) -> dict[str, Any]:
    status, tally, clock = loop.status, loop.tally, loop.clock
    activity = status.activity
    driver = activity.driver if activity else None
    ticking = driver not in (None, Driver.RESTING)
    return {
        "driver": driver.name if driver else "STARTING",
        "title": driver.value if driver else "Starting",
        "detail": activity.detail if activity else "connecting to the robot",
        "stuck": ticking and clock.phase() * clock.period > _STUCK_SECONDS,
        "episode_seconds": status.episode_seconds,
        "reset_seconds": status.reset_seconds_left,
        "keys": [key.name for key in _useful_keys(loop, driver)],
        "taken_over": loop.operator.in_control,
        "starting_page": loop.operator.starting_page,
        "positions": _finite(loop.guard.measured),
        "goals": _finite(loop.guard.goal),
        "stale_cameras": [name for name, c in loop.guard.device.cameras.items() if c.trouble],
        "tally": vars(tally).copy(),
        "warnings": [[time.time() - r.created, r.getMessage()] for r in warnings.records.copy()],
    }


def describe_episodes(saved: Iterable[SavedEpisode]) -> list[dict[str, Any]]:
    return [
        {
            "id": episode.id,
            "role": episode.role,
            "number": episode.number,
            "steps": episode.outcome.length,
            "return": episode.outcome.total_reward,
            "success": _flag(episode.outcome.success),
            "label": _flag(episode.label),
            "interrupted": episode.interrupted,
            "intervention_rate": episode.intervention_rate,
            "late_share": episode.late_share,
        }
        for episode in list(saved)[-RECENT_EPISODES:]
    ]


def _useful_keys(loop: ControlLoop, driver: Driver | None) -> list[Key]:
    """Besides the stop, those that would do something now."""
    if driver in (None, Driver.GOING_TO_REST, Driver.RESTING):
        return []
    if driver is Driver.FROZEN:
        return [Key.GO, Key.PARK]
    keys = [Key.FINISH, Key.PARK, *loop.status.awaited_keys]
    if loop.status.episode_seconds is not None:
        keys += _EPISODE_KEYS
        if loop.operator.teleoperator and loop.role != "record":
            keys.append(Key.TAKE_OVER)
    return keys


def _flag(verdict: bool | None) -> bool | None:
    """A user's judge may give one of numpy's, which JSON does not take."""
    return None if verdict is None else bool(verdict)


def _finite(values: np.ndarray) -> list[float | None]:
    """JSON has no NaN, which they are until the first reading."""
    return [value if math.isfinite(value) else None for value in values.round(3).tolist()]
