"""Everything that is checked before a robot moves."""

from dataclasses import dataclass, field
from pathlib import Path

from actors.robot.card import PolicyCard
from greenroom.attach.cards import card_of
from greenroom.attach.device_checks import check_robot, check_teleoperator
from greenroom.attach.findings import Findings
from greenroom.attach.lerobot_checkpoint import lerobot_folder, read_card
from greenroom.attach.policy_checks import check_fit, check_policy
from greenroom.attach.settings import AttachSettings
from greenroom.checkpoints.loading import load_saved_policy
from greenroom_link.errors import LinkError
from robots.hardware.device import Device
from robots.hardware.judges import Judge
from robots.hardware.real_robot import build_judge, describe
from robots.hardware.teleop import Teleoperator
from robots.spec import RobotSpec


@dataclass
class Inspection:
    """The findings, and whatever could be built on the way. Nothing in it is connected."""

    findings: Findings = field(default_factory=Findings)
    judge: Judge | None = None
    spec: RobotSpec | None = None
    device: Device | None = None
    teleoperator: Teleoperator | None = None
    run_id: str | None = None


def inspect(settings: AttachSettings) -> Inspection:
    """Never waits for input, and never writes to a servo."""
    found = Inspection()
    findings, card = found.findings, None
    if robot := settings.robot:
        with findings.catching("Mend robot.judge."):
            found.judge = build_judge(robot)
            found.spec = describe(robot, found.judge)
        found.device = check_robot(robot, findings)
        if settings.teleop:
            found.teleoperator = check_teleoperator(settings.teleop, robot, findings)
    if settings.checkpoint:
        with findings.catching(
            "Give a run folder or a checkpoint that is whole, or copy it again."
        ):
            card = _saved_card(settings.checkpoint.expanduser(), settings.dataset, found.spec)
    elif settings.link.address:
        try:
            channel, welcome = settings.link.dial("describe", None)
        except (OSError, LinkError) as error:
            findings.error(
                f"The run at {settings.link.address} cannot be joined: {error}",
                "Start the run with link.port set, and use the address that it prints.",
            )
        else:
            channel.close()
            card, found.run_id = welcome.card, welcome.run_id
    if card:
        check_policy(card, settings.dataset, findings)
        if found.spec:
            check_fit(card, settings.role, found.spec, findings)
    return found


def _saved_card(path: Path, dataset: Path | None, robot: RobotSpec | None) -> PolicyCard:
    if folder := lerobot_folder(path):
        return read_card(folder, dataset, robot)
    saved = load_saved_policy(path)
    config = saved.origin.config
    device = config.get("learner", {}).get("device")
    return card_of(saved.snapshot, device, config.get("data", {}).get("paths", ()))
