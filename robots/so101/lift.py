"""The lift task on the twin: grasp a cube by friction alone and hold it up."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import mujoco
import numpy as np

from robots.errors import InputError
from robots.mujoco_batch import poses_of
from robots.rendering import Camera
from robots.seeds import derive_rng
from robots.settings.validation import validated
from robots.so101.appearance import clothed, dress
from robots.so101.kinematics import FPS, READINGS, link_frames, solve_arm, to_radians, to_readings
from robots.so101.props import CUBE_SIZE, Bin, Cube, table_spec
from robots.so101.twin import Twin
from robots.spec import ENVIRONMENT_STATE, IMAGE_PREFIX, STATE, Arrays, Feature, RobotSpec
from robots.task import Task
from robots.task_params import check_range, read_box
from robots.vision.settings import CameraSettings, Looks, RendererName

if TYPE_CHECKING:
    from robots.vision.camera import SimulatedCamera

FRONT_CAMERA = f"{IMAGE_PREFIX}front"

CUBE_HALF_SIZE = CUBE_SIZE / 2  # of the usual cube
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

    name = "so101_lift"
    time_limit = 50
    home = np.array([0.0, -25.0, 15.0, 75.0, 0.0, 30.0])  # the hand hangs over the cube's region
    environment = ENVIRONMENT
    bin: Bin | None = None

    def __init__(
        self,
        size: int,
        camera: bool = False,
        camera_size: int = 64,
        hide_cube: bool = False,
        cube: dict[str, Any] | None = None,
        episode_steps: int | None = None,
        cameras: dict[str, Any] | None = None,
        looks: dict[str, Any] | None = None,
        renderer: RendererName = "fast",
        **variation: Any,
    ) -> None:
        check_range("camera_size", camera_size, 16, 1024)
        if episode_steps is not None:
            check_range("episode_steps", episode_steps, 1, 100_000)
            self.time_limit = episode_steps
        self.cube = validated(Cube, cube or {}, "robot.cube.")
        super().__init__(size, self.scene, **variation)
        environment = replace(self.environment, privileged=hide_cube)
        observations = {STATE: READINGS, ENVIRONMENT_STATE: environment}
        self.cameras = {
            name: validated(CameraSettings, settings, f"robot.cameras.{name}.")
            for name, settings in (cameras or {}).items()
            if settings is not None
        }
        self._remembered: Arrays = {}
        self._seeds = np.zeros(size, np.int64)
        self.mounted = self._mount(validated(Looks, looks or {}, "robot.looks."), renderer)
        observations |= {IMAGE_PREFIX + name: own.feature for name, own in self.mounted.items()}
        self._front = None
        if camera:
            if FRONT_CAMERA in observations:
                raise InputError(
                    "robot.camera=true and robot.cameras.front clash. Keep the second."
                )
            side = int(camera_size)
            observations[FRONT_CAMERA] = Feature((side, side, 3), "uint8")
            self._front = Camera(dress(self.scene(), (0.52, 0, 0.26), (0.22, 0, 0.07)), side, side)
        setup = None if self.cube.size == CUBE_SIZE else {"cube_size": self.cube.size}
        self.spec = RobotSpec(self.name, observations, self.limits.action(), FPS, setup=setup)

    def scene(self, version: int = 2) -> mujoco.MjSpec:
        return table_spec(version, self.cube, self.bin)

    def render(self, row: int) -> np.ndarray:
        if self._viewer is None:
            eye, target = (0.44, -0.33, 0.24), (0.15, 0.03, 0.125)
            self._viewer = Camera(dress(self.scene(), eye, target), shadows=True)
        return self._viewer.draw(self.qpos[row], self.batch.bind("mocap_pos")[row])

    def view(
        self, name: str, readings: np.ndarray, size: tuple[int, int], wider: float
    ) -> np.ndarray:
        """What a camera sees as it is meant to be mounted, with its field `wider` times as high."""
        from robots.vision.camera import still  # numba is slow to load

        spec = clothed(self.scene())
        return still(spec, name, self.cameras[name], to_radians(readings), size, wider)

    def props(self, seed: int, task: Task) -> tuple[np.ndarray, np.ndarray]:
        """The cube's `qpos` and the `mocap_pos` that such an episode starts with."""
        self._set_scene(0, seed, task)
        return self.qpos[0, 6:], self.batch.bind("mocap_pos")[0]

    def verdict(self, qpos: np.ndarray, mocap_pos: np.ndarray) -> tuple[Arrays, float, bool]:
        """Another simulation's true state, reward and success. It takes the first row's place."""
        self.qpos[0], self.batch.bind("mocap_pos")[0] = qpos, mocap_pos
        readings = to_readings(qpos[None, :6])
        truth = {STATE: readings, ENVIRONMENT_STATE: self._environment(np.zeros(1, int), readings)}
        rewards, success = self._judge(truth)
        return truth, float(rewards[0]), bool(success[0])

    def stop(self) -> None:
        super().stop()
        while self.mounted:
            self.mounted.popitem()[1].close()
        if self._front is not None:
            self._front.close()
            self._front = None

    def get_state(self) -> Arrays:
        return super().get_state() | {key: past.copy() for key, past in self._remembered.items()}

    def set_state(self, state: Arrays) -> None:
        super().set_state(state)
        for key, past in self._remembered.items():
            past[:] = state[key]

    def _mount(self, looks: Looks, renderer: RendererName) -> dict[str, "SimulatedCamera"]:
        if not self.cameras:
            return {}
        from robots.vision.camera import SimulatedCamera  # numba is slow to load

        return {
            name: SimulatedCamera(
                clothed(self.scene()), name, settings, looks, renderer, 1 / FPS, self._memory
            )
            for name, settings in self.cameras.items()
        }

    def _memory(self, name: str, shape: tuple[int, ...]) -> np.ndarray:
        return self._remembered.setdefault(name, np.zeros((self.size, *shape)))

    def _set_scene(self, row: int, seed: int, task: Task) -> None:
        low, high = box = read_box(task, "cube", CUBE_REGION)
        if task.params:
            _refuse_out_of_reach(task, box)
        rng = derive_rng(seed, "cube")
        x, y = low + (high - low) * rng.random(2)
        half_yaw = rng.uniform(-np.pi / 8, np.pi / 8)  # a cube repeats every quarter turn
        self.qpos[row, 6:] = (x, y, self.cube.size / 2, np.cos(half_yaw), 0, 0, np.sin(half_yaw))
        self._seeds[row] = seed

    def _environment(self, rows: np.ndarray, readings: np.ndarray) -> np.ndarray:
        pose, hand = self.qpos[rows, 6:], link_frames(readings)[-1]
        tool = hand[:, :3, 3]
        parts = (pose, tool, pose[:, :3] - tool, _twist(pose[:, 3:], hand)[:, None])
        return np.concatenate(parts, axis=1, dtype=np.float32)

    def _observe(self, rows: np.ndarray, readings: np.ndarray) -> Arrays:
        observation = {ENVIRONMENT_STATE: self._environment(rows, readings)}
        for name, camera in self.mounted.items():
            episodes = self._seeds[rows], self._steps[rows]
            pictures = camera.pictures(rows, *episodes, poses_of(self.batch)[rows])
            observation[IMAGE_PREFIX + name] = pictures
        if self._front is not None:
            observation[FRONT_CAMERA] = np.stack([self._front.draw(q) for q in self.qpos[rows]])
        return observation

    def _judge(self, observation: Arrays) -> tuple[np.ndarray, np.ndarray]:
        environment = observation[ENVIRONMENT_STATE]
        distance = np.sqrt(np.square(environment[:, TOOL_TO_CUBE]).sum(axis=1))
        raised = (environment[:, 2] - self.cube.size / 2) / LIFT_HEIGHT
        held = distance < HOLDING_DISTANCE
        success = held & (raised >= 1)
        nearness = 1 - np.tanh(distance / 0.05)
        return 0.25 * nearness + 0.5 * held * np.minimum(raised, 1) + 0.25 * success, success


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
