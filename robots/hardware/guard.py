"""The only way to a robot's motors: every goal is limited, and every reading is judged."""

import threading
from collections.abc import Callable
from contextlib import suppress

import numpy as np

from robots.hardware.device import Device, Reading
from robots.hardware.health import Fault, Health
from robots.hardware.limits import Limits


class Guard:
    """Each control period calls `sense`, one of `move`, `glide` and `hold`, and then `inspect`.

    Any of them may raise a `Fault`, which the caller answers with `freeze`. Arrays are `[motors]`.
    """

    def __init__(self, device: Device) -> None:
        self.device = device
        self.limits = Limits(device.settings, device.servos.ranges())
        self._safety = device.settings.safety
        self._health = Health(device.settings, self.limits)
        self._port = threading.RLock()  # the watchdog's thread may call `hold`
        self.goal = self.measured = np.full(len(self.limits.low), np.nan)
        self._followed = self.goal  # the goal that led to `measured`

    def power_up(self) -> None:
        self.device.connect()
        self.sense()
        self.goal = self.measured
        self.hold()

    def resume(self) -> None:
        """Make ready to move again after a freeze."""
        self._ask(self.device.restore_torque)

    def sense(self) -> Reading:
        """Read the robot. A reading that is hard to believe is taken a second time."""
        leap = self._safety.max_tracking_steps * self.limits.max_step
        reading = self._ask(self.device.read)
        if not (np.abs(reading.state - self.measured) <= leap).all():
            reading = self._ask(self.device.read)
        if not np.isfinite(reading.state).all():
            raise Fault(f"bus fault: the robot reports {reading.state}")
        self.measured, self._followed = reading.state, self.goal
        return reading

    def move(self, requested: np.ndarray) -> np.ndarray:
        """Send the nearest allowed goal, and return it."""
        if requested.shape != self.goal.shape or not np.isfinite(requested).all():
            raise Fault(f"bad action: {requested} is not {len(self.goal)} finite numbers")
        with self._port:
            self._send(self.limits.apply(requested.astype(float), self.measured, self.goal))
            return self.goal

    def glide(self, pose: np.ndarray) -> bool:
        """Take one slow step towards `pose`. True once the robot has been read back there."""
        limits = self.limits
        pose = np.clip(pose, limits.low, limits.high)
        margin = self._safety.arrival_steps * limits.max_step
        there = np.isclose(self.goal, pose) & (np.abs(self.measured - pose) <= margin)
        gripping = limits.grips & (np.abs(self.goal - self.measured) > margin)
        step = np.clip(pose - self.goal, -limits.slow_step, limits.slow_step)
        self.move((self.goal + step) * limits.holds)
        return bool((there | gripping).all())

    def hold(self) -> None:
        """Repeat the last goal, with every velocity zero.

        Asking for the measured position instead would follow the arm down as it sags. Only a
        joint that has been forced a whole step away is held where it now is.
        """
        with self._port:
            # The margin is for a goal one step away from a reading that then flickers.
            forced = np.abs(self.goal - self.measured) > 1.02 * self.limits.max_step
            self._send(np.where(forced, self.measured, self.goal) * self.limits.holds)

    def inspect(self, heat: bool = True) -> None:
        """Judge load, tracking and heat. This comes after the goal, so as not to delay it."""
        servos = self.device.servos
        self._health.check_motion(self._followed, self.measured, self._ask(servos.loads))
        if heat:
            self._health.check_heat(self._ask(servos.temperatures))

    def freeze(self, fault: Fault) -> None:
        """Stop where the robot is, with torque on. A gripper lets go only if it is at fault."""
        with suppress(Fault):
            self.halt_wheels()
        with suppress(Fault):  # with no reading, the last goal is the one safe place known
            self.sense()
            self._stop_pulling(~self.limits.grips, fault)

    def stay_frozen(self) -> Fault | None:
        """One control period of a freeze: hold, and relieve any servo that has begun to strain."""
        try:
            self.sense()
            self.hold()
            self.inspect(heat=False)
        except Fault as fault:
            with suppress(Fault):
                if fault.strained is None:
                    self.halt_wheels()
                else:
                    self._stop_pulling(fault.strained, fault)
            return fault
        return None

    def halt_wheels(self) -> None:
        """Stop whatever is driven by velocity. Unlike a joint, it would not stop by itself."""
        if self.goal[~self.limits.holds].any():
            with self._port:
                self._send(self.goal * self.limits.holds)

    def _stop_pulling(self, motors: np.ndarray, fault: Fault) -> None:
        if fault.strained is not None:
            motors = motors | fault.strained
        with self._port:
            # An arm that has overshot a limit by a hair is held at the limit.
            here = self.limits.apply(self.measured, self.measured, self.goal)
            near = np.abs(here - self.measured) < self.limits.slow_step
            self.goal = np.where(motors, np.where(near, here, self.measured), self.goal)
            self.hold()

    def _ask[T](self, question: Callable[[], T]) -> T:
        """Tried twice, since not every driver retries. Each has errors of its own."""
        with self._port:
            with suppress(Exception):
                return question()
            try:
                return question()
            except Exception as error:
                raise Fault(f"bus fault: {error}") from error

    def _send(self, goal: np.ndarray) -> None:
        if not np.isfinite(goal).all():
            raise Fault(f"bad action: {goal} is not finite")
        self._ask(lambda: self.device.write(goal))
        self.goal = goal
