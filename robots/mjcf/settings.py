"""The settings of `robot=mujoco`. `conf/robot/mujoco.yaml` explains each."""

from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

from annotated_types import Ge, Le

from robots.settings.types import Interval, NonNegative, Positive, Share, one_of
from robots.vision.settings import Looks, RendererName

HIGHEST_STEP = 0.3  # metres

type Gain = Annotated[
    NonNegative | dict[str, NonNegative] | Literal["auto"] | None,
    one_of("a number from 0, {JOINT: number}, auto or null"),
]
type Pose = Annotated[str | dict[str, float] | None, one_of("a keyframe, or {JOINT: radians}")]
type Option = Annotated[float | str | None, one_of("a number or a word")]
type Entries = dict[str, dict[str, Any] | None]
type Delay = Interval[Annotated[float, Ge(0), Le(1)]]


@dataclass(frozen=True)
class ActionSettings:
    mode: Literal["file", "position", "velocity", "torque"] = "file"
    joints: list[str] | None = None
    scale: Positive | None = None
    max_step: Positive | None = None
    stiffness: Gain = None
    damping: Gain = None
    delay: Delay = (0, 0)


@dataclass(frozen=True)
class StairSettings:
    height: Annotated[float, Ge(0), Le(HIGHEST_STEP)] | None = None
    tread: Annotated[float, Ge(0.1), Le(10)] = 0.3
    extent: Annotated[float, Ge(2), Le(50)] = 7.0
    spread: Share = 0.0


@dataclass(frozen=True)
class MjcfSettings:
    model: str | None = None
    fps: Annotated[float, Ge(1), Le(10_000)] = 50.0
    episode_seconds: Annotated[Positive, Le(86_400)] = 10.0
    physics: dict[str, Option] = field(default_factory=dict)
    collisions: Literal["file", "feet", "none"] = "file"
    base: str | None = None
    feet: list[str] | None = None
    pose: Pose = None
    action: ActionSettings = ActionSettings()
    stairs: StairSettings = StairSettings()
    looks: Looks = field(default_factory=Looks)
    renderer: RendererName = "fast"
    observations: Entries = field(default_factory=dict)
    rewards: Entries = field(default_factory=dict)
    terminations: Entries = field(default_factory=dict)
    success: Entries = field(default_factory=dict)
    commands: Entries = field(default_factory=dict)
    events: Entries = field(default_factory=dict)
    metrics: Entries = field(default_factory=dict)
