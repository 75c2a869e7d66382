"""The lift task on the twin: grasp a cube by friction alone and hold it up."""

from dataclasses import replace
from typing import Any

import mujoco
import numpy as np

from robots.errors import InputError
from robots.rendering import Camera
from robots.seeds import derive_rng
from robots.so101.appearance import dress
from robots.so101.kinematics import FPS, READINGS, link_frames, solve_arm
from robots.so101.model import JAWS, add_contact, arm_spec
from robots.so101.twin import Twin
from robots.spec import ENVIRONMENT_STATE, IMAGE_PREFIX, STATE, Arrays, Feature, RobotSpec
from robots.task import Task
from robots.task_params import check_range, read_box

FRONT_CAMERA = f"{IMAGE_PREFIX}front"

CUBE_HALF_SIZE = 0.015  # metres
CUBE_MASS = 0.03
LIFT_HEIGHT = 0.08  # how far the cube must rise
HOLDING_DISTANCE = 0.03  # from the tool point to the cube's centre: a tossed cube does not count
CUBE_REGION = np.array([[0.16, -0.12], [0.27, 0.12]])

# The parts of `observation.environment_state`.
CUBE, CUBE_QUATERNION, TOOL, TOOL_TO_CUBE = slice(0, 3), slice(3, 7), slice(7, 10), slice(10, 13)
TWIST = 13  # the wrist_roll that would set the jaws square to the cube, less the present one
ENVIRONMENT = Feature(
    (14,),
    names=(
        *(f"cube.{part}" for part in ("x", "y", "z", "qw", "qx", "qy", "qz")),
        *(f"{part}.{axis}" for part in ("tool", "tool_to_cube") for axis in "xyz"),
        "twist",
    ),
    units=("m",) * 3 + ("1",) * 4 + ("m",) * 6 + ("deg",),
)


class Lift(Twin):
    """Success is holding the cube 8 cm up when the episode ends."""

    time_limit = 50
    home = np.array([0.0, -25.0, 15.0, 75.0, 0.0, 30.0])  # the hand hangs over the cube's region

    def __init__(
        self,
        size: int,
        camera: bool = False,
        camera_size: int = 64,
        hide_cube: bool = False,
        **variation: Any,
    ) -> None:
        check_range("camera_size", camera_size, 16, 1024)
        super().__init__(size, _scene, **variation)
        environment = replace(ENVIRONMENT, privileged=hide_cube)
        observations = {STATE: READINGS, ENVIRONMENT_STATE: environment}
        self._front = None
        if camera:
            side = int(camera_size)
            observations[FRONT_CAMERA] = Feature((side, side, 3), "uint8")
            self._front = Camera(dress(_scene(), (0.52, 0, 0.26), (0.22, 0, 0.07)), side, side)
        self.spec = RobotSpec("so101_lift", observations, self.limits.action(), FPS)

    def render(self, row: int) -> np.ndarray:
        if self._viewer is None:
            self._viewer = Camera(dress(_scene(), (0.48, -0.42, 0.32), (0.16, 0, 0.14)))
        return self._viewer.draw(self.qpos[row])

    def stop(self) -> None:
        super().stop()
        if self._front is not None:
            self._front.close()
            self._front = None

    def _set_scene(self, row: int, seed: int, task: Task) -> None:
        low, high = box = read_box(task, "cube", CUBE_REGION)
        if task.params:
            _refuse_out_of_reach(task, box)
        rng = derive_rng(seed, "cube")
        x, y = low + (high - low) * rng.random(2)
        half_yaw = rng.uniform(-np.pi / 8, np.pi / 8)  # a cube repeats every quarter turn
        self.qpos[row, 6:] = (x, y, CUBE_HALF_SIZE, np.cos(half_yaw), 0, 0, np.sin(half_yaw))

    def _observe(self, rows: np.ndarray, readings: np.ndarray) -> Arrays:
        pose, hand = self.qpos[rows, 6:], link_frames(readings)[-1]
        tool = hand[:, :3, 3]
        twist = _twist(pose[:, 3:], hand)[:, None]
        parts = (pose, tool, pose[:, :3] - tool, twist)
        observation = {ENVIRONMENT_STATE: np.concatenate(parts, axis=1, dtype=np.float32)}
        if self._front is not None:
            observation[FRONT_CAMERA] = np.stack([self._front.draw(q) for q in self.qpos[rows]])
        return observation

    def _judge(self, observation: Arrays) -> tuple[np.ndarray, np.ndarray]:
        environment = observation[ENVIRONMENT_STATE]
        distance = np.sqrt(np.square(environment[:, TOOL_TO_CUBE]).sum(axis=1))
        raised = (environment[:, 2] - CUBE_HALF_SIZE) / LIFT_HEIGHT
        held = distance < HOLDING_DISTANCE
        success = held & (raised >= 1)
        nearness = 1 - np.tanh(distance / 0.05)
        return 0.25 * nearness + 0.5 * held * np.minimum(raised, 1) + 0.25 * success, success


def _scene(version: int = 2) -> mujoco.MjSpec:
    spec = arm_spec(version)
    # implicitfast damps the arm after solving the contacts, so a held cube creeps out of the jaws.
    spec.option.integrator = mujoco.mjtIntegrator.mjINT_DISCRETE
    cube = spec.worldbody.add_body(name="cube", pos=(0.2, 0, CUBE_HALF_SIZE))
    cube.add_freejoint()
    cube.add_geom(
        name="cube",
        type=mujoco.mjtGeom.mjGEOM_BOX,
        size=[CUBE_HALF_SIZE] * 3,
        mass=CUBE_MASS,
        rgba=(0.1, 0.35, 0.9, 1),
    )
    for other in ("table", *JAWS):
        add_contact(spec, "cube", other)
    return spec


def _twist(quaternions: np.ndarray, hand: np.ndarray) -> np.ndarray:
    """Degrees, -45 to 45, about the vertical from the jaws' closing line to a face's normal."""
    w, x, y, z = quaternions.T
    # The cube's x and y axes seen from above. Raised to the fourth power, all four faces agree,
    # and an axis that points up counts for nothing, so a cube that has tumbled is read too.
    first = (1 - 2 * (y * y + z * z)) + 2j * (x * y + w * z)
    second = 2 * (x * y - w * z) + 1j * (1 - 2 * (x * x + z * z))
    jaws = hand[:, 0, 0] + 1j * hand[:, 1, 0]
    return np.angle((first**4 + second**4) * jaws.conj() ** 4, deg=True) / 4


def _refuse_out_of_reach(task: Task, box: np.ndarray) -> None:
    xs, ys = np.meshgrid(*np.linspace(box[0], box[1], 5).T)
    points = np.stack((xs, ys, np.full_like(xs, CUBE_HALF_SIZE)), axis=-1)
    if not solve_arm(points, np.array(90.0))[1].all():
        raise InputError(
            f"Task {task.id} has {dict(task.params)}, where the arm cannot grasp from above. "
            f"The cube must lie about 0.1 to 0.3 m from the base, as in {CUBE_REGION.tolist()}."
        )
