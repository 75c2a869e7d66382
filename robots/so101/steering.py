"""How the scripted experts turn a pose that they want into goals for soft servos."""

import numpy as np

from robots.so101.kinematics import LIMITS_V1, JointLimits, gravity_torques
from robots.so101.servo import TYPICAL_STIFFNESS
from robots.spec import RobotSpec


class Steering:
    """An expert has no memory, so it cannot find out how stiff its arm is.

    It allows for a typical arm's sag, and aims `gain` times as far as the target to shrink what
    error is left. Much over 2, an arm whose goals arrive late swings about the target.
    """

    def __init__(self, spec: RobotSpec, gain: float) -> None:
        self.limits = JointLimits.of(spec.action)
        self.stiff = spec.action == LIMITS_V1.action()
        self._gain, self._compliance = (1.0, 0.0) if self.stiff else (gain, 1 / TYPICAL_STIFFNESS)

    def towards(self, targets: np.ndarray, readings: np.ndarray, pace: float = 1.0) -> np.ndarray:
        """The next goals on the straight line to `targets`, at `pace` times the largest step."""
        way = self._gain * (targets - readings)
        steps_left = np.abs(way / (pace * self.limits.max_step)).max(axis=-1, keepdims=True)
        sag = np.degrees(self._compliance * gravity_torques(readings))
        return self.limits.apply(readings + way / np.maximum(steps_left, 1) + sag, readings)
