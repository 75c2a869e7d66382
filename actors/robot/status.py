"""What a robot is doing at this moment, for any display to read from a thread of its own."""

import logging
import time
from dataclasses import dataclass
from enum import Enum

from robots.hardware.keys import Key

log = logging.getLogger(__name__)

_WARNING_SECONDS = 1.0  # between two warnings of skipped periods


class Driver(Enum):
    """Who or what gives the goals."""

    POLICY = "The policy is driving"
    PERSON = "A person is driving"
    GOING_HOME = "Going home"
    HOLDING = "Holding still"
    GOING_TO_REST = "Going to rest"
    RESTING = "Resting"
    FROZEN = "Frozen"


@dataclass(frozen=True)
class Activity:
    driver: Driver
    detail: str = ""  # such as why it is frozen, or what it waits for

    def __str__(self) -> str:
        return f"{self.driver.value}: {self.detail}" if self.detail else self.driver.value


class Status:
    """Only the control loop writes to it. The counts since attaching are in the `Tally`."""

    def __init__(self) -> None:
        self.activity: Activity | None = None  # until torque comes on
        self.episode_seconds: float | None = None  # of the one under way
        self.reset_seconds_left: float | None = None
        self.awaited_keys: tuple[Key, ...] = ()  # while the scene is reset
        self._unreported, self._quiet_until = 0, 0.0

    def enter(self, driver: Driver, detail: str = "", error: Exception | None = None) -> None:
        """Each change is logged, with the traceback of an `error` that caused it."""
        if (activity := Activity(driver, detail)) != self.activity:
            self.activity = activity
            level = logging.WARNING if driver is Driver.FROZEN else logging.INFO
            log.log(level, "%s", activity, exc_info=error)

    def note_skipped(self, periods: int) -> None:
        """Called for each step. The first skip is reported at once, and a run of them together."""
        self._unreported += periods
        if self._unreported and time.monotonic() >= self._quiet_until:
            log.warning("Control periods skipped: %d. r discards the episode.", self._unreported)
            self._unreported, self._quiet_until = 0, time.monotonic() + _WARNING_SECONDS
