"""What a term sees: the whole batch's state, its parts by name, chance and memory."""

from collections.abc import Callable, Hashable, Mapping
from functools import cached_property
from operator import attrgetter
from pathlib import Path
from typing import Any

import mujoco
import numpy as np
from mujoco.batch import Batch
from numpy.typing import ArrayLike

from robots import chance
from robots.errors import InputError, suggest
from robots.mjcf.building import Build
from robots.mjcf.cameras import Cameras
from robots.mjcf.elements import Elements, joint_elements
from robots.mjcf.settings import MjcfSettings
from robots.mjcf.terrain import Terrain
from robots.model_names import ADDED, Names, find, names_of, select
from robots.spec import Arrays

_TOUCHING = 1.0  # newtons


def _rotation_table() -> np.ndarray:
    """`[4, 4, 9]`: a rotation matrix is a quadratic form of its quaternion."""

    def matrix(quaternion: np.ndarray) -> np.ndarray:
        flat = np.empty(9)
        mujoco.mju_quat2Mat(flat, quaternion)
        return flat

    unit = np.eye(4)
    return np.array([[matrix(a + b) - matrix(a - b) for b in unit] for a in unit]) / 4


_ROTATION = _rotation_table().reshape(16, 9)


class per_step[T](cached_property[T]):
    """Worked out once for each state of the batch."""


class Simulation:
    """Arrays have one row for each robot. Units are SI, and angles are radians."""

    def __init__(self, batch: Batch, build: Build, path: Path, settings: MjcfSettings) -> None:
        self.batch, self.model, self.size, self.dt = (
            batch,
            batch.model,
            batch.nsim,
            1 / settings.fps,
        )
        self.anatomy, self.actuation = build.anatomy, build.actuation
        self.terrain = Terrain(batch, settings.stairs)
        self.cameras = Cameras(path, settings, batch, self.memory)
        self.qpos, self.qvel = batch.bind("qpos"), batch.bind("qvel")
        self.joints = self.actuation.joints
        self.pose = self.anatomy.qpos[self.model.jnt_qposadr[self.joints]]
        self.remembered: Arrays = {}
        self.varied: Arrays = {}
        self.has_varied = False  # set by `vary`, for whoever called the term
        self.seeds = np.zeros(self.size, np.uint64)
        self.steps = self.memory("steps", dtype=np.int64)  # since the episode began
        self.action = self.memory("action", self.actuation.feature.shape)
        self.previous_action = self.memory("previous_action", self.actuation.feature.shape)
        self.terminated = np.zeros(self.size, bool)
        self.commands: Arrays = {}
        self.command_elements: dict[str, Elements] = {}
        self.params: list[Mapping[str, Any]] = [{}] * self.size  # of each row's task
        self.params_read: set[str] = set()
        self.stream = 0  # of chance; each term has its own
        self._resolved: dict[Hashable, Any] = {}

    def changed(self) -> None:
        """Call it after writing to `qpos` or `qvel`, if the same term reads what follows."""
        for name in _PER_STEP:
            self.__dict__.pop(name, None)

    def once[T](self, key: Hashable, make: Callable[[], T]) -> T:
        """A constant that is too slow to work out at every step."""
        if key not in self._resolved:
            self._resolved[key] = make()
        return self._resolved[key]

    def ids(self, kind: str, names: Names) -> np.ndarray:
        """Of each body, joint, geom, site, sensor or actuator that has one of these names."""
        return self.once((kind, str(names)), lambda: find(self.model, kind, names))

    def uniform(
        self, low: ArrayLike, high: ArrayLike, rows: Any = slice(None), shape: tuple[int, ...] = ()
    ) -> np.ndarray:
        """`[rows, *shape]`. The one source of chance with which episodes can be repeated."""
        self.stream += 1
        drawn = chance.uniform(self.seeds[rows], self.steps[rows], self.stream, shape)
        return np.add(low, np.subtract(high, low) * drawn)

    def memory(self, name: str, shape: tuple[int, ...] = (), dtype: Any = float) -> np.ndarray:
        """`[B, *shape]`, kept from step to step and in checkpoints. A reset zeroes its rows."""
        if name not in self.remembered:
            self.remembered[name] = np.zeros((self.size, *shape), dtype)
        return self.remembered[name]

    def vary(self, field: str) -> np.ndarray:
        """A field of the model, `[B, ...]`, to write to. A reset gives back the file's values."""
        if field not in self.varied:
            try:
                self.varied[field] = self.batch.expand(field)
            except ValueError as error:
                raise InputError(str(error)) from error
        self.has_varied = True
        self.cameras.has_own_sizes |= field == "geom_size"
        return self.varied[field]

    def default(self, field: str) -> np.ndarray:
        """The file's values of a field that is varied."""
        return np.asarray(attrgetter(field)(self.model))

    def parameter(self, name: str, default: ArrayLike) -> np.ndarray:
        """`[B, ...]`: that parameter of each row's task, or `default` where it has none."""
        self.params_read.add(name)
        return np.array([params.get(name, default) for params in self.params], float)

    def command(self, name: str) -> np.ndarray:
        if name not in self.commands:
            raise InputError(f"robot.commands has no {name}. {suggest(name, self.commands)}")
        return self.commands[name]

    def position(self, name: str) -> np.ndarray:
        """`[B, 3]`, in the world, of the site, body or geom with this name."""
        field, index = self.once(("position", name), lambda: self._frame(name))
        return self.batch.bind(field)[:, index]

    def sensor(self, names: Names) -> np.ndarray:
        """`[B, n]`: the readings of the file's sensors, side by side."""
        columns = self.once(("readings", str(names)), lambda: self._columns(names))
        return self.batch.bind("sensordata")[:, columns]

    def contact_force(self, bodies: Names) -> np.ndarray:
        """`[B, n]`: the size of the net force of contacts, on those of the bodies that collide."""
        sensors = self.once(("contacts", str(bodies)), lambda: self._contact_sensors(bodies))
        forces = self.sensor(sensors).reshape(self.size, -1, 3)
        return np.sqrt(np.einsum("bni,bni->bn", forces, forces))

    def joint_elements(self, suffix: str, absolute: bool = False) -> Elements:
        return self.once(
            ("joints", suffix),
            lambda: joint_elements(self.model, self.anatomy, self.joints, suffix, absolute),
        )

    @cached_property
    def action_elements(self) -> Elements:
        names = self.actuation.feature.names or ()
        if self.actuation.feature.units is None:  # the file's own controls
            return Elements([f"{name}.action" for name in names])
        return self.joint_elements("action", absolute=names[0].endswith(".pos"))

    @cached_property
    def base_columns(self) -> tuple[int, int]:
        """Where the base's free joint begins in `qpos` and in `qvel`."""
        if self.anatomy.base is None:
            raise InputError("it needs a base, and no body of the robot has a free joint.")
        joint = self.model.body_jntadr[self.anatomy.base]
        return int(self.model.jnt_qposadr[joint]), int(self.model.jnt_dofadr[joint])

    @cached_property
    def joint_columns(self) -> tuple[np.ndarray, np.ndarray]:
        """Where the driven joints are in `qpos` and in `qvel`."""
        return self.model.jnt_qposadr[self.joints], self.model.jnt_dofadr[self.joints]

    @per_step
    def joint_position(self) -> np.ndarray:
        return self.qpos[:, self.joint_columns[0]]

    @per_step
    def joint_velocity(self) -> np.ndarray:
        return self.qvel[:, self.joint_columns[1]]

    @per_step
    def joint_torque(self) -> np.ndarray:
        return self.batch.bind("qfrc_actuator")[:, self.joint_columns[1]]

    @per_step
    def base_position(self) -> np.ndarray:
        return self.qpos[:, self.base_columns[0] :][:, :3]

    @per_step
    def base_rotation(self) -> np.ndarray:
        """`[B, 3, 3]`, from the base's frame to the world's."""
        quaternion = self.qpos[:, self.base_columns[0] :][:, 3:7]
        products = (quaternion[:, :, None] * quaternion[:, None]).reshape(-1, 1, 16)
        return (products @ _ROTATION).reshape(-1, 3, 3)  # row by row, so alike in any batch

    @per_step
    def base_linear_velocity(self) -> np.ndarray:
        """In the base's frame."""
        in_world = self.qvel[:, self.base_columns[1] :][:, :3]
        return np.einsum("bi,bij->bj", in_world, self.base_rotation)

    @per_step
    def base_angular_velocity(self) -> np.ndarray:
        """In the base's frame, as a gyroscope reads it."""
        return self.qvel[:, self.base_columns[1] :][:, 3:6]

    @per_step
    def gravity(self) -> np.ndarray:
        """The unit vector that points down, in the base's frame."""
        return -self.base_rotation[:, 2]

    @per_step
    def base_height(self) -> np.ndarray:
        """Over the ground beneath it."""
        return self.base_position[:, 2] - self.terrain.height(self.base_position[:, None])[:, 0]

    @per_step
    def foot_position(self) -> np.ndarray:
        """`[B, feet, 3]`, in the world."""
        return self._foot_sensors("position")

    @per_step
    def foot_velocity(self) -> np.ndarray:
        """`[B, feet, 3]`, in the world."""
        return self._foot_sensors("velocity")

    @per_step
    def foot_height(self) -> np.ndarray:
        """`[B, feet]`, of the soles over the ground."""
        soles = self.foot_position[..., 2] - [foot.radius for foot in self.anatomy.feet]
        return soles - self.terrain.height(self.foot_position)

    @per_step
    def foot_contact(self) -> np.ndarray:
        """`[B, feet]` flags."""
        forces = self._foot_sensors("contact")
        return np.einsum("bni,bni->bn", forces, forces) > _TOUCHING**2

    def _foot_sensors(self, quantity: str) -> np.ndarray:
        if not self.anatomy.feet:
            raise InputError("it needs feet, and none were found. Name their geoms in robot.feet.")
        parts = (foot.body if quantity == "contact" else foot.geom for foot in self.anatomy.feet)
        columns = self.once(
            ("feet", quantity),
            lambda: np.array([self._columns(f"{ADDED}{quantity}/{part}") for part in parts]),
        )
        return self.batch.bind("sensordata")[:, columns]

    def _columns(self, names: Names) -> np.ndarray:
        sensors = (self.model.sensor(index) for index in find(self.model, "sensor", names))
        return np.concatenate([sensor.adr[0] + np.arange(sensor.dim[0]) for sensor in sensors])

    def _contact_sensors(self, bodies: Names) -> list[str]:
        wanted = [f"{ADDED}contact/{self.model.body(b).name}" for b in self.ids("body", bodies)]
        present = set(names_of(self.model, "sensor"))
        if sensors := [name for name in wanted if name in present]:
            return sensors
        raise InputError(f"{bodies} cannot collide. See robot.collisions.")

    def _frame(self, name: str) -> tuple[str, int]:
        fields = {"site": "site_xpos", "body": "xpos", "geom": "geom_xpos"}
        frames = [
            (own, field, index)
            for kind, field in fields.items()
            for index, own in enumerate(names_of(self.model, kind))
        ]
        _, field, index = frames[select([own for own, *_ in frames], "site, body or geom", name)[0]]
        return field, index


_PER_STEP = [name for name, value in vars(Simulation).items() if isinstance(value, per_step)]
