"""The typed settings of `attach` and `check`. conf/attach.yaml explains them."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

from omegaconf import OmegaConf

from actors.robot.dialling import LinkAddress
from actors.robot.protocol import HEARTBEAT_SECONDS, Role
from greenroom.config.compose import compose, resolved
from greenroom.config.overrides import parse_override
from greenroom.config.schema import Whole
from greenroom.config.validation import validated
from robots.errors import InputError
from robots.hardware.settings import HardwareSettings
from robots.task import Task
from robots.units import UnitName

_REAL_ROBOT = "robots.hardware.real_robot.RealRobot"
_SENTENCE = re.compile(r"task=(?!\s*\{)")


@dataclass(frozen=True)
class AttachSettings:
    link: LinkAddress
    checkpoint: Path | None
    role: Role
    snapshot: Literal["latest", "best"]
    episodes: Whole | None
    wait: bool
    rejoin: bool
    episodes_dir: Path
    output: Path | None
    dataset: Path | None
    seed: int
    task: Task
    units: UnitName | None
    start: Literal["policy", "home"]
    robot: HardwareSettings | None = None
    teleop: dict[str, Any] | None = None
    homes_given: tuple[str, ...] = ()  # no key: the motors whose home is on the command line

    def __post_init__(self) -> None:
        if self.link.address and self.checkpoint:
            raise InputError("link.address and checkpoint both give a policy. Leave one out.")
        # Otherwise a lost link would be taken for a policy that has hung.
        patience = self.robot.safety.action_timeout if self.robot else math.inf
        if self.link.address and not 2 * HEARTBEAT_SECONDS <= self.link.timeout < patience:
            raise InputError(
                f"link.timeout={self.link.timeout:g} must be at least {2 * HEARTBEAT_SECONDS} and "
                f"below robot.safety.action_timeout={patience:g}."
            )
        if self.role == "record" and not self.teleop:
            raise InputError("role=record needs a teleoperator, such as teleop=so101_leader.")
        if self.snapshot == "best" and not (self.role == "evaluate" and self.link.address):
            raise InputError(
                "snapshot=best goes with role=evaluate and link.address. "
                "With no job, give checkpoint=RUN/best."
            )


def read_settings(arguments: Sequence[str]) -> AttachSettings:
    # A task sentence is taken as it was typed: Hydra would trip over its commas and apostrophes.
    sentences = [word for word in arguments if _SENTENCE.match(word)]
    values = resolved(
        compose([word for word in arguments if word not in sentences], primary="attach")
    )
    if sentences:
        values["task"]["id"] = sentences[-1].partition("=")[2].strip()
    linked = isinstance(values["link"], dict) and values["link"].get("address")
    values["role"] = values["role"] or ("collect" if linked else "evaluate")
    if isinstance(robot := values.get("robot"), dict):
        if "_target_" not in robot and "motors" not in robot:
            raise InputError("robot has settings but is not chosen. Add robot=so101_real.")
        if (target := robot.pop("_target_", _REAL_ROBOT)) != _REAL_ROBOT:
            raise InputError(f"{target} is a simulated robot. Choose one like robot=so101_real.")
    return replace(validated(AttachSettings, values), homes_given=_homes_given(arguments))


def _homes_given(arguments: Sequence[str]) -> tuple[str, ...]:
    typed = OmegaConf.create()
    for word in arguments:
        if word.lstrip("+").startswith(("robot.motors", "robot={")):
            OmegaConf.update(typed, *parse_override(word))
    motors = OmegaConf.select(typed, "robot.motors") or {}
    return tuple(name for name in motors if "home" in (motors[name] or ()))
