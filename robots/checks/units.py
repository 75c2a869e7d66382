"""Which units a policy is in, and how it reaches an arm in others. Nothing here is guessed."""

from dataclasses import replace

import numpy as np

from robots.checks.findings import Findings
from robots.errors import InputError
from robots.spec import STATE, Feature, RobotSpec
from robots.units import (
    ANGLES,
    SPELLING,
    Conversion,
    HalfRanges,
    UnitEvidence,
    UnitName,
    arm_joints,
    unit_name,
    units_for,
)

STATE_THEM = (
    "State them: units=normalized for -100 to 100, as LeRobot records with use_degrees=false, or "
    "units=degrees."
)
_OVERSHOOT = 45.0  # degrees by which another arm's goals may pass this one's limits


def policy_units(
    trained: Feature,
    stated: UnitName | None,
    extent: np.ndarray | None,
    robot: Feature,
    findings: Findings,
) -> tuple[str, ...] | None:
    """For each motor of `robot`, or None after an error. `extent` is of its training actions."""
    assert robot.units
    # With no names to go by, a gripper's unit was stored as that of the other joints.
    named = replace(trained, names=trained.names or robot.names)
    recorded = unit_name(named) if trained.units else None
    if trained.units and stated and recorded not in (None, stated):
        findings.error(
            f"units={stated}, but the policy is known to be in {recorded}.", "Leave units out."
        )
        return None
    if trained.units and (trained.names or not recorded):
        return tuple(own or its for own, its in zip(trained.units, robot.units, strict=True))
    if not ANGLES & set(robot.units):
        findings.warn("The policy does not say its units.", "Compare them with robot.motors.")
        return robot.units
    unit = recorded or _stated_or_proven(stated, extent, robot, findings)
    return units_for(robot, unit) if unit else None


def conversion_for(
    policy: RobotSpec, robot: RobotSpec, half_ranges: HalfRanges, findings: Findings
) -> Conversion | None:
    """From the policy's units to the robot's, which differ."""
    source, target = policy.action.units, robot.action.units
    assert source and target and robot.action.names
    try:
        read = policy.observations[STATE].units if STATE in policy.observations else None
        if read not in (None, source):
            raise InputError("Its readings are in other units than its goals.")
        return Conversion.between(robot.action.names, source, target, half_ranges)
    except InputError as error:
        own, its = next(pair for pair in zip(source, target, strict=True) if len(set(pair)) > 1)
        findings.error(
            f"The policy's action has the unit {own} where the robot's has {its}. {error}",
            "Use a policy that was trained for this robot, and give robot.id of a calibrated arm.",
        )
        return None


def _stated_or_proven(
    stated: UnitName | None, extent: np.ndarray | None, robot: Feature, findings: Findings
) -> str | None:
    evidence = UnitEvidence("it", frozenset(), "it kept no range of its actions")
    if extent is not None:
        peak = np.abs(extent[:, arm_joints(robot)]).max(initial=0)
        evidence = UnitEvidence.of_peak("it", float(peak))
    if stated and evidence.possible and stated not in evidence.possible:
        findings.error(
            f"units={stated}, but by the policy's statistics {evidence}.",
            "Correct units, or use a policy that was trained for this robot.",
        )
    elif stated:
        return stated
    elif evidence.possible and evidence.possible.isdisjoint({"degrees", "normalized"}):
        (seeming,) = evidence.possible
        findings.error(
            f"By its statistics, the policy's action has the unit {SPELLING.get(seeming, seeming)} "
            f"where the robot's has {SPELLING.get(unit_name(robot) or '', 'another')} "
            f"({evidence.reason}).",
            "Use a policy that was trained for this robot, or state units=radians if it is so.",
        )
    elif evidence.possible == {"degrees"} and extent is not None:
        if _within_reach(extent, robot):
            return "degrees"
        findings.error(
            "The policy's units are not recorded. Its goals lie far beyond this arm's limits, as "
            "do those of an old LeRobot, whose degrees had another zero.",
            "Train on data recorded anew. If its zero is this arm's, state units=degrees.",
        )
    else:
        findings.error(
            f"The policy's units are not recorded, and cannot be proven: {evidence.reason}.",
            f"{STATE_THEM} Its training data may show them: give dataset=PATH.",
        )
    return None


def _within_reach(extent: np.ndarray, robot: Feature) -> bool:
    low, high = robot.bounds()
    within = (extent[0] > low - _OVERSHOOT) & (extent[1] < high + _OVERSHOOT)
    return bool(within[np.equal(robot.units or (), "deg")].all())
