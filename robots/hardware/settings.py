"""What a real robot's config declares: its driver, its limits, its poses and how it stops."""

import math
from dataclasses import dataclass, field
from typing import Any, Literal

from robots.errors import InputError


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

    @property
    def holds(self) -> bool:
        return self.stop == "hold"

    def problems(self, key: str) -> list[str]:
        found = []
        if not -math.inf < self.low < self.high < math.inf:
            found.append(f"{key}.low={self.low} must be finite and below {key}.high={self.high}.")
        if not 0 < self.max_step < math.inf:
            found.append(f"{key}.max_step={self.max_step} must be finite and above 0.")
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
class Workspace:
    """A box in the base's frame, in metres. The last element of `low` is the table."""

    points: str  # a function from joints [N, motors] to guarded points [N, P, 3], the tool first
    low: tuple[float, float, float]
    high: tuple[float, float, float]

    def __post_init__(self) -> None:
        if not all(low < high for low, high in zip(self.low, self.high, strict=True)):
            raise InputError(
                f"robot.workspace.low={list(self.low)} must be below high={list(self.high)}."
            )


@dataclass(frozen=True)
class Safety:
    """When to freeze. Distances are counted in each motor's `max_step`."""

    max_load: float = 0.8  # share of a servo's full torque
    stall_seconds: float = 0.5
    max_temperature: float = 60.0  # degrees Celsius
    max_tracking_steps: float = 3.0
    max_frame_age: float = 0.25  # seconds
    action_timeout: float = 3.0  # seconds of holding for a late action, before freezing
    bus_timeout: float = 0.05  # seconds that a servo's answer is waited for, at each of 3 tries
    slow_steps: float = 0.25  # the pace of going home, going to rest and handing over
    arrival_steps: float = 0.6  # how near a pose counts as there

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            most = 1 if name in ("max_load", "slow_steps") else math.inf
            if not (0 < value <= most and math.isfinite(value)):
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
    workspace: Workspace | None = None
    safety: Safety = Safety()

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
        if problems:
            raise InputError("\n".join(problems))

    @property
    def features(self) -> tuple[str, ...]:
        """The motors as LeRobot's observations and actions name them."""
        return tuple(
            f"{name}.pos" if motor.holds else f"{name}.vel" for name, motor in self.motors.items()
        )

    def periods(self, seconds: float) -> int:
        return max(1, round(seconds * self.fps))
