"""Simulated SO-101 arms, each a little different in every episode. A task subclasses this."""

from abc import abstractmethod
from collections.abc import Sequence

import mujoco
import numpy as np

from robots.mujoco_batch import MujocoRobot
from robots.rendering import Camera
from robots.robot import Step
from robots.seeds import derive_rng
from robots.so101.kinematics import FPS, HOME, limit_goals, to_radians, to_readings
from robots.so101.model import SUBSTEPS
from robots.spec import STATE, Arrays
from robots.task import Task
from robots.task_params import check_range

_VARIED_FIELDS = (
    "body_mass",
    "dof_damping",
    "dof_frictionloss",
    "dof_armature",
    "actuator_forcerange",
)
_NOISE_PERIOD = 128  # steps: an episode's noise is drawn at its reset, so no stream is stored


class Twin(MujocoRobot):
    """Takes joint goals and gives joint readings, as LeRobot's driver does.

    The arm's six joints must come first in `model`. conf/robot/ explains the settings.
    """

    home = HOME

    def __init__(
        self,
        size: int,
        model: mujoco.MjModel,
        start_noise: float = 10.0,
        dynamics_spread: float = 0.2,
        sensor_noise: float = 0.2,
        action_delay: float = 0.033,
    ) -> None:
        check_range("start_noise", start_noise, 0, 20)
        check_range("dynamics_spread", dynamics_spread, 0, 0.5)
        check_range("sensor_noise", sensor_noise, 0, 5)
        check_range("action_delay", action_delay, 0, 0.5)
        super().__init__(size, model)
        self._start_noise = start_noise
        self._dynamics_spread = dynamics_spread
        self._sensor_noise = sensor_noise
        self._longest_delay = round(action_delay * FPS * SUBSTEPS)  # in substeps
        self._nominal = {name: getattr(model, name) for name in _VARIED_FIELDS}
        self._rows = np.arange(size)
        self._viewer: Camera | None = None  # made by the first `render`
        # Fixed for an episode.
        self._noise = np.zeros((size, _NOISE_PERIOD, 6))
        self._goal_age = np.zeros((size, SUBSTEPS), int)  # which goal a servo has in each substep
        # Changed by each step.
        self._steps = np.zeros(size, int)
        remembered = 1 + -(-self._longest_delay // SUBSTEPS)
        self._goals = np.zeros((size, remembered, 6))  # radians, newest first

    @abstractmethod
    def _set_scene(self, row: int, seed: int, task: Task) -> None:
        """Place whatever the task needs for a new episode."""

    @abstractmethod
    def _observe(self, rows: np.ndarray, readings: np.ndarray) -> Arrays:
        """The features of `rows` other than their readings."""

    @abstractmethod
    def _judge(self, observation: Arrays) -> tuple[np.ndarray, np.ndarray]:
        """Reward and success, each `[B]`."""

    def reset(self, rows: np.ndarray, seeds: Sequence[int], tasks: Sequence[Task]) -> Arrays:
        self._clear(rows)
        self._steps[rows] = 0
        for row, seed, task in zip(rows, seeds, tasks, strict=True):
            self._draw_arm(row, derive_rng(seed, "arm"))
            self._set_scene(row, seed, task)
        self.batch.set_const(np.sort(rows))
        return self._observation(np.asarray(rows))

    def step(self, actions: np.ndarray) -> Step:
        executed = limit_goals(actions, self._read(self._rows)).astype(np.float32)
        self._goals[:, 1:] = self._goals[:, :-1]
        self._goals[:, 0] = to_radians(executed)
        self.batch.rollout(SUBSTEPS, self._goals[self._rows[:, None], self._goal_age], record=())
        self._expose_blow_ups()
        self._steps += 1
        observation = self._observation(self._rows)
        rewards, success = self._judge(observation)
        terminated, truncated = np.zeros((2, self.size), bool)
        return Step(observation, rewards, terminated, truncated, executed, success)

    def stop(self) -> None:
        if self._viewer is not None:
            self._viewer.close()
            self._viewer = None

    def get_state(self) -> Arrays:
        return super().get_state() | {"steps": self._steps.copy(), "goals": self._goals.copy()}

    def set_state(self, state: Arrays) -> None:
        super().set_state(state)
        self._steps[:] = state["steps"]
        self._goals[:] = state["goals"]

    def _draw_arm(self, row: int, rng: np.random.Generator) -> None:
        start = to_radians(self.home + self._start_noise * rng.uniform(-1, 1, 6))
        self.qpos[row, :6] = self._goals[row] = start
        for name, nominal in self._nominal.items():
            factors = 1 + self._dynamics_spread * rng.uniform(-1, 1, len(nominal))
            self.batch.expand(name)[row] = (nominal.T * factors).T
        self._noise[row] = self._sensor_noise * rng.random() * rng.normal(size=(_NOISE_PERIOD, 6))
        delay = rng.integers(self._longest_delay + 1)
        self._goal_age[row] = -((np.arange(SUBSTEPS) - delay) // SUBSTEPS)

    def _read(self, rows: np.ndarray) -> np.ndarray:
        noise = self._noise[rows, self._steps[rows] % _NOISE_PERIOD]
        return (to_readings(self.qpos[rows, :6]) + noise).astype(np.float32)

    def _observation(self, rows: np.ndarray) -> Arrays:
        readings = self._read(rows)
        return {STATE: readings, **self._observe(rows, readings)}
