"""A dataset's joints in other units."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from replay.datasets.dataset import Dataset
from replay.datasets.units import known_units
from replay.episode import converted_episode
from robots.errors import InputError
from robots.hardware.calibration import half_range, read_calibration
from robots.spec import STATE
from robots.units import (
    Conversion,
    HalfRanges,
    UnitName,
    reads_its_joints,
    unit_name,
    units_for,
    with_joint_units,
)

# The servos of the robot types that LeRobot writes into a dataset.
_FEETECH = re.compile(r"so[-_]?10[01]|so_follower|lekiwi", re.IGNORECASE)
_DYNAMIXEL = re.compile(r"koch|omx", re.IGNORECASE)


def converted_dataset(dataset: Dataset, units: tuple[str, ...], half_ranges: HalfRanges) -> Dataset:
    """`dataset`, whose action states its units, with its goals and readings in `units`."""
    action, state = dataset.spec.action, dataset.spec.observations.get(STATE)
    assert action.units
    if not action.names:
        raise InputError(f"{dataset.path} does not name its joints, so no calibration fits them.")
    if state and not (reads_its_joints(dataset.spec) and state.units in (None, action.units)):
        raise InputError(
            f"{STATE} in {dataset.path} does not hold just the action's joints, in its units, so "
            "the two cannot be converted alike."
        )
    conversion = Conversion.between(action.names, action.units, units, half_ranges)
    episodes = [converted_episode(episode, conversion) for episode in dataset.vector_episodes]
    return replace(dataset, spec=conversion.spec(dataset.spec), vector_episodes=episodes)


def in_units(dataset: Dataset, unit: UnitName, calibrations: Sequence[Path]) -> Dataset:
    """For the `dataset` command, whose keys its errors name."""
    if not (units := known_units(dataset)):
        raise InputError(
            f"{dataset.path} does not record its units, and its values do not prove them. State "
            "them: units=normalized for -100 to 100, or units=degrees."
        )
    dataset = replace(dataset, spec=with_joint_units(dataset.spec, units))
    if not calibrations and unit_name(dataset.spec.action) != unit:
        raise InputError(
            f"to_units={unit} needs calibration=FILE.json, of the follower arm that recorded it."
        )
    wanted = units_for(dataset.spec.action, unit)
    return converted_dataset(dataset, wanted, _half_ranges(calibrations, dataset.spec.name))


def _half_ranges(paths: Sequence[Path], robot_type: str) -> HalfRanges:
    found, feetech = {}, bool(_FEETECH.search(robot_type))
    for path in paths:
        # LeRobot keeps two arms' files as ID_left.json and ID_right.json.
        side = f"{path.stem.rpartition('_')[2]}_" if len(paths) > 1 else ""
        if side not in ("", "left_", "right_"):
            raise InputError(f"calibration has {path}. Two files must end in _left and _right.")
        for name, motor in read_calibration(path).items():
            if motor.drive_mode and not (feetech or _DYNAMIXEL.search(robot_type)):
                raise InputError(
                    f"{path} inverts {name!a}, and it is not known whether the driver or the servo "
                    f"of a {robot_type!a} does that. Correct robot_type in meta/info.json."
                )
            found[side + name] = half_range(motor, inverts=feetech)
    return found
