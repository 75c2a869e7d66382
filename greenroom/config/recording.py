"""The config of `record`. It shares a training run's groups, and so its defaults."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from annotated_types import Ge, Gt

from greenroom.config.recipes import checked_section
from greenroom.config.schema import (
    ActorSettings,
    ClusterSettings,
    Count,
    Episodes,
    FaultSettings,
    Section,
)
from greenroom.config.tasks import TaskSettings, expanded
from greenroom.config.typed import with_absolute_paths
from robots.errors import InputError
from robots.settings.validation import as_stored, validated

SHARED = ("seed", "run_dir", "robot", "expert", "tasks", "cluster", "actors", "faults")


@dataclass(frozen=True)
class RecordConfig:
    seed: int
    run_dir: Path
    tasks: TaskSettings
    cluster: ClusterSettings
    actors: ActorSettings
    faults: FaultSettings
    robot: dict[str, Any] | None = None  # with no _target_, changes to the checkpoint's robot
    expert: Section | None = None
    checkpoint: Path | None = None
    episodes: Annotated[Episodes, Gt(0)] = 10  # of each task
    noise: Annotated[float, Ge(0)] = 0.0
    only_successes: bool = False
    attempts: Count = 50
    output: Path | None = None
    virtual_arm: tuple[str, ...] | None = None  # words for its `attach`, in place of a `robot`

    def __post_init__(self) -> None:
        if self.virtual_arm is not None:
            if self.expert or self.noise or self.only_successes:
                raise InputError(
                    "expert, noise and only_successes are for simulated robots. In virtual_arm, "
                    "give teleop=scripted, with its teleop.expert and teleop.noise."
                )
        elif (self.expert is None) == (self.checkpoint is None):
            raise InputError("Say whom to record with one of checkpoint=RUN and expert=NAME.")

    @property
    def devices(self) -> dict[str, str]:
        return {"actors.device": self.actors.device}

    @property
    def dataset(self) -> Path:
        return self.output or self.run_dir / "dataset"


def to_record_config(values: Mapping[str, Any]) -> RecordConfig:
    values = {key: value for key, value in values.items() if key != "command"}
    values["tasks"] = expanded(values.get("tasks"))
    if values.get("expert") is not None:
        values["expert"] = checked_section("expert", values["expert"])
    return with_absolute_paths(validated(RecordConfig, values))


def to_record_values(config: RecordConfig) -> dict[str, Any]:
    return {"command": "record"} | as_stored(config)
