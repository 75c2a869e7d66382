"""Catches data in different units or at different rates before it is mixed.

LeRobot's datasets do not say what their joints are measured in, so it is inferred from the
values. Only a clear conflict is refused.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np

from replay.datasets.dataset import Dataset
from replay.datasets.features import ACTION
from replay.datasets.matching import features_of
from robots.errors import InputError
from robots.spec import STATE, Feature, RobotSpec

# The words of data.units, and how a Feature spells them.
_SPELLING = {"degrees": "deg", "radians": "rad", "normalized": "normalized"}
_GRIPPER_UNIT = "percent"  # LeRobot's grippers go from 0 to 100 whatever the other joints use
_TICKS = 4096  # to a turn of the Feetech and Dynamixel servos in LeRobot's arms


@dataclass(frozen=True)
class _Verdict:
    owner: str
    possible: frozenset[str]  # empty when nothing can be told
    evidence: str

    def __str__(self) -> str:
        return f"{self.owner} is in {' or '.join(sorted(self.possible))} ({self.evidence})"


def with_units(dataset: Dataset, unit: str) -> Dataset:
    """`dataset` with its joints stated to be in `unit`, one of the words of data.units."""
    features = features_of(dataset.spec)
    for key in _joint_keys(dataset.spec):
        arm = _arm_joints(features[key])
        gripper = _SPELLING[unit] if unit == "radians" else _GRIPPER_UNIT
        units = tuple(_SPELLING[unit] if is_arm else gripper for is_arm in arm)
        recorded = features[key].units
        if recorded and _family(features[key]) not in (None, unit):
            raise InputError(
                f"data.units gives {unit} for {dataset.path}, which was recorded in "
                f"{list(recorded)}."
            )
        features[key] = replace(features[key], units=recorded or units)
    action = features.pop(ACTION)
    return replace(dataset, spec=replace(dataset.spec, observations=features, action=action))


def check_units(datasets: Sequence[Dataset], robot: RobotSpec | None) -> list[str]:
    """Refuse a conflict, and return warnings. The datasets are already in one layout."""
    specs = {str(dataset.path): dataset.spec for dataset in datasets}
    _compare_stated(specs | ({f"the robot {robot.name}": robot} if robot else {}))
    warnings = []
    for key in _joint_keys(datasets[0].spec):
        verdicts = [_judge(dataset, key) for dataset in datasets]
        if robot and (family := _family(features_of(robot)[key])):
            verdicts.append(_Verdict(f"the robot {robot.name}", frozenset([family]), "stated"))
        for one, other in combinations([v for v in verdicts if v.possible], 2):
            if not one.possible & other.possible:
                raise InputError(
                    f"The units of {key} differ: {one}, and {other}. Convert the data or use it "
                    "apart. If that reading is wrong, state each dataset's units, as in "
                    f"data.units=[{','.join(['degrees'] * len(datasets))}]."
                )
            if key == ACTION and len(one.possible) + len(other.possible) > 2:
                warnings.append(f"The units may differ: {one}, and {other}. State data.units.")
    if robot:
        warnings += [w for dataset in datasets if (w := _beyond_bounds(dataset, robot))]
    return warnings


def check_rates(datasets: Sequence[Dataset], robot: RobotSpec | None, allowed: bool) -> list[str]:
    rates = {str(dataset.path): dataset.spec.fps for dataset in datasets}
    rates |= {f"the robot {robot.name}": robot.fps} if robot else {}
    known = {owner: fps for owner, fps in rates.items() if fps}
    if not known or math.isclose(min(known.values()), max(known.values()), rel_tol=0.02):
        return []
    listed = "; ".join(f"{owner} is at {fps:g} fps" for owner, fps in known.items())
    problem = f"The rates differ, so the same actions move at different speeds: {listed}."
    if not allowed:
        raise InputError(f"{problem} Use one rate, or set data.allow_mixed_rates=true.")
    return [problem]


def _joint_keys(spec: RobotSpec) -> list[str]:
    if spec.action.choices:
        return []
    state = spec.observations.get(STATE)
    alike = state and (state.shape, state.names) == (spec.action.shape, spec.action.names)
    return [ACTION, STATE] if alike else [ACTION]


def _arm_joints(feature: Feature) -> np.ndarray:
    names = feature.names or ("",) * feature.shape[0]
    return np.array(["gripper" not in name.lower() for name in names])


def _family(feature: Feature) -> str | None:
    """The word of data.units for the stated units of the arm's joints, if there is one."""
    units = set(np.array(feature.units)[_arm_joints(feature)]) if feature.units else set()
    return next((word for word, unit in _SPELLING.items() if units in ({unit}, {word})), None)


def _compare_stated(specs: dict[str, RobotSpec]) -> None:
    for (owner, spec), (other_owner, other) in combinations(specs.items(), 2):
        for key, feature in features_of(spec).items():
            theirs = features_of(other)[key].units
            if feature.units and theirs and feature.units != theirs:
                raise InputError(
                    f"The units of {key} differ: {owner} has {list(feature.units)}, and "
                    f"{other_owner} has {list(theirs)}. Convert the data or use it apart."
                )


def _values(dataset: Dataset, key: str) -> np.ndarray:
    return np.concatenate(
        [e.actions if key == ACTION else e.observations[key] for e in dataset.vector_episodes]
    )


def _judge(dataset: Dataset, key: str) -> _Verdict:
    feature = features_of(dataset.spec)[key]

    def verdict(evidence: str, *possible: str | None) -> _Verdict:
        return _Verdict(str(dataset.path), frozenset(filter(None, possible)), evidence)

    if feature.units:
        return verdict("stated", _family(feature))
    peak = float(np.abs(_values(dataset, key)[:, _arm_joints(feature)]).max(initial=0))
    reach = f"its values reach {peak:.4g}"
    # The gaps between these ranges keep data of one kind from falling on both sides of a line.
    if 0 < peak <= 2 * math.pi:
        return verdict(reach, "radians")
    if 20 <= peak <= 100.01:
        if unit := _unit_of_ticks(dataset):
            return verdict("by the size of its servos' steps", unit)
        return verdict(reach, "degrees", "normalized")
    if 110 < peak <= 400:
        return verdict(reach, "degrees")
    if 100.01 < peak <= 110:  # a goal may overshoot the normalized range
        return verdict(reach, "degrees", "normalized")
    return verdict(reach, "servo ticks" if peak > 1500 else None)


def _unit_of_ticks(dataset: Dataset) -> str | None:
    """A servo tick is 360/4096 degrees on every joint, but 200/range when normalized."""
    if STATE not in _joint_keys(dataset.spec):
        return None
    steps = []
    for joint in _values(dataset, STATE)[:, _arm_joints(dataset.spec.observations[STATE])].T:
        gaps = np.diff(np.unique(joint).astype(np.float64))
        if len(gaps) >= 10 and gaps.min() > 0.04:
            multiples = (gaps / gaps.min())[gaps < 20 * gaps.min()]
            if np.abs(multiples - multiples.round()).max() < 0.05:
                steps.append(gaps.min())
    if len(steps) < 2:
        return None
    ticks = np.array(steps) * _TICKS / 360
    if np.abs(ticks / np.maximum(ticks.round(), 1) - 1).max() < 0.002:
        return "degrees"
    return "normalized" if np.ptp(ticks) > 0.01 else None


def _beyond_bounds(dataset: Dataset, robot: RobotSpec) -> str | None:
    low, high = robot.action.bounds()
    actions, margin = _values(dataset, ACTION), 0.05 * (high - low)
    share = ((actions < low - margin) | (actions > high + margin)).any(axis=1).mean()
    if share < 0.01:
        return None
    return (
        f"{share:.0%} of the actions in {dataset.path} are beyond the limits of the robot "
        f"{robot.name}. Are they in other units, or of another kind?"
    )
