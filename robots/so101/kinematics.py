"""The SO-101's joints, units and geometry, in numpy alone, for the twin and the real arm alike.

Readings are `[..., 6]` in LeRobot's units: degrees, and 0 to 100 for the gripper. Points are in
metres, with x forward, z up and the table at z = 0. The figures are from MuJoCo Menagerie's
`robotstudio_so101` (Apache-2.0).
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from robots.spec import Feature


@dataclass(frozen=True)
class Link:
    """A body that sits in its parent's frame and turns about its own z axis."""

    joint: str
    position: tuple[float, float, float]
    quaternion: tuple[float, float, float, float]  # w x y z, not normalised
    degrees: tuple[float, float]
    mass: float
    centre_of_mass: tuple[float, float, float]


# fmt: off
LINKS = (
    Link("shoulder_pan", (0.0388353, 0, 0.0624), (0, 0, -1, 0),
         (-110, 110), 0.100, (-0.0308, 0, -0.0253)),
    Link("shoulder_lift", (-0.0303992, -0.0182778, -0.0542), (1, -1, -1, -1),
         (-100, 100), 0.103, (-0.0898, -0.0084, 0.0184)),
    Link("elbow_flex", (-0.11257, -0.028, 0), (1, 0, 0, 1),
         (-96.8, 96.8), 0.104, (-0.0981, 0.0032, 0.0183)),
    Link("wrist_flex", (-0.1349, 0.0052, 0), (1, 0, 0, -1),
         (-95, 95), 0.079, (-0.0001, -0.0386, 0.0281)),
    Link("wrist_roll", (0, -0.0611, 0.0181), (0.0172091, -0.0172091, 0.706897, 0.706897),
         (-157.2, 162.8), 0.087, (0.0002, 0.0002, -0.0252)),
    Link("gripper", (0.0202, 0.0188, -0.0234), (1, 1, 0, 0),
         (-10, 100), 0.012, (-0.0016, -0.0300, 0.0193)),
)
# fmt: on
TOOL_POINT = (0.012, -0.000218, -0.098127)  # between the jaws, in the wrist_roll body

FPS = 30
JOINTS = tuple(link.joint for link in LINKS)
NAMES = tuple(f"{joint}.pos" for joint in JOINTS)
UNITS = ("deg",) * 5 + ("percent",)
LOW = np.array([link.degrees[0] for link in LINKS[:5]] + [0.0])
HIGH = np.array([link.degrees[1] for link in LINKS[:5]] + [100.0])
MAX_STEP = np.full(6, 20.0)  # a servo pulls with all its torque at a goal 21 degrees away
HOME = np.array([0.0, -45.0, 45.0, 0.0, 0.0, 30.0])

READINGS = Feature((6,), names=NAMES, units=UNITS)


@dataclass(frozen=True, eq=False)
class JointLimits:
    """The joints' ranges, and how far a goal may lie from the reading. Each is `[6]`."""

    low: np.ndarray
    high: np.ndarray
    max_step: np.ndarray

    @classmethod
    def of(cls, action: Feature) -> Self:
        return cls(np.array(action.low), np.array(action.high), np.array(action.max_step))

    def action(self) -> Feature:
        low, high, max_step = (tuple(v.tolist()) for v in (self.low, self.high, self.max_step))
        return Feature((6,), names=NAMES, units=UNITS, low=low, high=high, max_step=max_step)

    def apply(self, goals: np.ndarray, readings: np.ndarray) -> np.ndarray:
        """Goals within the joints' ranges and, above all, within one step of the readings."""
        goals = np.minimum(np.maximum(goals, self.low), self.high)
        return np.minimum(np.maximum(goals, readings - self.max_step), readings + self.max_step)


LIMITS = JointLimits(LOW, HIGH, MAX_STEP)
# Those of `twin_version=1`, whose elbow stops short.
LIMITS_V1 = JointLimits(LOW, np.r_[HIGH[:2], 83.1, HIGH[3:]], np.array([6.0] * 5 + [8.0]))

# Any range gives this scale but for its last bit, on which version 1's runs depend to resume.
_RADIANS = np.radians([*zip(LOW[:5], LIMITS_V1.high, strict=False), LINKS[5].degrees])
_RADIANS_PER_UNIT = (_RADIANS[:, 1] - _RADIANS[:, 0]) / (LIMITS_V1.high - LOW)
_RADIANS_AT_ZERO = np.array([0.0] * 5 + [_RADIANS[5, 0]])


def to_radians(readings: np.ndarray) -> np.ndarray:
    return readings * _RADIANS_PER_UNIT + _RADIANS_AT_ZERO


def to_readings(radians: np.ndarray) -> np.ndarray:
    return (radians - _RADIANS_AT_ZERO) / _RADIANS_PER_UNIT


def rotation_matrix(quaternions: np.ndarray) -> np.ndarray:
    """`[..., 3, 3]` from `[..., 4]`, w x y z."""
    unit = quaternions / np.linalg.norm(quaternions, axis=-1, keepdims=True)
    w, axis = unit[..., :1, None], unit[..., None, 1:]
    cross = np.cross(np.eye(3), axis)
    return np.eye(3) + 2 * w * cross + 2 * cross @ cross


def _mount(link: Link) -> np.ndarray:
    frame = np.eye(4)
    frame[:3, :3], frame[:3, 3] = rotation_matrix(np.array(link.quaternion)), link.position
    return frame


# A link's frame in its parent is fixed + cos(angle) * by_cosine + sin(angle) * by_sine.
_MOUNTS = np.array([_mount(link) for link in LINKS])  # [6, 4, 4]
_FIXED = _MOUNTS * [0, 0, 1, 1]
_BY_COSINE = _MOUNTS * [1, 1, 0, 0]
_BY_SINE = _MOUNTS[..., [1, 0, 2, 3]] * [1, -1, 0, 0]
_TOOL_MOUNT = np.eye(4)
_TOOL_MOUNT[:3, 3] = TOOL_POINT


def link_frames(readings: np.ndarray) -> list[np.ndarray]:
    """The frames of the five links up to wrist_roll and then of the tool, each `[..., 4, 4]`."""
    angles = to_radians(readings)[..., :5, None, None]
    local = _FIXED[:5] + np.cos(angles) * _BY_COSINE[:5] + np.sin(angles) * _BY_SINE[:5]
    frames = [local[..., 0, :, :]]
    for link in range(1, 5):
        frames.append(frames[-1] @ local[..., link, :, :])
    return [*frames, frames[-1] @ _TOOL_MOUNT]


def jaw_frame(readings: np.ndarray, hand: np.ndarray) -> np.ndarray:
    """`[..., 4, 4]` of the moving jaw, given the frame of wrist_roll."""
    angle = to_radians(readings)[..., 5, None, None]
    return hand @ (_FIXED[5] + np.cos(angle) * _BY_COSINE[5] + np.sin(angle) * _BY_SINE[5])


def tool_point(readings: np.ndarray) -> np.ndarray:
    """`[..., 3]`"""
    return link_frames(readings)[-1][..., :3, 3]


# Lift, elbow and wrist move the arm in one upright plane, whose points are written here as
# reach + i * height. Each of them turns what follows it clockwise.
PAN_AXIS = np.array(LINKS[0].position[:2])
SHOULDER, _ELBOW, _WRIST, _, _TOOL = (
    complex(frame[0, 3] - PAN_AXIS[0], frame[2, 3]) for frame in link_frames(np.zeros(6))[1:]
)
_UPPER_ARM, _FOREARM, _HAND = _ELBOW - SHOULDER, _WRIST - _ELBOW, _TOOL - _WRIST


def pan_and_reach(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The shoulder_pan, in degrees, whose plane holds each point, and how far out the point is.

    Where the arm cannot turn to face a point it bends over backwards, and the reach is negative.
    """
    x, y = points[..., 0] - PAN_AXIS[0], points[..., 1] - PAN_AXIS[1]
    side = np.where(np.abs(np.arctan2(y, x)) <= _RADIANS[0, 1], 1.0, -1.0)
    return -np.degrees(np.arctan2(side * y, side * x)), side * np.hypot(x, y)


def solve_arm(
    points: np.ndarray, pitch: np.ndarray, limits: JointLimits = LIMITS
) -> tuple[np.ndarray, np.ndarray]:
    """Pan, lift, elbow and wrist flex `[..., 4]` that put the tool at `points`, and if they do.

    `pitch` is how far the hand points down, in degrees. The answer holds to 1 mm with the wrist
    unrolled.
    """
    pan, reach = pan_and_reach(points)
    hand = _HAND * np.exp(-1j * np.radians(pitch))
    to_wrist = reach + 1j * points[..., 2] - hand - SHOULDER
    upper, fore = abs(_UPPER_ARM), abs(_FOREARM)
    cosine = (np.abs(to_wrist) ** 2 - upper**2 - fore**2) / (2 * upper * fore)
    elbow = np.arccos(np.clip(cosine, -1, 1)) + np.angle(_FOREARM / _UPPER_ARM)
    lift = np.angle((_UPPER_ARM + _FOREARM * np.exp(-1j * elbow)) * to_wrist.conj(), deg=True)
    elbow = np.degrees(elbow)
    joints = np.stack(np.broadcast_arrays(pan, lift, elbow, pitch - lift - elbow), axis=-1)
    in_range = ((joints >= limits.low[:4]) & (joints <= limits.high[:4])).all(axis=-1)
    return joints, in_range & (np.abs(cosine) <= 1)


def _first_moments() -> np.ndarray:
    """`[3]` kg m in the plane, of what lift, elbow and wrist each turn before the next joint."""
    *links, _ = link_frames(HOME * [0, 0, 0, 0, 0, 1])
    frames = [*links, jaw_frame(HOME, links[-1])]
    centres = np.array(
        [f @ (*link.centre_of_mass, 1) for f, link in zip(frames, LINKS, strict=True)]
    )
    places, masses = (
        centres[:, 0] - PAN_AXIS[0] + 1j * centres[:, 2],
        np.array([link.mass for link in LINKS]),
    )
    return np.array(
        [
            masses[1] * (places[1] - SHOULDER) + masses[2:].sum() * _UPPER_ARM,
            masses[2] * (places[2] - _ELBOW) + masses[3:].sum() * _FOREARM,
            masses[3:] @ (places[3:] - _WRIST),
        ]
    )


_WEIGHT_MOMENTS = 9.81 * _first_moments()


def gravity_torques(readings: np.ndarray) -> np.ndarray:
    """`[..., 6]` N m with which each servo must pull to hold the arm's own weight."""
    slopes = np.cumsum(np.radians(readings[..., 1:4]), axis=-1)
    levers = (_WEIGHT_MOMENTS * np.exp(-1j * slopes)).real
    torques = np.zeros(readings.shape)
    torques[..., 3:0:-1] = -np.cumsum(levers[..., ::-1], axis=-1)
    return torques
