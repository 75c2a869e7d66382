"""A robot's limits and thresholds as arrays, each motor's in its own unit."""

from collections.abc import Mapping

import numpy as np

from robots.hardware.settings import HardwareSettings

# A step of LeRobot's scales is about a degree on its arms.
_ONE_DEGREE = {"deg": 1.0, "percent": 1.0, "normalized": 1.0, "rad": np.pi / 180}
_FLICKER = 0.15  # degrees: a standing servo's reading can change by one count, which is 0.09


class Limits:
    """Every array is `[motors]`."""

    def __init__(
        self, settings: HardwareSettings, calibrated: Mapping[str, tuple[float, float]]
    ) -> None:
        """`calibrated` holds the ranges as the driver reads them."""
        motors, safety = list(settings.motors.values()), settings.safety
        ranges = np.array([calibrated.get(name, (-np.inf, np.inf)) for name in settings.motors])
        ranges = ranges - settings.driver_offsets()[:, None]
        self.low = np.maximum([motor.low for motor in motors], ranges[:, 0])
        self.high = np.minimum([motor.high for motor in motors], ranges[:, 1])
        self.max_step = np.array([motor.max_step for motor in motors], float)
        self.holds = np.array([motor.holds for motor in motors])
        self.grips = np.array([motor.grips for motor in motors])
        self.bears = self.holds & ~self.grips  # may carry the robot's weight
        self.rest = np.array([motor.rest or 0.0 for motor in motors]) * self.holds
        homes = [(motor.rest or 0.0) if motor.home is None else motor.home for motor in motors]
        self.home = np.array(homes) * self.holds

        angular = np.array([motor.unit in _ONE_DEGREE for motor in motors])
        # For a motor in metres, say: as large a share of its step as a degree is of a servo's.
        self.degree = np.array([_ONE_DEGREE.get(m.unit, m.max_step / 20) for m in motors])
        self.flicker = _FLICKER * self.degree
        self.max_squeeze = safety.max_squeeze * self.degree

        def threshold(degrees: float | None, steps: float | None, usual_steps: float) -> np.ndarray:
            in_steps = (steps or usual_steps) * self.max_step
            if steps or degrees is None:
                return in_steps
            return np.where(angular, degrees * self.degree, in_steps)

        slow_step = safety.slow_speed and safety.slow_speed / settings.fps
        self.slow_step = np.minimum(threshold(slow_step, safety.slow_steps, 0.25), self.max_step)
        self.arrival_error = threshold(safety.arrival_error, safety.arrival_steps, 0.6)
        self.max_tracking_error = threshold(safety.max_tracking_error, safety.max_tracking_steps, 3)
        # The step limit must leave room for a stall to show.
        self.stall_error = np.minimum(
            threshold(safety.stall_error, None, 0.75), 0.75 * self.max_step
        )
        self.stall_travel = threshold(safety.stall_travel, None, 0.25)

    def in_range(self, goal: np.ndarray, last: np.ndarray) -> np.ndarray:
        """A joint whose `last` goal was outside its range may only go inward.

        This goes by the last goal and not by the reading, so that an arm which sags cannot drag
        its limits outward with it.
        """
        return np.clip(goal, np.minimum(self.low, last), np.maximum(self.high, last))

    def apply(self, requested: np.ndarray, measured: np.ndarray, last: np.ndarray) -> np.ndarray:
        """The nearest goal to a finite `requested` within the range and the step limit."""
        goal = self.in_range(requested, last)
        goal = np.clip(goal, measured - self.max_step, measured + self.max_step)
        # A wheel that is pushed along must still not be told to go faster than its limit.
        return np.where(self.holds, goal, np.clip(goal, self.low, self.high))

    def differ(self, goal: np.ndarray, other: np.ndarray) -> bool:
        """Whether two goals are further apart than a servo could tell."""
        return bool((np.abs(goal - other) > self.flicker).any())
