"""The reach task on the twin, and its scripted expert."""

from dataclasses import replace
from typing import Any

import mujoco
import numpy as np

from robots.expert import Expert
from robots.rendering import Camera
from robots.so101 import reach_task
from robots.so101.appearance import dress
from robots.so101.kinematics import FPS, HOME, READINGS, solve_arm
from robots.so101.model import arm_spec
from robots.so101.reach_goals import REACH_GOALS
from robots.so101.steering import Steering
from robots.so101.twin import Twin
from robots.spec import ENVIRONMENT_STATE, STATE, Arrays, RobotSpec
from robots.task import Task


class Reach(Twin):
    """Bring the tool point to a goal and be within 2 cm of it when the episode ends."""

    time_limit = reach_task.EPISODE_STEPS
    goals = REACH_GOALS

    def __init__(self, size: int, hide_goal: bool = False, **variation: Any) -> None:
        super().__init__(size, arm_spec, **variation)
        environment = replace(reach_task.ENVIRONMENT, privileged=hide_goal)
        observations = {STATE: READINGS, ENVIRONMENT_STATE: environment}
        self.spec = RobotSpec("so101_reach", observations, self.limits.action(), FPS)
        self._targets = np.zeros((size, 3))

    def render(self, row: int) -> np.ndarray:
        if self._viewer is None:
            self._viewer = Camera(_scene_with_goal())
        goal = self._targets[row]
        return self._viewer.draw(self.qpos[row], markers=np.array([goal, goal * (1, 1, 0)]))

    def _set_scene(self, row: int, seed: int, task: Task) -> None:
        self._targets[row] = reach_task.sample_goal(seed, task, self.limits)

    def _observe(self, rows: np.ndarray, readings: np.ndarray) -> Arrays:
        return {ENVIRONMENT_STATE: reach_task.environment_state(readings, self._targets[rows])}

    def _judge(self, observation: Arrays) -> tuple[np.ndarray, np.ndarray]:
        environment = observation[ENVIRONMENT_STATE]
        return reach_task.reward(environment), reach_task.success(environment)


def _scene_with_goal() -> mujoco.MjModel:
    """A ball as large as the tolerance, and a spot on the table under it that shows its depth."""
    spec, radius = arm_spec(), reach_task.TOLERANCE
    spec.worldbody.add_body(mocap=True).add_geom(size=(radius, 0, 0), rgba=(0.1, 0.9, 0.3, 0.8))
    spec.worldbody.add_body(mocap=True).add_geom(
        type=mujoco.mjtGeom.mjGEOM_CYLINDER, size=(radius, 0.001, 0), rgba=(0.3, 0.3, 0.2, 1)
    )
    return dress(spec, eye=(0.52, -0.6, 0.42), target=(0.1, 0, 0.21))


class ReachExpert(Expert):
    """Heads straight, in joint space, for the pose nearest home that has the tool at the goal."""

    def __init__(self, spec: RobotSpec) -> None:
        super().__init__(spec)
        self._steering = Steering(spec, gain=1.8)

    def act(self, observation: Arrays) -> np.ndarray:
        goals = observation[ENVIRONMENT_STATE][:, :3].astype(float)
        pitches = np.arange(reach_task.PITCHES[0], reach_task.PITCHES[-1] + 1, 2)
        poses, solved = solve_arm(goals[:, None], pitches, self._steering.limits)  # [B, pitch, 4]
        from_home = np.where(solved, np.square(poses - HOME[:4]).sum(axis=-1), np.inf)
        targets = np.tile(HOME, (len(goals), 1))
        targets[:, :4] = poses[np.arange(len(goals)), from_home.argmin(axis=1)]
        return self._steering.towards(targets, observation[STATE]).astype(np.float32)
