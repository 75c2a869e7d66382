"""Simulated SO-101 arms, each a little different in every episode. A task subclasses this."""

from abc import abstractmethod
from collections.abc import Callable, Sequence

import mujoco
import numpy as np

from robots.errors import InputError
from robots.mujoco_batch import MujocoRobot
from robots.rendering import Camera
from robots.robot import Step
from robots.seeds import derive_rng
from robots.so101.kinematics import (
    FPS,
    HOME,
    LIMITS,
    LIMITS_V1,
    gravity_torques,
    to_radians,
    to_readings,
)
from robots.so101.model import SUBSTEPS
from robots.so101.servo import (
    BACKLASH,
    LEAST_STIFFNESS,
    LOAD_FRICTION,
    MOST_STIFFNESS,
    Servo,
    through_backlash,
)
from robots.spec import STATE, Arrays
from robots.task import Task
from robots.task_params import check_range, read_range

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

    `scene(twin_version)` is its model, whose first six joints are the arm's. conf/robot/ explains
    the settings.
    """

    home = HOME

    def __init__(
        self,
        size: int,
        scene: Callable[[int], mujoco.MjSpec],
        start_noise: float = 10.0,
        dynamics_spread: float = 0.2,
        sensor_noise: float = 0.2,
        action_delay: float = 0.05,
        servo_stiffness: float | Sequence[float] = (5.5, 20.0),
        gear_wear: float = 1.0,
        twin_version: int = 2,
    ) -> None:
        check_range("start_noise", start_noise, 0, 20)
        check_range("dynamics_spread", dynamics_spread, 0, 0.5)
        check_range("sensor_noise", sensor_noise, 0, 5)
        check_range("action_delay", action_delay, 0, 0.5)
        check_range("gear_wear", gear_wear, 0, 3)
        if twin_version not in (1, 2):
            raise InputError(f"robot.twin_version is {twin_version!r}. It must be 2, or 1.")
        model = scene(twin_version).compile()
        super().__init__(size, model)
        self.limits = LIMITS_V1 if twin_version == 1 else LIMITS
        self._version = twin_version
        self._start_noise = start_noise
        self._dynamics_spread = dynamics_spread
        self._sensor_noise = sensor_noise
        self._longest_delay = round(action_delay * FPS * SUBSTEPS)  # in substeps
        self._stiffness = read_range(
            "servo_stiffness", servo_stiffness, LEAST_STIFFNESS, MOST_STIFFNESS
        )
        self._gear_wear = gear_wear
        self._nominal = {name: getattr(model, name) for name in _VARIED_FIELDS}
        self._friction = self.batch.expand("dof_frictionloss")[:, :6]  # live
        self._rows = np.arange(size)
        self._viewer: Camera | None = None  # made by the first `render`
        # Fixed for an episode.
        self._noise = np.zeros((size, _NOISE_PERIOD, 6))
        self._goal_age = np.zeros((size, SUBSTEPS), int)  # which goal a servo has in each substep
        self._unloaded_friction = np.zeros((size, 6))
        self._load_friction, self._backlash = np.zeros((2, size, 1))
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
    def _judge(self, observation: Arrays) -> tuple[np.ndarray, np.ndarray | None]:
        """Reward and success, each `[B]`. A task need not define success."""

    def reset(self, rows: np.ndarray, seeds: Sequence[int], tasks: Sequence[Task]) -> Arrays:
        self.clear(rows)
        self._steps[rows] = 0
        for row, seed, task in zip(rows, seeds, tasks, strict=True):
            self._draw_arm(row, seed)
            self._set_scene(row, seed, task)
        self.batch.set_const(np.sort(rows))
        return self._observation(np.asarray(rows))

    def step(self, actions: np.ndarray) -> Step:
        executed = self.limits.apply(actions, self._read(self._rows)).astype(np.float32)
        self._goals[:, 1:] = self._goals[:, :-1]
        self._goals[:, 0] = through_backlash(
            to_radians(executed), self._goals[:, 0], self._backlash
        )
        weight = np.abs(gravity_torques(to_readings(self.qpos[:, :6])))
        self._friction[:] = self._unloaded_friction + self._load_friction * weight
        self.batch.rollout(SUBSTEPS, self._goals[self._rows[:, None], self._goal_age], record=())
        self.expose_blow_ups()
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

    def _draw_arm(self, row: int, seed: int) -> None:
        rng = derive_rng(seed, "arm")
        start = self.home + self._start_noise * rng.uniform(-1, 1, 6)
        self.qpos[row, :6] = self._goals[row] = to_radians(start)
        for name, nominal in self._nominal.items():
            self.batch.expand(name)[row] = nominal
        if self._version > 1:
            servo = self._draw_servo(row, derive_rng(seed, "servo"))
            self._goals[row] += gravity_torques(start) / servo.stiffness  # so that it stands
        for name, nominal in self._nominal.items():
            factors = 1 + self._dynamics_spread * rng.uniform(-1, 1, len(nominal))
            values = self.batch.expand(name)[row].T
            values *= factors
        self._unloaded_friction[row] = self._friction[row]
        self._noise[row] = self._sensor_noise * rng.random() * rng.normal(size=(_NOISE_PERIOD, 6))
        delay = rng.integers(self._longest_delay + 1)
        self._goal_age[row] = -((np.arange(SUBSTEPS) - delay) // SUBSTEPS)

    def _draw_servo(self, row: int, rng: np.random.Generator) -> Servo:
        low, high = self._stiffness
        friction, backlash = self._gear_wear * rng.random(2)
        servo = Servo(
            low * (high / low) ** rng.random(), friction * LOAD_FRICTION, backlash * BACKLASH
        )
        for name, values in servo.model_fields().items():
            self.batch.expand(name)[row, :6] = values
        self._load_friction[row], self._backlash[row] = servo.load_friction, servo.backlash
        return servo

    def _read(self, rows: np.ndarray) -> np.ndarray:
        noise = self._noise[rows, self._steps[rows] % _NOISE_PERIOD]
        return (to_readings(self.qpos[rows, :6]) + noise).astype(np.float32)

    def _observation(self, rows: np.ndarray) -> Arrays:
        readings = self._read(rows)
        return {STATE: readings, **self._observe(rows, readings)}
