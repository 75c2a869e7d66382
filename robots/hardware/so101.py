"""What the SO-101's config points at: its guarded points, its sag and its reach task."""

import numpy as np

from robots.hardware.judges import Judge, Verdict
from robots.so101 import kinematics, reach_task
from robots.so101.hull import hull_points
from robots.so101.reach_goals import REACH_GOALS
from robots.so101.servo import TYPICAL_STIFFNESS
from robots.spec import ENVIRONMENT_STATE, STATE, Arrays
from robots.task import Task

__all__ = ["REST", "ReachJudge", "guarded_points", "hull_points", "typical_sag"]

REST = (0.0, -100.0, 96.0, 55.0, 0.0, 2.0)  # folded on itself, with the jaws on the table

_FIXED_TIP = np.array([-0.012, 0, -0.101, 1])  # in the wrist_roll body
_MOVING_TIP = np.array([-0.008, -0.0787, 0.019, 1])  # in the gripper body


def typical_sag(readings: np.ndarray) -> np.ndarray:
    """Degrees by which goals must lead `[N, 6 * arms]` readings to hold the arms up at 7.4 V."""
    torques = kinematics.gravity_torques(readings.reshape(len(readings), -1, 6))
    return np.degrees(torques / TYPICAL_STIFFNESS).reshape(readings.shape)


def guarded_points(readings: np.ndarray) -> np.ndarray:
    """`[N, 6, 3]` for `[N, 6]`: the tool, both jaws' tips, both wrist joints and the elbow.

    The links reach up to 4 cm further. `hull_points` encloses them.
    """
    _, _, elbow, wrist, hand, tool = kinematics.link_frames(readings)
    jaws = [hand @ _FIXED_TIP, kinematics.jaw_frame(readings, hand) @ _MOVING_TIP]
    joints = [frame[:, :, 3] for frame in (hand, wrist, elbow)]
    return np.stack([tool[:, :, 3], *jaws, *joints], axis=1)[..., :3]


class ReachJudge(Judge):
    """The twin's reach task, from the joint readings alone."""

    goals = REACH_GOALS

    def __init__(self) -> None:
        self.features = {ENVIRONMENT_STATE: reach_task.ENVIRONMENT}
        self._goal = np.zeros(3)

    def begin(self, seed: int, task: Task) -> None:
        self._goal = reach_task.sample_goal(seed, task)

    def observe(self, observation: Arrays) -> Arrays:
        return {ENVIRONMENT_STATE: reach_task.environment_state(observation[STATE], self._goal)}

    def judge(self, observation: Arrays) -> Verdict:
        environment = observation[ENVIRONMENT_STATE]
        return Verdict(float(reach_task.reward(environment)), bool(reach_task.success(environment)))
