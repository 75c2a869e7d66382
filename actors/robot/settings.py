"""The typed settings of `attach` and `check`. conf/attach.yaml explains them."""

import math
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Literal

from annotated_types import Ge

from actors.robot.console_access import ConsoleSettings
from actors.robot.link_source import LinkAddress
from actors.robot.protocol import HEARTBEAT_SECONDS, Role
from robots.errors import InputError
from robots.hardware.settings import HardwareSettings
from robots.task import DEFAULT_TASK, Task
from robots.units import UnitName


@dataclass(frozen=True)
class AttachSettings:
    link: LinkAddress
    checkpoint: Path | None
    role: Role
    snapshot: Literal["latest", "best"]
    episodes: Annotated[int, Ge(0)] | None
    wait: bool
    rejoin: bool
    episodes_dir: Path
    output: Path | None
    dataset: Path | None
    seed: int
    task: Task
    units: UnitName | None
    start: Literal["policy", "home"]
    device: str = "cpu"
    console: ConsoleSettings = field(default_factory=ConsoleSettings)
    robot: HardwareSettings | None = None
    teleop: dict[str, Any] | None = None
    pictures: Path = Path("camera_check")
    scene: str | None = None
    homes_given: tuple[str, ...] = ()  # no key: the motors whose home is on the command line
    policy_changes: tuple[str, ...] = ()  # no key: the words that begin with `policy.`

    def __post_init__(self) -> None:
        if self.link.address and self.checkpoint:
            raise InputError("link.address and checkpoint both give a policy. Leave one out.")
        if self.link.address and self.device != "cpu":
            raise InputError(
                f"device={self.device} is for checkpoint=. With link.address the policy runs in "
                "the job, so set actors.device there."
            )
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

    def require_task(self) -> None:
        """Refuse to store episodes that do not say what is done, if the robot wants that said."""
        stores_a_task = self.output or (self.role == "record" and not self.link.address)
        wanted = self.robot and self.robot.requires_task and self.episodes != 0
        if stores_a_task and wanted and self.task.id in ("", DEFAULT_TASK.id):
            raise InputError(
                "task must say what is done in these episodes, such as "
                'task="Put the cube in the bin".'
            )
