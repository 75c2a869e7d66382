"""What the SO-101's config points at: its guarded points and its reach task."""

import numpy as np

from robots.hardware.judges import Judge, Verdict
from robots.so101 import kinematics, reach_task
from robots.spec import ENVIRONMENT_STATE, STATE, Arrays
from robots.task import Task

REST = (0.0, -98.0, 82.0, 78.0, 0.0, 2.0)  # folded, so that it stays put without torque

_FIXED_TIP = np.array([-0.012, 0, -0.101, 1])  # in the wrist_roll body
_MOVING_TIP = np.array([-0.008, -0.0787, 0.019])  # in the gripper body
_JAW = kinematics.LINKS[5]
_JAW_ROTATION = kinematics.rotation_matrix(np.array(_JAW.quaternion))


def guarded_points(readings: np.ndarray) -> np.ndarray:
    """`[N, 6, 3]` for `[N, 6]`: the tool, both jaws' tips, both wrist joints and the elbow."""
    _, _, elbow, wrist, hand, tool = kinematics.link_frames(readings)
    turned = complex(*_MOVING_TIP[:2]) * np.exp(1j * kinematics.to_radians(readings)[:, 5])
    tip = np.stack([turned.real, turned.imag, np.full(len(readings), _MOVING_TIP[2])], axis=1)
    tip = np.append(tip @ _JAW_ROTATION.T + _JAW.position, np.ones((len(readings), 1)), axis=1)
    jaws = [hand @ _FIXED_TIP, np.einsum("nij,nj->ni", hand, tip)]
    joints = [frame[:, :, 3] for frame in (hand, wrist, elbow)]
    return np.stack([tool[:, :, 3], *jaws, *joints], axis=1)[..., :3]


class ReachJudge(Judge):
    """The twin's reach task, from the joint readings alone."""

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
