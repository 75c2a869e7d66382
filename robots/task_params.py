"""Checks on the parameters of a task, and on the settings of the robot that reads them."""

from collections.abc import Collection, Sequence
from numbers import Real
from typing import Any

import numpy as np

from robots.errors import InputError, suggest
from robots.task import Task


def refuse_unknown_params(task: Task, known: Collection[str]) -> None:
    for name in task.params:
        if name not in known:
            raise InputError(
                f"Task {task.id} has the parameter {name}, which this robot does not read. "
                + suggest(name, known)
            )


def read_box(task: Task, point: str, default: np.ndarray) -> np.ndarray:
    """Where a task allows something to be: its lower and upper corner, `[2, axes]`.

    That is the parameter named by `point` (twice), else the parameter `region`, else `default`.
    """
    refuse_unknown_params(task, (point, "region"))
    if not task.params:
        return default
    if len(task.params) > 1:
        raise InputError(f"Task {task.id} has both {point} and region. Keep one of them.")
    ((name, given),) = task.params.items()
    corners = [given, given] if name == point else given
    try:
        box = np.array(corners, float)
    except (TypeError, ValueError):
        box = np.empty(0)
    if box.shape != default.shape or not np.isfinite(box).all() or (box[0] > box[1]).any():
        axes = f"[{', '.join('xyz'[: default.shape[1]])}]"
        wanted = axes if name == point else f"[lowest {axes}, highest {axes}]"
        raise InputError(f"Task {task.id} has {name}={given!r}. It must be {wanted}, in metres.")
    return box


def check_range(setting: str, value: float, low: float, high: float) -> None:
    if not (isinstance(value, Real) and low <= value <= high):
        raise InputError(f"robot.{setting} is {value!r}. It must be from {low} to {high}.")


def read_range(
    setting: str, value: float | Sequence[float], low: float, high: float
) -> tuple[float, float]:
    """The ends of a setting that is given as `[least, most]`, or as one value for both."""
    ends: list[Any] = list(value) if isinstance(value, list | tuple) else [value, value]
    for end in ends:
        check_range(setting, end, low, high)
    if len(ends) != 2 or ends[0] > ends[1]:
        raise InputError(f"robot.{setting} is {value!r}. It must be [least, most], or one value.")
    return ends[0], ends[1]
