"""Whether a policy fits a robot."""

import math
from pathlib import Path

from actors.robot.card import PolicyCard
from actors.robot.protocol import Role
from greenroom.attach.cards import dataset_version
from greenroom.attach.findings import Findings
from robots.spec import IMAGE_PREFIX, Feature, RobotSpec

_ANOTHER = "Use a policy that was trained for this robot"


def check_policy(card: PolicyCard, dataset: Path | None, findings: Findings) -> None:
    """What can be said with no robot."""
    if card.missing_statistics:
        findings.error(
            f"The policy has no usable statistics for {', '.join(card.missing_statistics)}.",
            "Copy the whole checkpoint again, with its normaliser's files, or train it again.",
        )
    if card.device not in (None, "cpu"):
        findings.warn(
            f"The policy was trained on the device {card.device}, and runs here on cpu.",
            "Watch the share of late steps: it may be slower.",
        )
    versions = dict(card.datasets)
    if dataset:
        versions[str(dataset)] = dataset_version(dataset)
        if versions[str(dataset)] is None:
            findings.error(f"{dataset} has no readable meta/info.json.", "Check the key dataset.")
        if card.datasets and dataset.absolute().name not in {Path(n).name for n in card.datasets}:
            findings.warn(
                f"The policy learned from {', '.join(card.datasets)}, not the dataset {dataset}.",
                "Make sure that both have the same joints, cameras and units.",
            )
    for name, version in versions.items():
        if version and version < "v2.1":
            findings.warn(
                f"The dataset {name} is {version}, older than v2.1, when joints had other units.",
                "Compare its values with the robot's: `greenroom dataset` prints them.",
            )


def check_fit(card: PolicyCard, role: Role, robot: RobotSpec, findings: Findings) -> None:
    trained = card.spec
    if trained.action.shape != robot.action.shape or trained.action.choices:
        kind = "choices" if trained.action.choices else "elements"
        findings.error(
            f"The policy's action has {math.prod(trained.action.shape)} {kind}, and the robot has "
            f"{robot.action.shape[0]} motors.",
            f"{_ANOTHER}.",
        )
    else:
        _check_feature("action", trained.action, robot.action, findings)
    for key in card.needs(role):
        if key in robot.observations:
            _check_feature(key, trained.observations[key], robot.observations[key], findings)
        elif key.startswith(IMAGE_PREFIX):
            cameras = [
                k.removeprefix(IMAGE_PREFIX) for k in robot.observations if IMAGE_PREFIX in k
            ]
            name = key.removeprefix(IMAGE_PREFIX)
            findings.error(
                f"The policy needs camera {name}; the robot has {', '.join(cameras) or 'none'}.",
                f"Add robot.cameras.{name}, or give that name to the camera with the same view.",
            )
        else:
            findings.error(
                f"The policy needs {key}, which the robot does not give.",
                "Choose the robot.judge of the policy's task, which adds it.",
            )
    if not (trained.action.names and trained.action.units and all(trained.action.units)):
        findings.warn(
            "The policy does not say in full which joints it drives and in which units.",
            "Give dataset=PATH of its training data for the names, and check the units yourself.",
        )
    if trained.fps and robot.fps and not math.isclose(trained.fps, robot.fps, rel_tol=0.02):
        findings.warn(
            f"The policy was trained at a control rate of {trained.fps:g} Hz, and the robot "
            f"runs at {robot.fps:g} Hz.",
            f"Set robot.fps={trained.fps:g}.",
        )
    if trained.name and trained.name != robot.name:
        findings.warn(
            f"The policy was trained on {trained.name}, and this robot is {robot.name}.",
            "Stay by the stop key for its first episodes.",
        )


def _check_feature(key: str, trained: Feature, offered: Feature, findings: Findings) -> None:
    if trained.shape != offered.shape:
        remedy = f"{_ANOTHER}."
        if trained.is_image:
            camera = f"robot.cameras.{key.removeprefix(IMAGE_PREFIX)}"
            remedy = f"Set {camera}.height={trained.shape[0]} {camera}.width={trained.shape[1]}."
        findings.error(
            f"The policy's {key} has the size {list(trained.shape)}, and the robot's "
            f"{list(offered.shape)}.",
            remedy,
        )
        return
    if trained.names and offered.names and trained.names != offered.names:
        reordered = set(trained.names) == set(offered.names)
        findings.error(
            f"The policy's {key} has the names {', '.join(trained.names)}, and the robot's "
            f"{', '.join(offered.names)}.",
            "List robot.motors in the policy's order." if reordered else f"{_ANOTHER}.",
        )
    for ours, theirs in zip(trained.units or (), offered.units or (), strict=False):
        if ours and ours != theirs:
            findings.error(
                f"The policy's {key} has the unit {ours} where the robot's has {theirs}.",
                f"{_ANOTHER}, or change robot.options.use_degrees and robot.motors together.",
            )
            break
