"""Signs that a robot must stop: a stalled, hot or displaced servo."""

import numpy as np

from robots.hardware.limits import Limits
from robots.hardware.observer import JointObserver
from robots.hardware.settings import HardwareSettings

_PRESSING_SHARE = 0.75  # of `stall_error`: still more than friction holds
_HOT_READINGS = 3  # servos now and then report one wild temperature


class Fault(Exception):
    """A reason to freeze, worded for the operator."""

    def __init__(self, reason: str, blocked: np.ndarray | bool = False) -> None:
        super().__init__(reason)
        self.blocked = blocked  # [motors] those that something holds back


class Health:
    """Judges one reading a control period. Arrays are `[motors]`, NaN where there is no sensor."""

    def __init__(self, settings: HardwareSettings, limits: Limits, observer: JointObserver) -> None:
        self._names = np.array(list(settings.motors))
        self._safety, self._limits, self._observer = settings.safety, limits, observer
        self._stall_periods = settings.periods(settings.safety.stall_seconds)
        self._pull = np.zeros(len(self._names))  # its direction
        self._pulling_from = np.zeros(len(self._names))
        self._pulling_for = np.zeros(len(self._names), int)
        self._hot_for = np.zeros(len(self._names), int)

    def check_motion(
        self, asked: np.ndarray, goal: np.ndarray, measured: np.ndarray, loads: np.ndarray
    ) -> None:
        """`goal` led to `measured`. It is what the workspace made of `asked`."""
        limits, observer = self._limits, self._observer
        error = observer.beyond_gravity(limits.holds * (goal - measured))
        if (astray := np.abs(error) > limits.max_tracking_error).any():
            raise Fault(
                f"tracking error: {self.named(astray)} is {np.abs(error[astray]).max():.0f} off "
                "(robot.safety.max_tracking_error)",
                astray,
            )

        # A healthy servo uses all its torque to speed up, so load counts only while it stands.
        loaded = np.abs(loads) >= self._safety.max_load
        # Near a wall the workspace shortens a lead, which may then press without looking long.
        wanted = observer.beyond_gravity(limits.holds * (asked - measured))
        push = goal - measured - observer.gravity_sag(measured)
        held_back = np.abs(wanted) >= limits.stall_error
        held_back &= np.sign(wanted) * push >= _PRESSING_SHARE * limits.stall_error
        blocked = ((np.abs(error) >= limits.stall_error) | held_back) & ~limits.grips
        pull = (blocked | loaded) * np.sign(np.where(limits.holds, push, loads))
        moved = np.abs(measured - self._pulling_from) > limits.stall_travel
        afresh = ~(blocked | loaded) | (pull != self._pull) | moved
        self._pull = pull
        self._pulling_from = np.where(afresh, measured, self._pulling_from)
        self._pulling_for = np.where(afresh, 0, self._pulling_for + 1)
        if (stalled := self._pulling_for >= self._stall_periods).any():
            self._pulling_for[:] = 0
            heavy = (stalled & loaded).any()
            cause, key = ("too much load", "max_load") if heavy else ("blocked", "stall_error")
            raise Fault(f"{cause}: {self.named(stalled)} is stalled (robot.safety.{key})", stalled)

    def check_heat(self, temperatures: np.ndarray) -> None:
        self._hot_for = np.where(temperatures > self._safety.max_temperature, self._hot_for + 1, 0)
        if (hot := self._hot_for >= _HOT_READINGS).any():
            raise Fault(f"too hot: {self.named(hot)} is at {temperatures[hot].max():.0f} °C")

    def named(self, motors: np.ndarray) -> str:
        return " and ".join(self._names[motors])
