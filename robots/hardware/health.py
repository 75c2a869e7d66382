"""Signs that a robot must stop: a stalled, hot or displaced servo."""

import numpy as np

from robots.hardware.limits import Limits
from robots.hardware.settings import HardwareSettings

# Both in units of a motor's `max_step`.
_PULLING = 0.75  # a goal this far off counts as pulling, whatever load is reported
_PROGRESS = 0.25  # moving this far shows that a joint is not stalled
_HOT_READINGS = 3  # servos now and then report one wild temperature


class Fault(Exception):
    """A reason to freeze, worded for the operator."""

    def __init__(self, reason: str, strained: np.ndarray | None = None) -> None:
        super().__init__(reason)
        self.strained = strained  # [motors] those that must stop pulling


class Health:
    """Judges one reading a control period. Arrays are `[motors]`, NaN where there is no sensor."""

    def __init__(self, settings: HardwareSettings, limits: Limits) -> None:
        self._names = np.array(list(settings.motors))
        self._safety, self._limits = settings.safety, limits
        self._stall_periods = settings.periods(settings.safety.stall_seconds)
        self._pull = np.zeros(len(self._names))  # its direction
        self._pulling_from = np.zeros(len(self._names))
        self._pulling_for = np.zeros(len(self._names), int)
        self._hot_for = np.zeros(len(self._names), int)

    def check_motion(self, goal: np.ndarray, measured: np.ndarray, loads: np.ndarray) -> None:
        limits = self._limits
        error = np.where(limits.holds, goal - measured, 0) / limits.max_step
        if (astray := np.abs(error) > self._safety.max_tracking_steps).any():
            distance = np.abs(goal - measured)[astray].max()
            raise Fault(f"tracking error: {self._named(astray)} is {distance:.0f} off", astray)

        # A healthy servo uses all its torque to speed up, so load counts only while it stands.
        loaded = np.abs(loads) >= self._safety.max_load
        blocked = (np.abs(error) >= _PULLING) & ~limits.grips
        pull = np.where(blocked, np.sign(error), np.where(loaded, np.sign(loads), 0))
        moved = np.abs(measured - self._pulling_from) > _PROGRESS * limits.max_step
        afresh = (pull == 0) | (pull != self._pull) | moved
        self._pull = pull
        self._pulling_from = np.where(afresh, measured, self._pulling_from)
        self._pulling_for = np.where(afresh, 0, self._pulling_for + 1)
        if (stalled := self._pulling_for >= self._stall_periods).any():
            self._pulling_for[:] = 0
            cause = "too much load" if (stalled & loaded).any() else "tracking error"
            raise Fault(f"{cause}: {self._named(stalled)} is stalled", stalled)

    def check_heat(self, temperatures: np.ndarray) -> None:
        self._hot_for = np.where(temperatures > self._safety.max_temperature, self._hot_for + 1, 0)
        if (hot := self._hot_for >= _HOT_READINGS).any():
            raise Fault(f"too hot: {self._named(hot)} is at {temperatures[hot].max():.0f} °C", hot)

    def _named(self, motors: np.ndarray) -> str:
        return " and ".join(self._names[motors])
