"""What the goals and readings so far say of each joint: its speed, and how far it sags."""

import numpy as np

from robots.hardware.limits import Limits
from robots.hardware.settings import HardwareSettings

_LONGEST_GAP = 3  # periods between two readings that still give a speed
_MEMORY = 0.998  # of the fit, for each period in which it learns
# The fit's coefficients before any motion, and how much they weigh.
_PRIOR, _PRIOR_WEIGHTS = np.array([1.0, 0.0, 0.0]), np.array([20.0, 10.0, 2.0])
_CONTACT_DEGREES = 5.0  # more than friction and a wrong softness together explain
_SOFTNESS_RANGE = (0.0, 2.5)
_CREEP = 0.5  # degrees in a period


class JointObserver:
    """A servo is a spring, so a joint that bears weight stands short of its goal by its sag.

    A moving joint is also behind its goal by its lag. A filter of the goals says where a joint
    without weight would be by now, and the rest is the `sag`. Arrays are `[motors]`.
    """

    def __init__(self, settings: HardwareSettings, limits: Limits) -> None:
        self._limits = limits
        self._typical_sag = settings.sag_function()
        # Two equal stages. The goal's wait for the next reading is half a period of the lag.
        lag = max(settings.safety.lag_seconds * settings.fps - 0.5, 0)
        self._retained = lag / (lag + 2)
        self._gram, self._moments = np.zeros((3, 3)), np.zeros(3)
        self.softness = 1.0  # these servos' sag over the typical one
        self.restart(limits.rest, limits.rest)

    @property
    def knows_gravity(self) -> bool:
        return self._typical_sag is not None

    def restart(self, goal: np.ndarray, measured: np.ndarray) -> None:
        """The robot stands at `measured`, under `goal`."""
        self._measured, self._halfway, self._weightless = measured, goal, goal
        self.sag = goal - measured  # whatever holds it back: weight, friction, an obstacle
        self.free_sag = self.sag  # as it was when the joint last moved
        self.velocity = self.commanded_velocity = np.zeros_like(measured)  # in a period
        self.still_for = np.zeros_like(measured)  # periods
        self.slow_for = np.zeros_like(measured)  # likewise, creeping at the most

    def update(self, goal: np.ndarray, measured: np.ndarray, periods: float = 1) -> None:
        """Take in a reading that followed `goal`, `periods` after the one before."""
        periods = max(periods, 0.5)
        retained, before = self._retained**periods, self._weightless
        self._halfway = goal + retained * (self._halfway - goal)
        self._weightless = self._halfway + retained * (before - self._halfway)
        per_period = (periods <= _LONGEST_GAP) / periods
        earlier, self.velocity = self.velocity, (measured - self._measured) * per_period
        self.commanded_velocity = (self._weightless - before) * per_period
        self._measured, self.sag = measured, self._weightless - measured
        moving = np.abs(self.velocity) > self._limits.flicker
        self.still_for = np.where(moving, 0, self.still_for + periods)
        slow = np.abs(self.velocity) <= _CREEP * self._limits.degree
        self.slow_for = np.where(slow, self.slow_for + periods, 0)
        self.free_sag = np.where(moving, self.sag, self.free_sag)
        # A joint in steady motion is touching nothing, unless another one is being held back.
        steady = moving & (np.abs(self.velocity - earlier) < 0.3 * np.abs(self.velocity))
        if self.knows_gravity and (free := steady & self._limits.bears).any():
            unexplained = np.abs(self.sag - self.gravity_sag(measured)) / self._limits.degree
            if not (self._limits.bears & ~moving & (unexplained > _CONTACT_DEGREES)).any():
                self._learn(free)

    def gravity_sag(self, pose: np.ndarray) -> np.ndarray:
        """How far a goal must lie from `pose` to hold the robot's weight there."""
        if self._typical_sag is None:
            return np.zeros_like(pose)
        return self.softness * self._typical_sag(pose[None])[0]

    def beyond_gravity(self, lead: np.ndarray) -> np.ndarray:
        """The part of `lead`, a goal less the reading, that the robot's weight cannot explain."""
        sag = self.gravity_sag(self._measured)
        return lead - np.clip(lead, np.minimum(sag, 0), np.maximum(sag, 0))

    def _learn(self, free: np.ndarray) -> None:
        """Least squares of the sag on gravity, on an error in the lag, and on friction."""
        assert self._typical_sag is not None
        typical = self._typical_sag(self._measured[None])[0]
        degrees = self._limits.degree
        causes = np.stack([typical / degrees, self.velocity / degrees, np.sign(self.velocity)])
        causes, effects = causes[:, free], (self.sag / degrees)[free]
        # The filter's own error grows with the speed, so slow motion says more.
        weighted = causes / (1 + np.square(causes[1] / 2))
        self._gram = _MEMORY * self._gram + weighted @ causes.T
        self._moments = _MEMORY * self._moments + weighted @ effects
        fitted = np.linalg.solve(
            self._gram + np.diag(_PRIOR_WEIGHTS), self._moments + _PRIOR_WEIGHTS * _PRIOR
        )
        self.softness = float(np.clip(fitted[0], *_SOFTNESS_RANGE))
