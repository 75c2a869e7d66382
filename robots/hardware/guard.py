"""The only way to a robot's motors: every goal is limited, and every reading is judged."""

import math
import threading
from collections.abc import Callable
from contextlib import suppress

import numpy as np

from robots.hardware.brake import Brake
from robots.hardware.clock import ControlClock
from robots.hardware.device import Device, Reading
from robots.hardware.health import Fault, Health
from robots.hardware.limits import Limits
from robots.hardware.observer import JointObserver
from robots.hardware.workspace import Workspace

_BLOCKED_SECONDS = 0.1  # that a closing gripper barely moves before its squeeze is limited
_STILL_SECONDS = 0.1  # that a robot stands before it counts as having arrived
_LYING_SECONDS = 0.3  # and as lying
_LYING_DEGREES = 20.0  # from the rest pose, within which it must come to lie
_PLAY_DEGREES = 0.7
_REOPEN_SECONDS = 1.0


class Guard:
    """Each control period calls `sense`, one method that sends a goal, and then `inspect`.

    Any of them may raise a `Fault`, which the caller answers with `freeze`. Arrays are `[motors]`.
    """

    def __init__(self, device: Device, clock: ControlClock) -> None:
        self.device, self._clock, self._settings = device, clock, device.settings
        self.limits = Limits(device.settings, device.servos.ranges())
        self.workspace = Workspace(device.settings, self.limits)
        self.observer = JointObserver(device.settings, self.limits)
        self._health = Health(device.settings, self.limits, self.observer)
        self._port = threading.RLock()  # the watchdog's thread may call `halt_wheels`
        self.goal = self.measured = np.full(len(self.limits.low), np.nan)
        self._asked = self.goal  # what the workspace made `goal` of
        self._followed = self._asked, self.goal  # the two that led to `measured`
        self._read_at = self._reopened_at = -math.inf  # in periods
        self._brake: Brake | None = None

    def power_up(self) -> None:
        self.device.connect()
        self._take_hold()

    def resume(self) -> None:
        """Make ready to move again after a freeze."""
        if not self._ask(self.device.is_powered):
            self._ask(self.device.restore_torque)
            self._take_hold()
        self._brake = None

    def sense(self) -> Reading:
        """Read the robot. A reading that is hard to believe is taken a second time."""
        reading = self._ask(self.device.read)
        if not (np.abs(reading.state - self.measured) <= self.limits.max_tracking_error).all():
            reading = self._ask(self.device.read)
        if not np.isfinite(reading.state).all():
            raise Fault(f"bus fault: the robot reports {reading.state}")
        self.measured, self._followed = reading.state, (self._asked, self.goal)
        before, self._read_at = self._read_at, self._now()
        if np.isfinite(self.goal).all():
            self.observer.update(self.goal, self.measured, self._read_at - before)
        return reading

    def move(self, requested: np.ndarray) -> np.ndarray:
        """Send the nearest allowed goal, and return it."""
        if requested.shape != self.goal.shape or not np.isfinite(requested).all():
            raise Fault(f"bad action: {requested} is not {len(self.goal)} finite numbers")
        with self._port:
            asked = self.limits.apply(requested.astype(float), self.measured, self.goal)
            self._send(self._allowed(asked), asked)
            return self.goal

    def glide(self, pose: np.ndarray) -> bool:
        """Take one slow step towards `pose`. True once the robot stands there."""
        limits, observer, before = self.limits, self.observer, self.goal
        pose = self.workspace.nearest(pose)
        way = pose + observer.gravity_sag(pose) - before
        wanted = (before + np.clip(way, -limits.slow_step, limits.slow_step)) * limits.holds
        way = self._allowed(limits.apply(wanted, self.measured, before), by_tool=False) - before
        # The workspace may have sped a joint up, to slide along a wall.
        haste = (limits.holds * np.abs(way) / limits.slow_step).max()
        goal = before + way / np.where(limits.holds, max(haste, 1), 1)
        with self._port:
            self._send(limits.apply(goal, self.measured, before))
        settled = np.abs(self.goal - before) <= limits.flicker
        settled &= observer.still_for >= self._settings.periods(_STILL_SECONDS)
        there = np.abs(observer.beyond_gravity(pose - self.measured)) <= limits.arrival_error
        gripping = limits.grips & (self.goal < self.measured)
        return bool((~limits.holds | (settled & (there | gripping))).all())

    def lie_down(self) -> bool:
        """At the rest pose, give way to gravity a little. True once the servos carry nothing."""
        limits = self.limits
        astray = limits.bears & (
            np.abs(self.measured - limits.rest) > _LYING_DEGREES * limits.degree
        )
        if astray.any():
            raise Fault(f"the rest pose does not rest: {self._health.named(astray)} sinks on")
        # A goal just under the reading, or the play in the gears would still carry some weight.
        play = _PLAY_DEGREES * limits.degree
        under = self.measured - np.clip(self.observer.gravity_sag(self.measured), -play, play)
        way = limits.bears * (limits.in_range(under, self.goal) - self.goal)
        with self._port:
            self._send(self.goal + np.clip(way, -limits.slow_step / 2, limits.slow_step / 2))
        still = self.observer.still_for >= self._settings.periods(_LYING_SECONDS)
        return bool((~limits.bears | (still & (np.abs(way) < limits.flicker))).all())

    def hold(self) -> None:
        """Repeat the last goal, with every velocity zero."""
        with self._port:
            self._send(self.goal * self.limits.holds)

    def inspect(self, heat: bool = True) -> None:
        """Judge load, tracking and heat. This comes after the goal, so as not to delay it."""
        servos = self.device.servos
        self._health.check_motion(*self._followed, self.measured, self._ask(servos.loads))
        if heat:
            self._health.check_heat(self._ask(servos.temperatures))

    def freeze(self, fault: Fault) -> None:
        """Stop where the robot is, with torque on. A gripper keeps hold of what it has."""
        self._brake = None
        with suppress(Fault):
            self.halt_wheels()
        with suppress(Fault):  # with no reading, the last goal is the one safe place known
            if self._now() - self._read_at > 0.5:
                self.sense()
            self._apply_brake(fault.blocked)

    def stay_frozen(self) -> Fault | None:
        """One control period of a freeze. Returns whatever else is wrong with the robot."""
        try:
            self.sense()
            # A goal may switch a servo's torque on, and that is for the operator to ask.
            if self._brake is None and not self._ask(self.device.is_powered):
                return Fault("the servos have lost their torque")
            pushed = self._apply_brake().pushed
        except Fault as fault:
            self._brake = None
            self._reopen()
            with suppress(Fault):
                self.halt_wheels()
            return fault
        return Fault(f"{self._health.named(pushed)} was pushed") if pushed.any() else None

    def halt_wheels(self) -> None:
        """Stop whatever is driven by velocity. Unlike a joint, it would not stop by itself."""
        if self.goal[~self.limits.holds].any():
            self.hold()

    def _take_hold(self) -> None:
        """Go on from the servos' own goals: those of an arm that is held up lie above it."""
        self.goal = np.full_like(self.goal, np.nan)
        self.sense()
        held = self._ask(self.device.goals)
        lead = np.clip(
            np.nan_to_num(held - self.measured), -self.limits.max_step, self.limits.max_step
        )
        self.goal = self.measured + lead
        self._followed = self.goal, self.goal
        self.observer.restart(self.goal, self.measured)
        self.hold()

    def _apply_brake(self, blocked: np.ndarray | bool = False) -> Brake:
        if self._brake is None:
            self._brake = Brake(self._settings, self.limits, self.observer, self.measured, blocked)
        with self._port:
            goal = self._brake.goal(self.measured)
            # A joint that was forced out of its range is not pulled back into it.
            forced = (
                np.abs(self.limits.in_range(self.measured, self.goal) - self.measured)
                > self.limits.slow_step
            )
            self._send(np.where(forced, goal, self.limits.in_range(goal, self.goal)))
        return self._brake

    def _allowed(self, asked: np.ndarray, by_tool: bool = True) -> np.ndarray:
        goal = self.workspace.apply(asked, self.measured, self.goal, self.observer, by_tool)
        return self._gently_gripping(goal)

    def _gently_gripping(self, goal: np.ndarray) -> np.ndarray:
        """A gripper closes at full speed, but squeezes only with `max_squeeze`."""
        limits, observer = self.limits, self.observer
        blocked = limits.grips & (observer.sag < -0.8 * limits.max_squeeze)
        blocked &= observer.slow_for >= self._settings.periods(_BLOCKED_SECONDS)
        return np.where(blocked, np.maximum(goal, self.measured - limits.max_squeeze), goal)

    def _reopen(self) -> None:
        if self._now() - self._reopened_at >= self._settings.periods(_REOPEN_SECONDS):
            with self._port:
                self.device.reopen()
            self._reopened_at = self._now()

    def _now(self) -> float:
        return self._clock.ticks + self._clock.phase()

    def _ask[T](self, question: Callable[[], T]) -> T:
        """Tried twice, since not every driver retries. Each has errors of its own."""
        with self._port:
            with suppress(Exception):
                return question()
            try:
                return question()
            except Exception as error:
                raise Fault(f"bus fault: {error}") from error

    def _send(self, goal: np.ndarray, asked: np.ndarray | None = None) -> None:
        if not np.isfinite(goal).all():
            raise Fault(f"bad action: {goal} is not finite")
        self._ask(lambda: self.device.write(goal))
        self.goal, self._asked = goal, goal if asked is None else asked
