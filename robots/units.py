"""The units of an arm's joints: their names, what values say of them, and converting them.

LeRobot's drivers give a joint in degrees from the middle of its calibrated range, or normalized,
with -100 and 100 at the ends of that range. A gripper goes from 0 to 100 either way.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np

from robots.errors import InputError
from robots.spec import STATE, Arrays, Feature, RobotSpec

type UnitName = Literal["degrees", "radians", "normalized"]
# For each motor, the degrees that a normalized 100 stands for. Negative where it is inverted.
type HalfRanges = Mapping[str, float]

SPELLING = {"degrees": "deg", "radians": "rad", "normalized": "normalized"}  # in a Feature
ANGLES = frozenset(SPELLING.values())
SERVO_TICKS = 4096  # to a turn of the Feetech and Dynamixel servos in LeRobot's arms
_FULL_SCALE = 100.0


@dataclass(frozen=True)
class UnitEvidence:
    """What one source says of the units."""

    owner: str
    possible: frozenset[str]  # empty when nothing can be told
    reason: str

    @classmethod
    def of_peak(cls, owner: str, peak: float) -> Self:
        """From the largest magnitude among the joints that are not grippers."""
        possible = []
        # The gaps between these ranges keep data of one kind from falling on both sides of a line.
        if 0 < peak <= math.tau:
            possible = ["radians"]
        elif 20 <= peak <= 110:  # a goal may overshoot the normalized range
            possible = ["degrees", "normalized"]
        elif 110 < peak <= 400:
            possible = ["degrees"]
        elif peak > 1500:
            possible = ["servo ticks"]
        return cls(owner, frozenset(possible), f"its values reach {peak:.4g}")

    def __str__(self) -> str:
        return f"{self.owner} is in {' or '.join(sorted(self.possible))} ({self.reason})"


def motor_name(feature_name: str) -> str:
    """The same across LeRobot's versions, where `main_gripper` became `gripper.pos`."""
    return feature_name.lower().removeprefix("main_").removesuffix(".pos")


def arm_joints(feature: Feature) -> np.ndarray:
    """`[n]` which elements are neither grippers nor wheels."""
    names = [name.lower() for name in feature.names or ("",) * feature.shape[0]]
    return np.array(["gripper" not in name and not name.endswith(".vel") for name in names])


def spell_units(feature: Feature, unit: str) -> tuple[str, ...]:
    """Each element's unit when the joints are in `unit`. That says nothing of a wheel's."""
    gripper = "rad" if unit == "radians" else "percent"
    names = feature.names or ("",) * feature.shape[0]
    return tuple(
        SPELLING[unit] if is_arm else "" if name.endswith(".vel") else gripper
        for name, is_arm in zip(names, arm_joints(feature), strict=True)
    )


def units_for(robot: Feature, unit: str) -> tuple[str, ...]:
    """Those of a robot's motors if its joints were in `unit`. Radians include the gripper."""
    pairs = zip(spell_units(robot, unit), robot.units or (), strict=True)
    return tuple(new if old in ANGLES or new == "rad" else old for new, old in pairs)


def unit_name(feature: Feature) -> str | None:
    """The `UnitName` that the feature states for all of the arm's joints, if there is one."""
    units = set(np.array(feature.units)[arm_joints(feature)]) if feature.units else set()
    return next((name for name, unit in SPELLING.items() if units in ({unit}, {name})), None)


def reads_its_joints(spec: RobotSpec) -> bool:
    """Whether `observation.state` holds just the joints that the action drives."""
    state, action = spec.observations.get(STATE), spec.action
    alike = state is not None and (state.shape, state.names) == (action.shape, action.names)
    return alike and not action.choices


def with_joint_units(spec: RobotSpec, units: tuple[str, ...] | None) -> RobotSpec:
    """`spec` with these units for its action, and for the readings of the same joints."""
    if units == spec.action.units:
        return spec
    observations = dict(spec.observations)
    if reads_its_joints(spec):
        observations[STATE] = replace(observations[STATE], units=units)
    return replace(spec, observations=observations, action=replace(spec.action, units=units))


@dataclass(frozen=True, eq=False)
class Conversion:
    """Joint values from one set of units to another, as LeRobot's motor bus scales them.

    Nothing is rounded to a servo's tick: the driver does that, once, when it sends a goal.
    """

    source: tuple[str, ...]
    target: tuple[str, ...]
    factors: np.ndarray  # [joints]
    # [joints] what the driver reads where each side has its zero
    source_zero: np.ndarray | float = 0.0
    target_zero: np.ndarray | float = 0.0

    @classmethod
    def between(
        cls,
        names: Sequence[str],
        source: Sequence[str],
        target: Sequence[str],
        half_ranges: HalfRanges,
    ) -> Self:
        half_ranges = {motor_name(name): half for name, half in half_ranges.items()}
        factors = np.ones(len(names))
        for joint, (name, old, new) in enumerate(zip(names, source, target, strict=True)):
            if old == new:
                continue
            if not {old, new} <= ANGLES:
                raise InputError(f"No calibration converts {name} from {old} to {new}.")
            half = half_ranges.get(motor_name(name), 0.0)
            if "normalized" in (old, new) and not half:
                raise InputError(f"The calibration has no range for {name}.")
            degrees = {"deg": 1.0, "rad": math.degrees(1), "normalized": half / _FULL_SCALE}
            factors[joint] = degrees[old] / degrees[new]
        return cls(tuple(source), tuple(target), factors)

    def __call__(self, values: np.ndarray) -> np.ndarray:
        """`[..., joints]`. A normalized value ends at the ends of the range, coming and going."""
        before, after = _ends(self.source, self.target), _ends(self.target, self.source)
        scaled = np.clip(values + self.source_zero, -before, before) * self.factors
        converted = np.clip(scaled, -after, after) - self.target_zero
        # The clip must not hide an infinite action from the guard.
        return np.where(np.isfinite(values), converted, values).astype(np.float32)

    def observation(self, observation: Arrays) -> Arrays:
        return {key: self(value) if key == STATE else value for key, value in observation.items()}

    def inverse(self) -> Self:
        zeros = self.target_zero, self.source_zero
        return type(self)(self.target, self.source, 1 / self.factors, *zeros)

    def less(self, offsets: np.ndarray) -> Self:
        """For a target that takes `offsets` from the driver's readings."""
        return replace(self, target_zero=offsets)

    def spec(self, spec: RobotSpec) -> RobotSpec:
        """`spec` with the units, bounds and step limits of its joints converted."""
        observations = dict(spec.observations)
        if STATE in observations:
            observations[STATE] = self._feature(observations[STATE])
        return replace(spec, observations=observations, action=self._feature(spec.action))

    def _feature(self, feature: Feature) -> Feature:
        feature = replace(feature, units=self.target)
        if feature.low or feature.high:
            ends = self(np.array(feature.bounds()))
            low, high = np.sort(ends, axis=0).tolist()  # an inverted joint swaps them
            feature = replace(feature, low=tuple(low), high=tuple(high))
        if feature.max_step:
            steps = np.abs(self.factors * feature.max_step)
            feature = replace(feature, max_step=tuple(steps.tolist()))
        return feature


def _ends(units: Sequence[str], others: Sequence[str]) -> np.ndarray:
    pairs = zip(units, others, strict=True)
    return np.array([_FULL_SCALE if a == "normalized" != b else np.inf for a, b in pairs])
