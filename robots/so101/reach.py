"""The reach task on the twin, and its scripted expert."""

from dataclasses import replace

import numpy as np

from robots.expert import Expert
from robots.so101 import reach_task
from robots.so101.kinematics import FPS, HOME, JOINT_GOALS, READINGS, solve_arm, step_towards
from robots.so101.model import build_model
from robots.so101.twin import Twin
from robots.spec import ENVIRONMENT_STATE, STATE, Arrays, RobotSpec
from robots.task import Task


class Reach(Twin):
    """Bring the tool point to a goal and be within 2 cm of it when the episode ends."""

    time_limit = reach_task.EPISODE_STEPS

    def __init__(self, size: int, hide_goal: bool = False, **variation: float) -> None:
        super().__init__(size, build_model(), **variation)
        environment = replace(reach_task.ENVIRONMENT, privileged=hide_goal)
        observations = {STATE: READINGS, ENVIRONMENT_STATE: environment}
        self.spec = RobotSpec("so101_reach", observations, JOINT_GOALS, FPS)
        self._targets = np.zeros((size, 3))

    def _set_scene(self, row: int, seed: int, task: Task) -> None:
        self._targets[row] = reach_task.sample_goal(seed, task)

    def _observe(self, rows: np.ndarray, readings: np.ndarray) -> Arrays:
        return {ENVIRONMENT_STATE: reach_task.environment_state(readings, self._targets[rows])}

    def _judge(self, observation: Arrays) -> tuple[np.ndarray, np.ndarray]:
        environment = observation[ENVIRONMENT_STATE]
        return reach_task.reward(environment), reach_task.success(environment)


class ReachExpert(Expert):
    """Heads straight, in joint space, for the pose nearest home that has the tool at the goal."""

    def act(self, observation: Arrays) -> np.ndarray:
        goals = observation[ENVIRONMENT_STATE][:, :3].astype(float)
        pitches = np.arange(reach_task.PITCHES[0], reach_task.PITCHES[-1] + 1, 2)
        poses, solved = solve_arm(goals[:, None], pitches)  # [B, pitch, 4], [B, pitch]
        from_home = np.where(solved, np.square(poses - HOME[:4]).sum(axis=-1), np.inf)
        targets = np.tile(HOME, (len(goals), 1))
        targets[:, :4] = poses[np.arange(len(goals)), from_home.argmin(axis=1)]
        return step_towards(targets, observation[STATE]).astype(np.float32)
