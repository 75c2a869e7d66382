"""A reward for where a goal would take the arm, for learners that look one step ahead.

A soft servo covers a fifth of its lead in a step, and a late goal none of it. So the next
observation says little about the last action, and one-step targets learn slowly from it.
"""

import numpy as np

from robots.so101 import reach_task
from robots.so101.kinematics import HOME, gravity_torques
from robots.so101.servo import TYPICAL_STIFFNESS

_WEIGHT = 8.0  # against the task's own reward
_LEAD_SHARE = 0.6  # counted as covered; with less, the best policy has a higher gain and swings
_POSTURE = np.array(
    [0, 0, 0, 0.05, 0.2, 0.2]
)  # cost of a squared radian from home: the hand drifts


def promised_progress(readings: np.ndarray, actions: np.ndarray, goals: np.ndarray) -> np.ndarray:
    """`[...]`: how much better than `readings` the pose is that `actions` pull a typical arm to."""
    sag = np.degrees(gravity_torques(readings) / TYPICAL_STIFFNESS)
    ahead = readings + _LEAD_SHARE * (actions - sag - readings)
    return _WEIGHT * (_merit(ahead, goals) - _merit(readings, goals))


def _merit(readings: np.ndarray, goals: np.ndarray) -> np.ndarray:
    reward = reach_task.reward(reach_task.environment_state(readings, goals))
    return reward - np.square(np.radians(readings - HOME)) @ _POSTURE
