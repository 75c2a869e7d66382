"""The reach task, as functions of the joint readings alone, for the twin and the real arm."""

import numpy as np

from robots.errors import InputError
from robots.seeds import derive_rng
from robots.so101.kinematics import (
    LIMITS,
    PAN_AXIS,
    SHOULDER,
    JointLimits,
    pan_and_reach,
    solve_arm,
    tool_point,
)
from robots.spec import Feature
from robots.task import Task
from robots.task_params import read_box

EPISODE_STEPS = 60
TOLERANCE = 0.02  # metres

_POINTS = [f"{part}.{axis}" for part in ("goal", "tool", "tool_to_goal") for axis in "xyz"]
_WAY = [f"way.{direction}" for direction in ("around", "over", "outward", "unbend")]
ENVIRONMENT = Feature((13,), names=(*_POINTS, *_WAY), units=("m",) * 13)

# A box around all that the tool can reach, from 3 cm above the table.
WORKSPACE = np.array([[-0.36, -0.45, 0.03], [0.49, 0.45, 0.53]])
_BASE_RADIUS, _BASE_HEIGHT = 0.1, 0.18  # the room that the arm's own base and shoulder take
_HAND_LENGTH = 0.16
PITCHES = np.arange(-220.0, 180.0, 10.0)  # the slopes of the hand that are tried, in degrees


def is_reachable(points: np.ndarray, limits: JointLimits = LIMITS) -> np.ndarray:
    """`[N]` for `[N, 3]`: above the table, clear of the base and within the joints' ranges."""
    x, y, z = points.T
    clear = (np.hypot(x - PAN_AXIS[0], y - PAN_AXIS[1]) > _BASE_RADIUS) | (z > _BASE_HEIGHT)
    _, solved = solve_arm(points[:, None], PITCHES, limits)
    return (z >= WORKSPACE[0, 2]) & clear & solved.any(axis=1)


def sample_goal(seed: int, task: Task, limits: JointLimits = LIMITS) -> np.ndarray:
    """`[3]`, uniform over the reachable points that the task's `goal` or `region` allows."""
    low, high = read_box(task, "goal", WORKSPACE)
    rng = derive_rng(seed, "goal")
    for count in (10, 30, 200, 2000, 20000):
        points = low + (high - low) * rng.random((count, 3))
        reachable = is_reachable(points, limits)
        if reachable.any():
            return points[reachable.argmax()]
    raise InputError(
        f"Task {task.id} has {dict(task.params)}, which the arm cannot reach. Goals are in metres, "
        f"at least {WORKSPACE[0, 2]} above the table and within about 0.4 of the shoulder."
    )


def environment_state(readings: np.ndarray, goals: np.ndarray) -> np.ndarray:
    """`[..., 13]` from readings `[..., 6]` and goals `[..., 3]`.

    The last four are the way to the goal as an arm travels it: the arc around the base, the arc
    over the shoulder, the stretch outward from the shoulder, and the arc that straightens a wrist
    which is bent away from the goal's side.
    """
    tool = tool_point(readings)
    goal_pan, goal_reach = pan_and_reach(goals)
    pan = np.radians(readings[..., 0], dtype=float)
    reach = (tool[..., 0] - PAN_AXIS[0]) * np.cos(pan) - (tool[..., 1] - PAN_AXIS[1]) * np.sin(pan)
    goal_tilt, goal_stretch = _from_shoulder(goal_reach, goals[..., 2])
    tilt, stretch = _from_shoulder(reach, tool[..., 2])
    state = np.empty((*tool.shape[:-1], 13), np.float32)
    state[..., :3], state[..., 3:6], state[..., 6:9] = goals, tool, goals - tool
    state[..., 9] = np.abs(goal_reach) * (np.radians(goal_pan) - pan)
    state[..., 10] = goal_stretch * (goal_tilt - tilt)
    state[..., 11] = goal_stretch - stretch
    bend = np.radians(readings[..., 3], dtype=float)
    state[..., 12] = _HAND_LENGTH * np.maximum(-bend * np.sin(goal_tilt), 0)
    return state


def reward(environment: np.ndarray) -> np.ndarray:
    """A slope that leads to the goal from anywhere, and a peak that makes the last 2 cm count.

    The slope follows the arm's way. A straight line to a goal behind the base would draw the arm
    against its joints' stops and hold it there. The peak is low and flat on top, so that polishing
    the easy goals does not drown out the hard ones.
    """
    peak = np.exp(-np.square(_length(environment[..., 6:9]) / 0.03))
    return 0.25 * peak - 4 * _length(environment[..., 9:])


def success(environment: np.ndarray) -> np.ndarray:
    return _length(environment[..., 6:9]) < TOLERANCE


def _from_shoulder(reach: np.ndarray, height: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The angle forward of straight up, and the distance."""
    forward, up = reach - SHOULDER.real, height - SHOULDER.imag
    return np.arctan2(forward, up), np.hypot(forward, up)


def _length(vectors: np.ndarray) -> np.ndarray:
    return np.sqrt(np.square(vectors).sum(axis=-1))
