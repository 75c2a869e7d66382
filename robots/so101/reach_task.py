"""The reach task, as functions of the joint readings alone, for the twin and the real arm."""

import numpy as np

from robots.errors import InputError
from robots.seeds import derive_rng
from robots.so101.kinematics import PAN_AXIS, solve_arm, tool_point
from robots.spec import Feature
from robots.task import Task
from robots.task_params import read_box

EPISODE_STEPS = 60
TOLERANCE = 0.02  # metres

ENVIRONMENT = Feature(
    (9,),
    names=tuple(f"{part}.{axis}" for part in ("goal", "tool", "tool_to_goal") for axis in "xyz"),
    units=("m",) * 9,
)

# A box around all that the tool can reach, from 3 cm above the table.
WORKSPACE = np.array([[-0.36, -0.45, 0.03], [0.49, 0.45, 0.53]])
_BASE_RADIUS, _BASE_HEIGHT = 0.1, 0.18  # the room that the arm's own base and shoulder take
PITCHES = np.arange(-220.0, 180.0, 10.0)  # the slopes of the hand that are tried, in degrees


def is_reachable(points: np.ndarray) -> np.ndarray:
    """`[N]` for `[N, 3]`: above the table, clear of the base and within the joints' ranges."""
    x, y, z = points.T
    clear = (np.hypot(x - PAN_AXIS[0], y - PAN_AXIS[1]) > _BASE_RADIUS) | (z > _BASE_HEIGHT)
    _, solved = solve_arm(points[:, None], PITCHES)
    return (z >= WORKSPACE[0, 2]) & clear & solved.any(axis=1)


def sample_goal(seed: int, task: Task) -> np.ndarray:
    """`[3]`, uniform over the reachable points that the task's `goal` or `region` allows."""
    low, high = read_box(task, "goal", WORKSPACE)
    rng = derive_rng(seed, "goal")
    for count in (6, 24, 200, 2000, 20000):
        points = low + (high - low) * rng.random((count, 3))
        reachable = is_reachable(points)
        if reachable.any():
            return points[reachable.argmax()]
    raise InputError(
        f"Task {task.id} has {dict(task.params)}, which the arm cannot reach. Goals are in metres, "
        f"at least {WORKSPACE[0, 2]} above the table and within about 0.4 of the shoulder."
    )


def environment_state(readings: np.ndarray, goals: np.ndarray) -> np.ndarray:
    """`[..., 9]` from readings `[..., 6]` and goals `[..., 3]`."""
    tool = tool_point(readings)
    return np.concatenate((goals, tool, goals - tool), axis=-1, dtype=np.float32)


def reward(environment: np.ndarray) -> np.ndarray:
    """A slope that leads to the goal from anywhere, and a peak that makes the last 2 cm count."""
    distance = _distance(environment)
    return np.exp(-distance / 0.04) - 4 * distance


def success(environment: np.ndarray) -> np.ndarray:
    return _distance(environment) < TOLERANCE


def _distance(environment: np.ndarray) -> np.ndarray:
    return np.sqrt(np.square(environment[..., 6:]).sum(axis=-1))
