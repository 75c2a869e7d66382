"""What LeRobot's robots do not report or do, asked of their serial buses directly."""

from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from typing import Any

import numpy as np

from robots.hardware.drivers import buses

RETRIES = 2
_FULL_LOAD = 1000


class Servos:
    """The servos behind `motors`. A robot that has no serial bus has none."""

    def __init__(self, device: Any, motors: Sequence[str]) -> None:
        self._count = len(motors)
        # For each bus, its own name for a servo and that servo's place in `motors`.
        self._places = [
            (bus, {n: motors.index(prefix + n) for n in bus.motors if prefix + n in motors})
            for prefix, bus in buses(device)
        ]
        self._motors = motors
        self._torque_limits: np.ndarray | None = None
        self.buses = [bus for bus, _ in self._places]

    def modes(self) -> dict[str, str]:
        """How the driver scales each motor: degrees, range_0_100 or range_m100_100."""
        return {
            self._motors[place]: bus.motors[name].norm_mode.value
            for bus, places in self._places
            for name, place in places.items()
        }

    def ranges(self) -> dict[str, tuple[float, float]]:
        """The calibrated ranges. LeRobot does not keep a goal in degrees within them."""
        found = {}
        for bus, places in self._places:
            for name in places.keys() & bus.calibration.keys():
                motor, calibration = bus.motors[name], bus.calibration[name]
                # One count less, since the driver rounds goals down.
                counts = (calibration.range_max - calibration.range_min) / 2 - 1
                half = counts * 360 / (bus.resolution(motor.model) - 1)
                scales = {"degrees": (-half, half), "range_0_100": (0.0, 100.0)}
                found[self._motors[places[name]]] = scales.get(motor.norm_mode.value, (-100, 100))
        return found

    def loads(self) -> np.ndarray:
        """`[motors]` signed shares of the torque that each may use; NaN without a sensor."""
        if self._torque_limits is None:  # LeRobot halves a gripper's when it connects
            limits = self._read("max_torque_limit")
            self._torque_limits = np.where(limits > 0, limits, _FULL_LOAD)
        return self._read("present_load") / self._torque_limits

    def goals(self) -> np.ndarray:
        return self._read("goal_position")

    def temperatures(self) -> np.ndarray:
        return self._read("present_temperature")

    def torques(self) -> np.ndarray:
        """`[motors]` 1 where torque is on, 0 where it is off."""
        return self._read("torque_enable")

    def limp(self, bus: Any) -> list[str]:
        """The servos on `bus` whose torque is off."""
        torques = bus.sync_read("torque_enable", num_retry=RETRIES)
        return [name for name, on in torques.items() if not on]

    def align_goals(self, bus: Any) -> None:
        """Make the goal of each limp servo on `bus` its present position, and each wheel's zero.

        These writes are acknowledged, unlike those of a control step.
        """
        _, places = self._places[self.buses.index(bus)]
        present = bus.sync_read("present_position", normalize=False, num_retry=RETRIES)
        for name in self.limp(bus):
            counts = present[name]
            if name in places:
                bus.write("goal_position", name, counts, normalize=False, num_retry=RETRIES)
            elif _has(bus.motors[name].model, "goal_velocity"):
                bus.write("goal_velocity", name, 0, num_retry=RETRIES)

    def _read(self, register: str) -> np.ndarray:
        values = np.full(self._count, np.nan)
        for bus, places in self._places:
            if names := [name for name in places if _has(bus.motors[name].model, register)]:
                for name, value in bus.sync_read(register, names, num_retry=RETRIES).items():
                    values[places[name]] = value
        return values


def reopen(bus: Any) -> bool:
    """True if `bus` had stopped answering, and answers now that its port is opened anew."""
    with suppress(OSError, RuntimeError):
        bus.sync_read("present_position", normalize=False)
        return False
    with suppress(OSError, RuntimeError):
        bus.disconnect(disable_torque=False)
        bus.connect()
        if bus.is_calibrated:  # ports can swap their names, so this may be another arm
            return True
    bus.disconnect(disable_torque=False)
    return False


@cache
def _has(model: str, register: str) -> bool:
    import rustypot

    found = rustypot.find_model(model)
    return found is not None and found[1].register(register) is not None
