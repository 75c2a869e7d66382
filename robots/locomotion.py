"""Gymnasium's HalfCheetah-v5, Hopper-v5 and Walker2d-v5, computed on whole arrays."""

import math
import warnings
from abc import abstractmethod
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import mujoco
import numpy as np
from mujoco.batch import Batch

from robots.errors import InputError
from robots.mujoco_batch import MujocoRobot, silence_mujoco
from robots.rendering import Camera
from robots.robot import Step
from robots.spec import STATE, Arrays, Feature, RobotSpec
from robots.task import Task
from robots.task_params import refuse_unknown_params


class Runner(MujocoRobot):
    """Paid for speed along x."""

    time_limit = 1000
    task_params: tuple[str, ...] = ("model",)

    name: str
    model_file: str
    substeps: int
    control_cost: float
    reset_noise: float
    gaussian_start = False  # of the velocities, which are otherwise uniform as the positions are

    def __init__(self, size: int) -> None:
        model = _load_model(_gymnasium_assets() / self.model_file)
        super().__init__(size, model)
        self._ctrl = self.batch.bind("ctrl")
        self._period = model.opt.timestep * self.substeps
        self._models: dict[str | None, mujoco.MjModel] = {None: model}  # by a task's path
        self._row_models = [model] * size
        self._cameras: dict[int, Camera] = {}
        low, high = model.actuator_ctrlrange.T.tolist()
        self.spec = RobotSpec(
            self.name,
            {STATE: Feature(self._observe().shape[1:])},
            Feature((model.nu,), low=tuple(low), high=tuple(high)),
            fps=1 / self._period,
        )

    def reset(self, rows: np.ndarray, seeds: Sequence[int], tasks: Sequence[Task]) -> Arrays:
        self.clear(rows)
        for row, seed, task in zip(rows, seeds, tasks, strict=True):
            model = self._use_model(row, task)
            rng = np.random.default_rng(seed)  # the stream of Gymnasium's `reset(seed=seed)`
            noise = rng.uniform(-self.reset_noise, self.reset_noise, model.nq)
            self.qpos[row] = model.qpos0 + noise
            self.qvel[row] = self._start_velocity(rng, model.nv)
        self._settle(rows)
        return {STATE: self._observe()[rows]}

    def step(self, actions: np.ndarray) -> Step:
        x_before = self._x()
        self._ctrl[:] = actions
        self._advance()
        self.expose_blow_ups()
        speed = (self._x() - x_before) / self._period
        effort = self.control_cost * np.add.reduce(np.square(actions), 1)
        rewards, fallen = self._judge(speed)
        never = np.zeros(self.size, bool)
        return Step({STATE: self._observe()}, rewards - effort, fallen, never, actions.copy())

    def render(self, row: int) -> np.ndarray:
        model = self._row_models[row]
        if id(model) not in self._cameras:
            self._cameras[id(model)] = Camera(model)
        return self._cameras[id(model)].draw(self.qpos[row])

    def stop(self) -> None:
        while self._cameras:
            self._cameras.popitem()[1].close()

    def _start_velocity(self, rng: np.random.Generator, count: int) -> np.ndarray:
        if self.gaussian_start:
            return self.reset_noise * rng.standard_normal(count)
        return rng.uniform(-self.reset_noise, self.reset_noise, count)

    @abstractmethod
    def _judge(self, speed: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The reward before the cost of control, and whether the episode is over, each `[B]`."""

    @abstractmethod
    def _x(self) -> np.ndarray:
        """A copy of how far each has come."""

    @abstractmethod
    def _observe(self) -> np.ndarray: ...

    def _settle(self, rows: np.ndarray) -> None:
        """Work out what follows from a new state."""

    def _advance(self) -> None:
        self.batch.step(nstep=self.substeps)

    def _use_model(self, row: int, task: Task) -> mujoco.MjModel:
        refuse_unknown_params(task, self.task_params)
        path = task.params.get("model")
        if not isinstance(path, str | None):
            raise InputError(f"Task {task.id} has model={path!r}. It must be an MJCF file's path.")
        if path not in self._models:
            self._models[path] = self._load_variant(task)
        model = self._models[path]
        if model is not self._row_models[row]:
            self._row_models[row] = model
            self.batch.set_models(self._row_models)
        return model

    def _load_variant(self, task: Task) -> mujoco.MjModel:
        path, own = task.params["model"], self.batch.model
        try:
            model = _load_model(Path(path))
            Batch(own, 1, nthread=1).set_models(model)  # refuses another layout
            if model.opt.timestep != own.opt.timestep:
                raise ValueError(f"its timestep is {model.opt.timestep}, not {own.opt.timestep}")
        except (ValueError, mujoco.FatalError) as error:
            raise InputError(
                f"Task {task.id} has model={path}, which cannot be used: {str(error).strip()}. It "
                f"must be Gymnasium's {self.model_file} with other sizes, masses or gains."
            ) from error
        return model


class PlanarRunner(Runner):
    """x is `qpos[0]`, and the one coordinate that it does not observe."""

    def _x(self) -> np.ndarray:
        return self.qpos[:, 0].copy()

    def _observe(self) -> np.ndarray:
        return np.concatenate((self.qpos[:, 1:], self.qvel), axis=1, dtype=np.float32)


class HalfCheetah(PlanarRunner):
    name = "HalfCheetah-v5"
    model_file = "half_cheetah.xml"
    substeps = 5
    control_cost = 0.1
    reset_noise = 0.1
    gaussian_start = True

    def _judge(self, speed: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return speed, np.zeros(self.size, bool)


class CheetahVelocity(HalfCheetah):
    """Paid for running at its task's `speed`, which it does not observe (Finn et al., 2017)."""

    name = "CheetahVelocity"
    time_limit = 200
    control_cost = 0.05
    task_params = ("model", "speed")

    def __init__(self, size: int) -> None:
        super().__init__(size)
        self._targets = np.zeros(size)

    def reset(self, rows: np.ndarray, seeds: Sequence[int], tasks: Sequence[Task]) -> Arrays:
        first = super().reset(rows, seeds, tasks)
        for row, task in zip(rows, tasks, strict=True):
            speed: Any = task.params.get("speed")
            if type(speed) not in (int, float) or not math.isfinite(speed):
                raise InputError(
                    f"Task {task.id} has speed={speed!r}. It must be a number, in m/s: give "
                    "tasks.train=[{id: slow, params: {speed: 0.5}}], or tasks.sampler."
                )
            self._targets[row] = speed
        return first

    def _judge(self, speed: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return -np.abs(speed - self._targets), np.zeros(self.size, bool)


class UprightRunner(PlanarRunner):
    """Also paid 1 a step for staying up. A fall ends the episode."""

    substeps = 4
    control_cost = 1e-3
    reset_noise = 5e-3

    @abstractmethod
    def _is_up(self, height: np.ndarray, lean: np.ndarray) -> np.ndarray: ...

    def _judge(self, speed: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        up = self._is_up(self.qpos[:, 1], np.abs(self.qpos[:, 2]))
        return speed + up, ~up

    def _observe(self) -> np.ndarray:
        velocity = np.minimum(np.maximum(self.qvel, -10), 10)  # a third of np.clip's overhead
        return np.concatenate((self.qpos[:, 1:], velocity), axis=1, dtype=np.float32)


class Hopper(UprightRunner):
    name = "Hopper-v5"
    model_file = "hopper.xml"

    def _is_up(self, height: np.ndarray, lean: np.ndarray) -> np.ndarray:
        largest = np.abs(np.concatenate((self.qpos[:, 2:], self.qvel), axis=1)).max(axis=1)
        return (height > 0.7) & (lean < 0.2) & (largest < 100)


class Walker2d(UprightRunner):
    name = "Walker2d-v5"
    model_file = "walker2d_v5.xml"

    def _is_up(self, height: np.ndarray, lean: np.ndarray) -> np.ndarray:
        return (height > 0.8) & (height < 2) & (lean < 1)


def _gymnasium_assets() -> Path:
    """Found without importing Gymnasium, which an actor has no other use for."""
    package = find_spec("gymnasium")
    if package is None or package.origin is None:
        raise ModuleNotFoundError("gymnasium, which holds the models, is not installed")
    return Path(package.origin).parent / "envs" / "mujoco" / "assets"


def _load_model(path: Path) -> mujoco.MjModel:
    silence_mujoco()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*settotalmass")  # in Gymnasium's own file
        return mujoco.MjModel.from_xml_path(str(path))
