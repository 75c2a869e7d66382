"""Whether a policy fits a robot, and runs as `attach` will run it."""

import math
import time
from pathlib import Path

import numpy as np

from actors.robot.card import PolicyCard, dataset_version
from actors.robot.protocol import Role
from actors.robot.source import RobotPolicy
from policies.snapshot import Snapshot
from robots.checks.findings import Findings
from robots.hardware.settings import HardwareSettings
from robots.spec import ENVIRONMENT_STATE, IMAGE_PREFIX, Feature, RobotSpec

_ANOTHER = "Use a policy that was trained for this robot"
_TWIN_TASKS = ("so101_reach", "so101_lift", "so101_place")


def check_policy(card: PolicyCard, dataset: Path | None, findings: Findings) -> None:
    """What can be said with no robot."""
    if card.missing_statistics:
        findings.error(
            f"The policy has no usable statistics for {', '.join(card.missing_statistics)}.",
            "Copy the whole checkpoint again, with its normaliser's files, or train it again.",
        )
    if card.device and card.device.partition(":")[0] != card.runs_on.partition(":")[0]:
        findings.warn(
            f"The policy was trained on the device {card.device}, and runs here on {card.runs_on}.",
            "It may be slower: watch the share of late steps, or set device (in a job, "
            "actors.device).",
        )
    if is_from_stiff_twin(card.spec):
        findings.warn(
            "The policy was trained on the first twin, whose servos were 55 to 160 times as stiff "
            "as an arm's. A real arm sags and lags, and such a policy mostly fails on it.",
            "Train it again, on the present twin.",
        )
    versions = dict(card.datasets)
    if dataset:
        versions[str(dataset)] = dataset_version(dataset)
        if versions[str(dataset)] is None:
            findings.error(f"{dataset} has no readable meta/info.json.", "Check the key dataset.")
        if card.datasets and not names_its_data(card, dataset):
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


def is_from_stiff_twin(spec: RobotSpec) -> bool:
    """That twin's tasks have the present one's names, but its elbow ended at 83.1 degrees."""
    highs = dict(zip(spec.action.names or (), spec.action.high or (), strict=False))
    elbow = highs.get("elbow_flex.pos", math.inf)
    return spec.name in _TWIN_TASKS and math.isclose(elbow, 83.1, abs_tol=1e-3)


def names_its_data(card: PolicyCard, dataset: Path) -> bool:
    """Whether `dataset` has the name of one that the policy learned from."""
    return dataset.absolute().name in {Path(name).name for name in card.datasets}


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
    if not trained.action.names:
        findings.warn(
            "The policy does not name its joints, so they are taken in the robot's order.",
            "Give dataset=PATH of its training data for the names.",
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


def check_step_limit(trained: RobotSpec, robot: RobotSpec, findings: Findings) -> None:
    """Both are in the robot's units. A soft servo pulls as hard as its goal is far away."""
    names, allowed = robot.action.names or (), robot.action.max_step or ()
    for name, used, limit in zip(names, trained.action.max_step or (), allowed, strict=False):
        if limit < 0.75 * used:
            findings.warn(
                f"The policy learned to set goals up to {used:.3g} from {name}, and the robot "
                f"allows {limit:.3g}. It will be slower and weaker than in training.",
                "Raise max_step under robot.motors, or train with the robot's.",
            )
            return


def check_zero(trained: RobotSpec, robot: HardwareSettings, findings: Findings) -> None:
    """No policy records its zero. The twin's tasks have the model's, on a real arm too."""
    does_a_twins_task = trained.name in _TWIN_TASKS or ENVIRONMENT_STATE in trained.observations
    from_lerobot = trained.action.max_step is None  # only Greenroom's robots state a step limit
    if (from_lerobot or not does_a_twins_task) and robot.driver_offsets().any():
        findings.warn(
            "With robot.zero=model the policy gets each angle less its zero_offset, and data that "
            "LeRobot or robot=so101 recorded has the calibration's zero.",
            "Set robot.zero=calibration, unless its data was recorded with robot.zero=model.",
        )
    elif trained.name in _TWIN_TASKS and robot.model_offsets().any():
        findings.warn(
            "The policy learned the twin's angles, and gets the calibration's.",
            "Set robot.zero=model.",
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
                f"{_ANOTHER}.",
            )
            break


def try_policy(
    snapshot: Snapshot, explores: bool, patience: float, findings: Findings, device: str = "cpu"
) -> None:
    """`patience` is the seconds that a robot waits for an action before it freezes."""
    try:
        policy = RobotPolicy(snapshot, device)
        actions, seconds = _ask(policy, explores)
        if seconds > patience:  # a first call also pays for torch's warming up
            actions, seconds = _ask(policy, explores)
    except Exception as error:  # a policy may be the user's own code
        findings.error(
            f"The policy cannot be run: {type(error).__name__}: {error}",
            "Install the policy's own code and packages here, or train it again.",
        )
        return
    shape = snapshot.spec.action.shape
    if actions.shape[1:] != shape or not len(actions) or not np.isfinite(actions).all():
        findings.error(
            f"The policy gives {np.array2string(actions[:1], precision=1)}, where an action is "
            f"{shape[0]} finite numbers.",
            "Use an earlier checkpoint, or train it again.",
        )
    if seconds > patience:
        findings.error(
            f"The policy takes {seconds:.2g} s to act, and the robot freezes after {patience:g} s.",
            "Raise robot.safety.action_timeout, or use a smaller policy.",
        )


def _ask(policy: RobotPolicy, explores: bool) -> tuple[np.ndarray, float]:
    history = (policy.history,) if policy.history > 1 else ()
    features = {key: policy.runner.snapshot.spec.observations[key] for key in policy.inputs}
    blank = {key: np.zeros((*history, *f.shape), f.dtype) for key, f in features.items()}
    began = time.monotonic()
    answer = policy.answer(0, blank, np.random.default_rng(0) if explores else None)
    return answer.actions, time.monotonic() - began
