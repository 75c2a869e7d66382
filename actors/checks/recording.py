"""A recording replayed past the guard and the twin, with nothing moving."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from replay.datasets.dataset import Dataset
from replay.datasets.location import locate
from replay.datasets.matching import joints_only
from replay.datasets.reader import open_folder
from replay.datasets.units import judge_units, with_units
from robots.checks.device import calibrated_half_ranges
from robots.checks.findings import Findings
from robots.errors import InputError
from robots.hardware.device import Device
from robots.hardware.dry_run import DryRun, dry_run
from robots.hardware.settings import HardwareSettings
from robots.so101.identification import Fit, fit_stiffness
from robots.so101.kinematics import NAMES, UNITS
from robots.spec import STATE, Feature
from robots.units import Conversion, UnitName, arm_joints, motor_name, unit_name, units_for

type Episodes = Sequence[tuple[np.ndarray, np.ndarray]]  # goals and readings, each [T, motors]

_SO_ARMS = re.compile(r"so[-_]?10[01]|so_follower", re.IGNORECASE)  # in a robot's type
_FREEZES_SHOWN = 5
_NOTABLE_SHARE = 0.05
_UNDER_THE_TABLE = -0.005  # metres: more than the model's own error


@dataclass(frozen=True)
class Replay:
    """`recording` in the report. docs/check.md explains each figure."""

    frames: int
    units: str
    freezes: int
    clipped_share: float
    workspace_share: float
    lowest_point: float | None
    twin_error: float | None
    stiffness: float | None


def open_recording(path: Path, robot: HardwareSettings, chosen: bool) -> Dataset:
    """Its joints, in the robot's order. A robot that was not `chosen` is only an SO-101's."""
    dataset = open_folder(locate(path, videos=False))
    kind, action = dataset.spec.name, dataset.spec.action
    has_its_motors = set(map(motor_name, action.names or ())) == set(robot.motors)
    if not (chosen or (has_its_motors and (kind == "unknown" or _SO_ARMS.search(kind)))):
        raise InputError(f"{dataset.path} is of a {kind!a}, not one SO-101. Give robot=NAME.")
    return joints_only(dataset, _action(robot), f"the robot {robot.type}")


def replay_recording(
    dataset: Dataset, stated: UnitName | None, device: Device, findings: Findings
) -> Replay:
    robot = device.settings
    unit = _units(with_units(dataset, stated, "units") if stated else dataset, robot, findings)
    to_arm = _conversion(dataset, unit, robot)
    episodes = [(to_arm(e.actions), to_arm(e.observations[STATE])) for e in dataset.vector_episodes]
    fps = dataset.spec.fps or robot.fps
    guarded = dry_run(robot, device.servos.ranges(), episodes, fps)
    _tell_of_guard(guarded, dataset.frame_count, findings)
    fits = _fit_twins(episodes, fps, robot, findings)
    return Replay(
        dataset.frame_count,
        unit,
        len(guarded.freezes),
        float(guarded.clipped_share),
        float(guarded.workspace_share),
        guarded.lowest_point,
        twin_error=float(np.mean([fit.error for fit in fits])) if fits else None,
        stiffness=float(np.mean([fit.stiffness for fit in fits])) if fits else None,
    )


def _action(robot: HardwareSettings) -> Feature:
    units = tuple(motor.unit for motor in robot.motors.values())
    return Feature((len(units),), names=robot.features, units=units)


def _units(dataset: Dataset, robot: HardwareSettings, findings: Findings) -> str:
    """Nothing moves, so it may go by what the values only suggest."""
    evidence, arm = judge_units(dataset), _action(robot)
    if len(evidence.possible) == 1:
        findings.note(f"{evidence}.")
        (unit,) = evidence.possible
        if unit == "servo ticks":
            raise InputError(f"{evidence}, which no LeRobot driver gives.")
        return unit
    readings = np.concatenate([e.observations[STATE] for e in dataset.vector_episodes])
    peak = np.abs(readings[:, arm_joints(arm)]).max(initial=0)
    unit = unit_name(arm) or "degrees"
    if peak > 98:  # a normalized reading comes close to 100 when the arm rests, and cannot pass it
        unit = "degrees" if peak > 100.01 else "normalized"
    findings.warn(
        f"The units of {dataset.path} cannot be proven. Its readings reach {peak:.4g}, and are "
        f"replayed as {unit}.",
        "If that is wrong, state units=degrees or units=normalized.",
    )
    return unit


def _conversion(dataset: Dataset, unit: str, robot: HardwareSettings) -> Conversion:
    arm = _action(robot)
    assert arm.units
    half_ranges = calibrated_half_ranges(robot)
    to_arm = Conversion.between(robot.features, units_for(arm, unit), arm.units, half_ranges)
    # Only Greenroom's own recordings state a step limit, and only they can have the model's zero.
    has_drivers_zero = unit == "normalized" or dataset.spec.action.max_step is None
    return to_arm.less(robot.driver_offsets()) if has_drivers_zero else to_arm


def _tell_of_guard(guarded: DryRun, frames: int, findings: Findings) -> None:
    findings.note(
        f"Over its {frames:,} frames the guard would freeze {len(guarded.freezes)} times. Ranges "
        f"and step limits would change {guarded.clipped_share:.1%} of the goals, and the workspace "
        f"{guarded.workspace_share:.1%}."
    )
    if guarded.freezes:
        findings.warn(
            f"The guard would freeze at {'; '.join(guarded.freezes[:_FREEZES_SHOWN])}.",
            "If the arm was healthy then, change the key under robot.safety that is named.",
        )
    if guarded.clipped_share > _NOTABLE_SHARE:
        findings.warn(
            f"{guarded.clipped_share:.0%} of the goals are past a range or a step limit.",
            "Check the units and the calibration, or widen low, high or max_step in robot.motors.",
        )
    if guarded.lowest_point is not None and guarded.lowest_point < _UNDER_THE_TABLE:
        findings.warn(
            f"Its readings put the arm {-100 * guarded.lowest_point:.1f} cm under the table, so "
            "the joints' zeros are not the model's.",
            "Give this arm's calibration, and set each robot.motors.NAME.zero_offset.",
        )
    elif guarded.workspace_share > _NOTABLE_SHARE:
        findings.warn(
            f"{guarded.workspace_share:.0%} of the goals are outside the workspace.",
            "Widen robot.workspace, or check each robot.motors.NAME.zero_offset.",
        )


def _fit_twins(
    episodes: Episodes, fps: float, robot: HardwareSettings, findings: Findings
) -> list[Fit]:
    """One for each SO-101 in the robot that is in degrees."""
    fits, features, offsets = [], robot.features, robot.model_offsets()
    units = np.array(_action(robot).units)
    for side in ("", "left_", "right_") if _SO_ARMS.search(robot.type) else ():
        columns = [features.index(side + name) for name in NAMES if side + name in features]
        if tuple(units[columns]) != UNITS:
            continue
        own = [((g - offsets)[:, columns], (r - offsets)[:, columns]) for g, r in episodes]
        fits.append(fit := fit_stiffness(own, fps))
        findings.note(
            f"The twin follows the {side.replace('_', ' ')}arm best with robot.servo_stiffness="
            f"{fit.stiffness:g}, within {fit.error:.2f} degrees on average."
        )
    return fits
