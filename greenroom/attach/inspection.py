"""Everything that is checked before a robot moves."""

import math
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from actors.checks.fitting import CheckedPolicy, fit_policy, with_image_sizes
from actors.checks.policy import check_policy, try_policy
from actors.robot.card import PolicyCard
from actors.robot.settings import AttachSettings
from actors.robot.source import ConvertedSource, Source
from greenroom.checkpoints.lerobot import action_extent, lerobot_folder, read_card
from greenroom.checkpoints.loading import load_saved_policy
from greenroom.config.compose import robot_section
from greenroom.planning.checks import require_devices
from greenroom.planning.provenance import with_provenance
from greenroom_link.errors import LinkError
from policies.snapshot import Snapshot
from replay.episode import Episode, converted_episode
from robots.checks.device import check_robot, check_teleoperator
from robots.checks.findings import Findings
from robots.checks.ports import with_stand_in_ports
from robots.hardware.device import Device
from robots.hardware.judges import Judge
from robots.hardware.real_robot import build_judge, describe
from robots.hardware.teleop import Teleoperator
from robots.paths import user_path
from robots.so101.kinematics import JOINTS
from robots.spec import RobotSpec
from robots.units import Conversion, with_joint_units

_USUAL_SCENE = "so101_lift_camera"


@dataclass
class Inspection:
    """The findings, and whatever could be built on the way. Nothing in it is connected."""

    findings: Findings = field(default_factory=Findings)
    judge: Judge | None = None
    spec: RobotSpec | None = None
    device: Device | None = None  # its settings have the policy's start as their home
    teleoperator: Teleoperator | None = None
    run_id: str | None = None
    snapshot: Snapshot | None = None  # the very one that was checked: a run's newest may change
    to_arm: Conversion | None = None  # from the policy's units, if they are not the arm's
    to_run: Conversion | None = None  # to those that a linked run records, if they are not
    trained_on: dict[str, Any] | None = None  # the `robot` section of a checkpoint's own run

    def twin_to_aim_by(self, scene: str | None) -> dict[str, Any] | None:
        """The config of `scene`, or else of the policy's twin. None for any robot but an SO-101."""
        if not (self.device and self.device.cameras and (*self.device.settings.motors,) == JOINTS):
            return None
        own = self.trained_on
        if not scene and own and own.get("cameras") and "looks" in own:
            return own
        return robot_section(scene or _USUAL_SCENE)

    def in_arm_units(self, source: Source) -> Source:
        return ConvertedSource(source, self.to_arm) if self.to_arm else source

    def spec_for_run(self) -> RobotSpec:
        assert self.spec
        return self.to_run.spec(self.spec) if self.to_run else self.spec

    def episode_for_run(self, episode: Episode) -> Episode:
        return converted_episode(episode, self.to_run) if self.to_run else episode


def inspect(settings: AttachSettings, needs_port: bool = True) -> Inspection:
    """Never waits for input, and never writes to a servo."""
    require_devices({"device": settings.device})
    found = Inspection()
    findings, robot = found.findings, settings.robot
    if robot:
        with findings.catching("Mend robot.judge."):
            found.judge = build_judge(robot)
            found.spec = describe(robot, found.judge)
    if policy := _find_policy(settings, found):
        found.snapshot = policy.snapshot
        check_policy(policy.card, settings.dataset, findings)
        if robot and found.judge:
            robot = with_image_sizes(robot, policy.card, findings)
            found.spec = describe(robot, found.judge)
            fitting = fit_policy(policy, replace(settings, robot=robot), found.spec, findings)
            robot, found.to_arm = fitting.robot, fitting.to_arm
            if found.run_id and fitting.to_arm and policy.card.spec.action.units:
                found.to_run = fitting.to_arm.inverse()
    if robot:
        found.device = check_robot(robot, findings, needs_port)
        if settings.teleop:
            needs_port = needs_port or with_stand_in_ports(robot) == robot  # the robot has its own
            found.teleoperator = check_teleoperator(settings.teleop, robot, findings, needs_port)
    return found


def _find_policy(settings: AttachSettings, found: Inspection) -> CheckedPolicy | None:
    findings = found.findings
    if settings.checkpoint:
        with findings.catching(
            "Give a run folder or a checkpoint that is whole, or copy it again."
        ):
            return _check_checkpoint(user_path(settings.checkpoint), settings, found)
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
            found.run_id = welcome.run_id
            return CheckedPolicy(welcome.card)
    return None


def _check_checkpoint(path: Path, settings: AttachSettings, found: Inspection) -> CheckedPolicy:
    """Raises InputError if not even a description of the policy can be read."""
    findings = found.findings
    if folder := lerobot_folder(path):
        policy = CheckedPolicy(read_card(folder, settings.dataset), extent=action_extent(folder))
        with findings.catching("Use a policy that Greenroom runs. See docs/lerobot-policies.md."):
            if not policy.card.missing_statistics:  # which has an error of its own
                saved = with_provenance(load_saved_policy(folder, settings.policy_changes))
                spec = with_joint_units(policy.card.spec, saved.snapshot.spec.action.units)
                inputs = saved.snapshot.inputs  # the card's, after policy.rename
                features = dict(zip(inputs, spec.observations.values(), strict=True))
                spec = replace(spec, observations=features)
                card = replace(policy.card, spec=spec, inputs=inputs, start=saved.origin.start)
                policy = replace(policy, card=card, snapshot=saved.snapshot)
    else:
        saved = with_provenance(load_saved_policy(path, settings.policy_changes))
        origin, found.trained_on = saved.origin, saved.origin.config.get("robot")
        card = PolicyCard.of(saved.snapshot, origin.config, origin.start, origin.device)
        policy = CheckedPolicy(card, saved.snapshot)
    if policy.snapshot and not policy.card.missing_statistics:
        patience = settings.robot.safety.action_timeout if settings.robot else math.inf
        try_policy(policy.snapshot, settings.role == "collect", patience, findings, settings.device)
    return replace(policy, card=replace(policy.card, runs_on=settings.device))
