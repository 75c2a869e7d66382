"""What a real robot's config declares: its driver, its limits, its poses and how it stops."""

import math
import pkgutil
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from greenroom_link.frames import can_fit
from robots.errors import InputError

type JointFunction = Callable[[np.ndarray], np.ndarray]  # of poses [N, motors]

_SO101 = "robots.hardware.so101"


@dataclass(frozen=True)
class Motor:
    """One element of the action. Every figure is in `unit`."""

    stop: Literal["hold", "zero_velocity"]
    unit: str
    low: float
    high: float
    max_step: float  # how far a goal may lie from the measured value
    rest: float | None = None  # where it is safe without torque
    home: float | None = None  # where episodes start; `rest` if not given
    grips: bool = False  # squeezes on purpose, so being blocked is no fault
    zero_offset: float = 0.0  # the driver's reading when the joint is at the model's zero

    @property
    def holds(self) -> bool:
        return self.stop == "hold"

    def problems(self, key: str) -> list[str]:
        found = []
        if not -math.inf < self.low < self.high < math.inf:
            found.append(f"{key}.low={self.low} must be finite and below {key}.high={self.high}.")
        if not 0 < self.max_step < math.inf:
            found.append(f"{key}.max_step={self.max_step} must be finite and above 0.")
        if not math.isfinite(self.zero_offset) or (self.zero_offset and not self.holds):
            found.append(f"{key}.zero_offset={self.zero_offset} must be finite, and 0 for a wheel.")
        if not self.holds:
            if not self.low <= 0 <= self.high:
                found.append(f"{key} stops at zero velocity, so low..high must include 0.")
            return found
        if self.rest is None:
            found.append(f"{key}.rest must be given: the position that is safe without torque.")
        return found + [
            f"{key}.{pose}={value} must lie within its limits, {self.low} to {self.high}."
            for pose, value in (("rest", self.rest), ("home", self.home))
            if value is not None and not self.low <= value <= self.high
        ]


@dataclass(frozen=True)
class WorkspaceSettings:
    """A box in the base's frame, in metres. The last element of `low` is the table."""

    points: str  # a function from joints [N, motors] to guarded points [N, P, 3], the tool first
    low: tuple[float, float, float]
    high: tuple[float, float, float]

    def __post_init__(self) -> None:
        if not all(low < high for low, high in zip(self.low, self.high, strict=True)):
            raise InputError(
                f"A workspace's low={list(self.low)} must be below its high={list(self.high)}."
            )


@dataclass(frozen=True)
class Safety:
    """When to freeze, in degrees and seconds. conf/robot/so101_real.yaml explains each key.

    A distance or speed that is not given is a multiple of each motor's `max_step`, as it is for
    motors that do not turn. Where such a multiple is given, it wins.
    """

    max_load: float = 0.8
    stall_seconds: float = 0.5
    max_temperature: float = 60.0
    max_frame_age: float = 0.25
    action_timeout: float = 3.0
    bus_timeout: float = 0.05
    lag_seconds: float = 0.1
    max_squeeze: float = 6.0
    tool_speed: float = 0.1
    stall_error: float | None = None
    stall_travel: float | None = None
    max_tracking_error: float | None = None
    arrival_error: float | None = None
    slow_speed: float | None = None
    max_tracking_steps: float | None = None
    arrival_steps: float | None = None
    slow_steps: float | None = None  # in a period

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            most = 1 if name in ("max_load", "slow_steps") else math.inf
            if value is not None and not (0 < value <= most and math.isfinite(value)):
                wanted = "at most 1" if most == 1 else "finite"
                raise InputError(f"robot.safety.{name}={value} must be above 0 and {wanted}.")


@dataclass(frozen=True)
class HardwareSettings:
    """The `robot` section of a real robot."""

    type: str  # as LeRobot registers it
    motors: dict[str, Motor]
    judge: dict[str, Any]  # a recipe for a `Judge`
    port: str | None = None
    id: str | None = None  # names the calibration file
    calibration_dir: str | None = None
    cameras: dict[str, dict[str, Any]] = field(default_factory=dict)  # LeRobot's camera configs
    options: dict[str, Any] = field(default_factory=dict)  # further fields of LeRobot's config
    fps: float = 30.0
    time_limit: int | None = 300  # steps in an episode; None leaves its end to the operator
    reset_seconds: float | None = None  # between episodes, to put the scene back
    requires_task: bool = False  # nothing is recorded without a sentence that says what is done
    workspace: WorkspaceSettings | None = None
    # For several arms: each box is for the motors whose names begin with its key.
    workspaces: dict[str, WorkspaceSettings] = field(default_factory=dict)
    sag: str | None = None  # a function from joints [N, motors] to the leads that hold them up
    zero: Literal["calibration", "model"] = "calibration"  # whose zero readings and goals have
    safety: Safety = Safety()
    # By camera: the [height, width] that its frames are brought down to. A policy sets its own.
    image_sizes: dict[str, tuple[int, int]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        problems = [
            problem
            for name, motor in self.motors.items()
            for problem in motor.problems(f"robot.motors.{name}")
        ]
        if not self.motors:
            problems.append("robot.motors must declare each motor's limits, rest pose and stop.")
        if not (0 < self.fps < math.inf and (self.time_limit is None or self.time_limit > 0)):
            problems.append(
                f"robot.fps={self.fps} and robot.time_limit={self.time_limit} must be above 0."
            )
        if not 0 <= (self.reset_seconds or 0) < math.inf:
            problems.append(
                f"robot.reset_seconds={self.reset_seconds} must be finite and at least 0. "
                "To take as long as you like, give wait=true."
            )
        if "_target_" not in self.judge:
            problems.append("robot.judge._target_ must name the class that gives the reward.")
        problems += [
            f"robot.cameras.{name}.{key} must be given."
            for name, camera in self.cameras.items()
            for key in ("type", "width", "height", "fps")
            if camera.get(key) is None
        ]
        problems += [
            f"robot.workspaces.{arm} is for no motor: none has a name that begins with {arm}_."
            for arm in self.workspaces
            if not any(name.startswith(f"{arm}_") for name in self.motors)
        ]
        if not problems:
            problems += [
                f"robot.image_sizes.{name}={list(size)} needs a camera {name} at least that large."
                for name, size in self.image_sizes.items()
                if name not in self.cameras or not can_fit(self.frame_shape(name), (*size, 3))
            ]
        if problems:
            raise InputError("\n".join(problems))

    def frame_shape(self, camera: str) -> tuple[int, int, int]:
        return self.cameras[camera]["height"], self.cameras[camera]["width"], 3

    @property
    def features(self) -> tuple[str, ...]:
        """The motors as LeRobot's observations and actions name them."""
        return tuple(
            f"{name}.pos" if motor.holds else f"{name}.vel" for name, motor in self.motors.items()
        )

    def periods(self, seconds: float) -> int:
        return max(1, round(seconds * self.fps))

    def driver_offsets(self) -> np.ndarray:
        """`[motors]` the driver's readings less those that policies and datasets get."""
        return self._zero_offsets() * (self.zero == "model")

    def model_offsets(self) -> np.ndarray:
        """`[motors]` the readings that policies and datasets get less the model's angles."""
        return self._zero_offsets() * (self.zero == "calibration")

    def boxes(self) -> list[tuple[str, str, WorkspaceSettings]]:
        """Each workspace, after its key and the prefix of its motors' names."""
        whole = [("robot.workspace", "", self.workspace)] if self.workspace else []
        return whole + [
            (f"robot.workspaces.{k}", f"{k}_", box) for k, box in self.workspaces.items()
        ]

    def sag_function(self) -> JointFunction | None:
        name = self.sag
        if name is None and self.workspace and self.workspace.points.startswith(_SO101):
            name = f"{_SO101}.typical_sag"  # an SO-101 needs it, and older configs do not name it
        if name is None:
            return None
        count, offsets = len(self.motors), self.model_offsets()
        function = joint_function("robot.sag", name, count, (count,))
        return lambda poses: function(poses - offsets)

    def _zero_offsets(self) -> np.ndarray:
        return np.array([motor.zero_offset for motor in self.motors.values()])


def joint_function(key: str, name: str, motors: int, shape: tuple[int, ...]) -> JointFunction:
    """The function that `key` names, once it has turned a pose into an array of `shape`."""
    try:
        function: JointFunction = pkgutil.resolve_name(name)
        function(np.zeros((2, motors))).reshape(2, *shape)
    except Exception as error:
        raise InputError(f"{key}={name} does not work on {motors} motors: {error!r}.") from error
    return function
