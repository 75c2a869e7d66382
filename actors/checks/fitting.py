"""What it takes for a policy to drive a robot: a conversion of its units, and its own home."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from actors.checks.policy import check_fit, check_step_limit, check_zero, names_its_data
from actors.robot.card import PolicyCard
from actors.robot.settings import AttachSettings
from greenroom_link.frames import can_fit, describe_fit
from policies.snapshot import Snapshot
from replay.datasets.facts import DataFacts, read_facts
from replay.datasets.settings import DataSettings
from robots.checks.device import calibrated_half_ranges
from robots.checks.findings import Findings
from robots.checks.start_pose import starting_at
from robots.checks.units import conversion_for, policy_units
from robots.errors import InputError
from robots.hardware.settings import HardwareSettings
from robots.spec import ENVIRONMENT_STATE, IMAGE_PREFIX, RobotSpec
from robots.units import Conversion, unit_name, with_joint_units


@dataclass(frozen=True)
class CheckedPolicy:
    card: PolicyCard
    snapshot: Snapshot | None = None  # None if it cannot be loaded, or is a run's
    extent: np.ndarray | None = None  # [2, action] of its training actions, if it kept that


@dataclass(frozen=True)
class Fitting:
    robot: HardwareSettings  # with the policy's start as its home
    to_arm: Conversion | None = None  # from the policy's units, if they are not the arm's


def with_image_sizes(
    robot: HardwareSettings, card: PolicyCard, findings: Findings
) -> HardwareSettings:
    """Frames are brought down to the policy's sizes as they are read, before they go anywhere."""
    sizes = dict(robot.image_sizes)
    for name in robot.cameras:
        frame, wanted = robot.frame_shape(name), card.spec.observations.get(IMAGE_PREFIX + name)
        if wanted and wanted.shape != frame and can_fit(frame, wanted.shape):
            sizes.setdefault(name, (wanted.shape[0], wanted.shape[1]))
    for name, size in sizes.items():
        findings.note(f"The camera {name}: {describe_fit(robot.frame_shape(name), size)}.")
    return replace(robot, image_sizes=sizes)


def fit_policy(
    policy: CheckedPolicy, settings: AttachSettings, spec: RobotSpec, findings: Findings
) -> Fitting:
    """`spec` is that of `settings.robot`."""
    robot, card = settings.robot, policy.card
    assert robot
    if card.spec.action.shape != spec.action.shape or card.spec.action.choices:
        check_fit(card, settings.role, spec, findings)
        return Fitting(robot)

    facts = _given_facts(policy, settings.dataset, findings)
    trained = card.spec.action
    if not trained.units and facts and _is_its_data(facts, policy):
        trained = replace(trained, units=facts.units)
    units = spec.action.units
    units_matter = bool(trained.units or settings.units) or settings.role != "record"
    if units_matter:  # else a person drives, and nothing of the policy's is used
        units = policy_units(trained, settings.units, policy.extent, spec.action, findings)
    to_arm = None
    if units and units != spec.action.units:
        own = with_joint_units(card.spec, units)
        to_arm = conversion_for(own, spec, calibrated_half_ranges(robot), findings)
        if to_arm:
            _check_converting(policy, own, settings, spec, findings)
        if to_arm and "normalized" in units:  # which is of the calibrated range, whatever the zero
            to_arm = to_arm.less(robot.driver_offsets())
    if units and "normalized" not in units:
        check_zero(card.spec, robot, findings)
    # The joints' units have been judged, so the rest is compared as if they agreed.
    alike = replace(card, spec=with_joint_units(card.spec, spec.action.units))
    check_fit(alike, settings.role, spec, findings)
    if not (to_arm or units == spec.action.units):
        return Fitting(robot)
    check_step_limit(to_arm.spec(card.spec) if to_arm else card.spec, spec, findings)

    if settings.start == "home" or not units_matter:
        return Fitting(robot, to_arm)
    start = card.start or (facts.start if facts and facts.units in (None, units) else None)
    pose = np.array(start) if start and (len(start),) == spec.action.shape else None
    if pose is not None and to_arm:
        pose = to_arm(pose)
    return Fitting(starting_at(pose, robot, settings.homes_given, findings), to_arm)


def _given_facts(
    policy: CheckedPolicy, dataset: Path | None, findings: Findings
) -> DataFacts | None:
    card = policy.card
    if dataset is None or (card.start and card.spec.action.units):
        return None
    try:
        return read_facts(DataSettings((str(dataset),)), card.spec.action)
    except InputError as error:
        findings.warn(
            f"The dataset shows neither the policy's units nor its start. {error}",
            "Check the key dataset.",
        )
        return None


def _is_its_data(facts: DataFacts, policy: CheckedPolicy) -> bool:
    """Another recording, or a converted copy, says nothing of this policy's units."""
    same_values = policy.extent is not None and np.allclose(facts.extent, policy.extent, atol=1e-3)
    return same_values or names_its_data(policy.card, Path(facts.name))


def _check_converting(
    policy: CheckedPolicy,
    own: RobotSpec,
    settings: AttachSettings,
    robot: RobotSpec,
    findings: Findings,
) -> None:
    theirs, ours = (unit_name(replace(s.action, names=robot.action.names)) for s in (own, robot))
    findings.note(f"The policy is in {theirs}, and is converted to and from the arm's {ours}.")
    recorded = policy.card.spec.action.units
    if settings.link.address and settings.role != "evaluate" and not recorded:
        findings.error(
            f"With role={settings.role} the run would learn from this arm, but it does not record "
            f"that its policy is in {theirs}, so it could mix two units.",
            "Set role=evaluate, or start the run with data.units stated, on data in one unit.",
        )
    if ENVIRONMENT_STATE in policy.card.needs(settings.role) and ours != "degrees":
        findings.error(
            f"The policy reads {ENVIRONMENT_STATE}, which the judge would work out from readings "
            f"in {ours}. Only the joints are converted.",
            "Set robot.options.use_degrees=true, with robot.motors in degrees.",
        )
