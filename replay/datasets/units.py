"""Catches data in different units or at different rates before it is mixed.

LeRobot's datasets do not say what their joints are measured in, so it is inferred from the
values. Only a clear conflict is refused.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations

import numpy as np

from replay.datasets.dataset import Dataset
from replay.datasets.features import ACTION
from replay.datasets.matching import features_of
from robots.errors import InputError
from robots.spec import STATE, RobotSpec
from robots.units import (
    SERVO_TICKS,
    UnitEvidence,
    arm_joints,
    reads_its_joints,
    spell_units,
    unit_name,
)

_STATED = "stated"
_CONVERT = (
    "Convert the data with the calibration of the arm that recorded it, as in `greenroom dataset "
    "PATH to_units=degrees calibration=ARM.json output=NEW`, and train on NEW."
)


def with_units(dataset: Dataset, unit: str, key: str = "data.units") -> Dataset:
    """`dataset` with its joints stated to be in `unit`, by the setting `key`."""
    features = features_of(dataset.spec)
    for name in _joint_keys(dataset.spec):
        recorded = features[name].units
        if recorded and unit_name(features[name]) not in (None, unit):
            raise InputError(
                f"{key} gives {unit} for {dataset.path}, which was recorded in {list(recorded)}."
            )
        units = recorded or spell_units(features[name], unit)
        features[name] = replace(features[name], units=units)
    action = features.pop(ACTION)
    return replace(dataset, spec=replace(dataset.spec, observations=features, action=action))


def judge_units(dataset: Dataset) -> UnitEvidence:
    """What the action and the readings together say of the joints' units."""
    judged = [_judge(dataset, key) for key in _joint_keys(dataset.spec)]
    telling = sorted((e for e in judged if e.possible), key=lambda e: len(e.possible))
    if not telling or not all(telling[0].possible <= other.possible for other in telling):
        return UnitEvidence(str(dataset.path), frozenset(), "its values tell nothing")
    return telling[0]


def known_units(dataset: Dataset) -> tuple[str, ...] | None:
    """The action's units, if they are stated, or if it is an arm's and its values prove them.

    Small values prove nothing: they may be radians, steps or shares of a range.
    """
    action = dataset.spec.action
    names = action.names or ()
    is_arm = names and all(name.endswith(".pos") for name in names)
    if action.units or not is_arm:
        return action.units
    possible = judge_units(dataset).possible
    return spell_units(action, *possible) if possible in ({"degrees"}, {"normalized"}) else None


def check_units(datasets: Sequence[Dataset], robot: RobotSpec | None) -> list[str]:
    """Refuse a conflict, and return warnings. The datasets are already in one layout."""
    specs = {str(dataset.path): dataset.spec for dataset in datasets}
    _compare_stated(specs | ({f"the robot {robot.name}": robot} if robot else {}))
    warnings = []
    for key in _joint_keys(datasets[0].spec):
        verdicts = [_judge(dataset, key) for dataset in datasets]
        if robot and (name := unit_name(features_of(robot)[key])):
            verdicts.append(UnitEvidence(f"the robot {robot.name}", frozenset([name]), _STATED))
        for one, other in combinations([v for v in verdicts if v.possible], 2):
            if not one.possible & other.possible:
                raise InputError(
                    f"The units of {key} differ: {one}, and {other}. {_CONVERT} If that reading "
                    "is wrong, state each dataset's units, as in "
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
    return [ACTION, STATE] if reads_its_joints(spec) else [ACTION]


def _compare_stated(specs: dict[str, RobotSpec]) -> None:
    for (owner, spec), (other_owner, other) in combinations(specs.items(), 2):
        for key, feature in features_of(spec).items():
            theirs = features_of(other)[key].units
            if feature.units and theirs and feature.units != theirs:
                raise InputError(
                    f"The units of {key} differ: {owner} has {list(feature.units)}, and "
                    f"{other_owner} has {list(theirs)}. {_CONVERT}"
                )


def _values(dataset: Dataset, key: str) -> np.ndarray:
    return np.concatenate(
        [e.actions if key == ACTION else e.observations[key] for e in dataset.vector_episodes]
    )


def _judge(dataset: Dataset, key: str) -> UnitEvidence:
    feature, owner = features_of(dataset.spec)[key], str(dataset.path)
    if feature.units:
        return UnitEvidence(owner, frozenset(filter(None, [unit_name(feature)])), _STATED)
    peak = float(np.abs(_values(dataset, key)[:, arm_joints(feature)]).max(initial=0))
    evidence = UnitEvidence.of_peak(owner, peak)
    if len(evidence.possible) > 1 and (unit := _unit_of_ticks(dataset)):
        return UnitEvidence(owner, frozenset([unit]), "by the size of its servos' steps")
    return evidence


def _unit_of_ticks(dataset: Dataset) -> str | None:
    """A servo tick is 360/4096 degrees on every joint, but 200/range when normalized."""
    if STATE not in _joint_keys(dataset.spec):
        return None
    steps = []
    for joint in _values(dataset, STATE)[:, arm_joints(dataset.spec.observations[STATE])].T:
        gaps = np.diff(np.unique(joint).astype(np.float64))
        if len(gaps) >= 10 and gaps.min() > 0.04:
            multiples = (gaps / gaps.min())[gaps < 20 * gaps.min()]
            if np.abs(multiples - multiples.round()).max() < 0.05:
                steps.append(gaps.min())
    if len(steps) < 2:
        return None
    ticks = np.array(steps) * SERVO_TICKS / 360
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
