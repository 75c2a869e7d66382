"""Scripted experts for the lift and place tasks."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from annotated_types import Gt, Le

from robots.expert import Expert
from robots.so101.kinematics import link_frames, pan_and_reach, solve_arm, tool_point
from robots.so101.lift import CUBE, CUBE_HALF_SIZE, TOOL, TOOL_TO_CUBE, TWIST
from robots.so101.place import CUBE_TO_BIN
from robots.so101.props import CUBE_SIZE
from robots.so101.steering import Steering
from robots.spec import ENVIRONMENT_STATE, STATE, Arrays, RobotSpec

_HOVER = 0.04  # metres above the cube's centre, which clears its top
_METRES_A_PERCENT = 0.00144  # between the jaws
_OVER_THE_BIN = 0.1


@dataclass(frozen=True)
class _Aims:
    """Where the expert aims. A soft servo stops short of its goal, so it must aim further."""

    depth: float  # metres under the cube's centre
    rise: float  # metres above the tool, with the cube held...
    carry: float  # ...up to this height
    shut: float  # percent
    jaw_step: float  # percent from the reading


_SOFT = _Aims(depth=0.005, rise=0.08, carry=0.15, shut=2.0, jaw_step=14.0)
_STIFF = _Aims(depth=0.0, rise=0.05, carry=0.13, shut=8.0, jaw_step=7.0)  # for twin_version=1


@dataclass(frozen=True)
class _Approach:
    open: float  # percent; the cube stops the jaws at 17.5
    clearance: float  # metres by which the open hand aims beside the cube
    funnel: tuple[float, float]  # metres aside at which it starts to descend, and is down
    twist: float  # metres aside that a degree of twist counts as
    diagonal: float  # percent by which a cube held at its corners keeps the jaws wider


_EXACT = _Approach(open=36.0, clearance=0.007, funnel=(0.025, 0.007), twist=0.0003, diagonal=0.0)
_TOLERANT = _Approach(open=50.0, clearance=0.016, funnel=(0.035, 0.014), twist=0.0, diagonal=10.5)
# The rest is the tolerant expert's alone.
_ROOM = (-0.017, -0.01)  # as `funnel`, towards the moving jaw
# Metres above at which it starts to close, and does, lined up or not. So a hand that has come
# down on the cube's top shuts on nothing and starts over, where it would have stayed for good.
_SNATCH = (0.027, 0.021)
_TURN = 6.0  # degrees, the most that the wrist turns in a step


class LiftExpert(Expert):
    """Hover, descend, close, raise.

    The phases are weights read from the present state, and fade into each other. So the expert
    starts over by itself after a miss, and its actions have no jumps for a network to blur.
    """

    def __init__(
        self, spec: RobotSpec, pace: Annotated[float, Gt(0), Le(1)] = 0.9, tolerant: bool = False
    ) -> None:
        """`pace` is the share of the largest step that it takes.

        `tolerant` suits a student that sees the cube only roughly: the hand opens wider, and
        nothing waits for the wrist to turn.
        """
        super().__init__(spec)
        self._pace, self._tolerant = pace, tolerant
        # The thresholds are for the usual cube, so the readings are shifted to look like its.
        self._larger = (spec.setup or {}).get("cube_size", CUBE_SIZE) - CUBE_SIZE
        self._steering = Steering(spec, gain=1.5)
        self._aims = _STIFF if self._steering.stiff else _SOFT

    def act(self, observation: Arrays) -> np.ndarray:
        aims, approach = self._aims, _TOLERANT if self._tolerant else _EXACT
        readings = observation[STATE].astype(float)
        environment = observation[ENVIRONMENT_STATE].astype(float)
        cube, tool, way = environment[:, CUBE], environment[:, TOOL], environment[:, TOOL_TO_CUBE]
        twist, opening = environment[:, TWIST], readings[:, 5] - self._larger / _METRES_A_PERCENT
        # The fixed jaw passes within 5 mm of a centred cube, so an open hand aims to its side.
        across_jaws = link_frames(readings)[-1][:, :3, 0]
        beside = self._larger / 2 + approach.clearance * _ramp(opening, 20, approach.open - 4)
        way = way - beside[:, None] * across_jaws
        aside, above = np.hypot(way[:, 0], way[:, 1]), -way[:, 2]
        distance = np.hypot(aside, above)

        around = _ramp(aside, 0.018, 0.012) * _ramp(above, 0.018, 0.01) * _ramp(opening, 11, 14)
        risen = cube[:, 2] - CUBE_HALF_SIZE - self._larger / 2
        lifted = _ramp(risen, 0.005, 0.012) * _ramp(distance, 0.03, 0.024)
        closing = np.maximum(around, lifted)
        gripped = opening - approach.diagonal * np.abs(np.sin(np.radians(2 * twist)))
        holding = np.maximum(around * _ramp(gripped, 21, 18.5), lifted)
        off = aside + approach.twist * np.abs(twist)
        lined_up = _ramp(off, *approach.funnel) * _ramp(opening, 20, 28)
        if self._tolerant:
            # Or the fixed jaw would come down on the cube, and stick there.
            lined_up *= _ramp((way * across_jaws)[:, :2].sum(axis=1), *_ROOM)
            near = _ramp(above, *_SNATCH) * _ramp(aside, 0.04, 0.03)
            closing = np.maximum(closing, near * _ramp(opening, 11, 14))
        descending = np.maximum(lined_up, around)
        # Beside the cube, the hand first goes up: moving across would push the cube away.
        crossing = np.maximum(_ramp(above, 0.012, 0.028), _ramp(aside, 0.02, 0.012))
        crossing = np.maximum(crossing, _ramp(aside, 0.05, 0.08)) * (1 - holding)

        point = tool + crossing[:, None] * way
        height = cube[:, 2] + _HOVER * (1 - descending) - aims.depth * descending
        point[:, 2] = height + holding * (np.minimum(tool[:, 2] + aims.rise, aims.carry) - height)
        point, closing, holding = self._deliver(environment, point, closing, holding)
        turn = twist * (1 - holding)
        targets = _pose_for(point, roll=readings[:, 4] + turn)
        apart = slice(4 if self._tolerant else 5, None)  # joints that do not set the others' pace
        targets[:, apart] = readings[:, apart]
        goals = self._steering.towards(targets, readings, self._pace)
        if self._tolerant:  # with no jump at 45 degrees, where either way will do
            goals[:, 4] = readings[:, 4] + _TURN * np.clip(
                2.5 * np.sin(np.radians(4 * turn)), -1, 1
            )
        jaws = approach.open + closing * (aims.shut - approach.open)
        goals[:, 5] = readings[:, 5] + np.clip(jaws - opening, -aims.jaw_step, aims.jaw_step)
        return goals.astype(np.float32)

    def _deliver(
        self, environment: np.ndarray, point: np.ndarray, closing: np.ndarray, holding: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """What follows the lift changes where the tool goes, the jaws, and the wrist's lock."""
        return point, closing, holding


class PlaceExpert(LiftExpert):
    """Lifts, carries the cube over the bin, lets it fall, and stays there."""

    def _deliver(
        self, environment: np.ndarray, point: np.ndarray, closing: np.ndarray, holding: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        cube, tool, way = environment[:, CUBE], environment[:, TOOL], environment[:, CUBE_TO_BIN]
        inside = _ramp(np.abs(way).max(axis=1), 0.05, 0.04) * _ramp(cube[:, 2], 0.06, 0.05)
        done = np.maximum(_ramp(np.hypot(*way.T), 0.025, 0.012), inside)
        carrying = np.maximum(holding * _ramp(cube[:, 2], 0.04, 0.07), done)
        grip = (1 - inside)[:, None] * (tool - cube)[:, :2]
        over = np.column_stack((cube[:, :2] + way + grip, np.full(len(way), _OVER_THE_BIN)))
        point = point + carrying[:, None] * (over - point)
        return point, closing * (1 - done), np.maximum(holding, done)


def _ramp(value: np.ndarray, zero: float, one: float) -> np.ndarray:
    return np.clip((value - zero) / (one - zero), 0, 1)


def _pose_for(points: np.ndarray, roll: np.ndarray) -> np.ndarray:
    """Readings `[B, 6]` with the hand straight down, or tilted to go high or far."""
    _, reach = pan_and_reach(points)
    pitch = 90 - 35 * _ramp(points[:, 2], 0.05, 0.13) - 55 * _ramp(reach, 0.25, 0.4)
    pose = np.zeros((len(points), 6))
    pose[:, 4] = roll
    pose[:, :4], _ = solve_arm(points, pitch)
    # The tool point lies off the wrist's axis, so rolling moves it: aim again for the miss.
    pose[:, :4], _ = solve_arm(2 * points - tool_point(pose), pitch)
    return pose
