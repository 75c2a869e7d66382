"""The goals of a frozen robot, which stop it, keep it from pressing and hold it against gravity."""

import numpy as np

from robots.hardware.limits import Limits
from robots.hardware.observer import JointObserver
from robots.hardware.settings import HardwareSettings

_BRAKING_SECONDS = 0.15
_BRAKING_GAIN = 0.5  # periods of a joint's speed by which its goal is set against its motion
_LAG_DOUBT = 1.5  # periods of its speed by which a moving joint's observed sag may be wrong
_LIFT_RATE = 3.0  # the integral gain, in 1/s
_EASE_RATE = 4.5  # in 1/s, at which a pressing joint's goal comes back
# The lead that friction can keep without a joint pressing on anything: degrees, and of its sag.
_FRICTION, _LOAD_FRICTION = 1.5, 0.3
_LOOSE_GRIP = 3.0  # the squeeze that is left to a gripper whose load caused the freeze
_DEAD_BAND = 0.22  # degrees from its anchor, or two counts, within which a joint is left alone
# A joint that is eased off an obstacle hardly moves. One that sinks further bears a weight.
_SINK_DEGREES, _SINK_SHARE = 0.3, 0.15


class Brake:
    """Each goal is an anchor, where the joint should stand, plus the lead that holds it there.

    A goal at the reading would not do: the joint would sink by its sag. Arrays are `[motors]`.
    """

    def __init__(
        self,
        settings: HardwareSettings,
        limits: Limits,
        observer: JointObserver,
        measured: np.ndarray,
        blocked: np.ndarray | bool,
    ) -> None:
        self._limits, self._observer, self._fps = limits, observer, settings.fps
        self._patience = settings.periods(settings.safety.stall_seconds)
        self._periods, self._braking_periods = 0, settings.periods(_BRAKING_SECONDS)
        speed = np.maximum(np.abs(observer.velocity), np.abs(observer.commanded_velocity))
        self._heading = np.sign(observer.velocity + observer.commanded_velocity)
        self._braking = limits.holds & (speed > limits.flicker)
        self._anchor, self._lead = measured, self._first_lead(measured, speed, blocked)
        # What held a joint back while it still moved was a weight, and not an obstacle.
        carried = np.abs(observer.free_sag - observer.gravity_sag(measured))
        self._carried = np.where(blocked, 0, np.minimum(carried, limits.max_step / 2))
        self._pressing_for = np.full(len(measured), self._patience)  # what presses now, stops now
        self._easing = self._laden = np.zeros(len(measured), bool)
        self._eased_from, self._lead_before_easing = measured, self._lead
        self.pushed = np.zeros(len(measured), bool)  # joints that began to press while frozen

    def goal(self, measured: np.ndarray) -> np.ndarray:
        """Call once in each period, with its reading."""
        limits, velocity = self._limits, self._observer.velocity
        gravity = self._observer.gravity_sag(measured)
        # The anchor follows a joint until it stops, so that the joint does not swing back.
        self._anchor = np.where(self._braking, measured, self._anchor)
        if self._periods:
            self._braking &= self._heading * velocity > limits.flicker
        self._braking &= self._periods < self._braking_periods
        self._periods += 1
        excess = self._anchor + self._lead - measured - gravity
        # Only a pull against gravity can be holding something up.
        upward = limits.bears & ((excess * gravity > 0) | (not self._observer.knows_gravity))
        self._notice_pressing(measured, excess, gravity, upward)
        self._ease(measured, excess, gravity, upward)
        self._lift(measured, gravity)
        # A step limit too small to carry the arm must not make it sink.
        most = np.maximum(limits.max_step, 2 * np.abs(gravity))
        self._lead = np.clip(self._lead, -most, most)
        goal = self._anchor + self._lead - _BRAKING_GAIN * velocity * self._braking
        return np.clip(goal, measured - most, measured + most) * limits.holds

    def _first_lead(
        self, measured: np.ndarray, speed: np.ndarray, blocked: np.ndarray | bool
    ) -> np.ndarray:
        """A standing joint has shown what holds it. For a fast one, gravity is the better guide."""
        limits, observer = self._limits, self._observer
        doubt = _LAG_DOUBT * speed + self._braking * _FRICTION / 2 * limits.degree
        doubt *= observer.knows_gravity
        lead = np.clip(observer.gravity_sag(measured), observer.sag - doubt, observer.sag + doubt)
        most = np.minimum(
            limits.max_squeeze, np.where(blocked, _LOOSE_GRIP * limits.degree, np.inf)
        )
        squeeze = np.clip(observer.sag, -most, 0) * (observer.slow_for > 0)
        return np.where(limits.grips, squeeze, lead)

    def _notice_pressing(
        self, measured: np.ndarray, excess: np.ndarray, gravity: np.ndarray, upward: np.ndarray
    ) -> None:
        limits = self._limits
        allowed = _FRICTION * limits.degree + _LOAD_FRICTION * np.abs(gravity)
        allowed += upward * self._carried + limits.grips * limits.max_squeeze
        pressing = limits.holds & (np.abs(excess) > allowed)
        if self._periods > self._patience:  # from then on it takes a push, which moves the joint
            pressing &= np.abs(self._anchor - measured) > _DEAD_BAND * limits.degree
            pressing &= np.abs(excess) > allowed + upward * _LOAD_FRICTION * np.abs(gravity)
        standing = ~self._braking & (self._observer.still_for > 0)
        self._pressing_for = np.where(pressing | self._braking, self._pressing_for + standing, 0)
        begins = pressing & standing & (self._pressing_for >= self._patience)
        begins &= ~self._easing & ~(self._laden & upward)
        self.pushed |= begins & (self._periods > self._patience)
        self._lead_before_easing = np.where(begins, self._lead, self._lead_before_easing)
        self._eased_from = np.where(begins, measured, self._eased_from)
        self._easing = self._easing | begins

    def _ease(
        self, measured: np.ndarray, excess: np.ndarray, gravity: np.ndarray, upward: np.ndarray
    ) -> None:
        """Take back what a pressing joint pulls with beyond gravity, unless it then sinks."""
        limits, easing = self._limits, self._easing
        eased = self._lead_before_easing - self._lead
        sunk = (self._eased_from - measured) * np.sign(eased)
        laden = easing & upward & (sunk > _SINK_DEGREES * limits.degree + _SINK_SHARE * abs(eased))
        done = easing & ~laden & (~upward | (np.abs(excess) < 0.5 * limits.degree))
        back = np.clip(excess, -limits.max_step, limits.max_step) * min(_EASE_RATE / self._fps, 0.3)
        leads = [self._lead_before_easing, gravity, self._lead - back]
        self._lead = np.select([laden, done, easing], leads, self._lead)
        self._anchor = np.where(done, measured, self._anchor)
        self._laden, self._easing = self._laden | laden, easing & ~laden & ~done

    def _lift(self, measured: np.ndarray, gravity: np.ndarray) -> None:
        """Bring back a joint that has sunk. One that stands too high is left there."""
        error, limits = self._anchor - measured, self._limits
        sunk = (np.abs(error) > _DEAD_BAND * limits.degree) & limits.bears & ~self._easing
        if self._observer.knows_gravity:
            sunk &= error * gravity > 0
        self._lead = self._lead + sunk * error * min(_LIFT_RATE / self._fps, 0.3)
