"""What the guard would have made of a recording. Nothing moves."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from robots.hardware.health import Fault, Health
from robots.hardware.limits import Limits
from robots.hardware.observer import JointObserver
from robots.hardware.settings import HardwareSettings
from robots.hardware.workspace import Workspace


@dataclass(frozen=True)
class DryRun:
    freezes: list[str]  # each with its episode, frame and reason
    clipped_share: float  # of frames whose goal the ranges or the step limit change
    workspace_share: float  # and the workspace
    lowest_point: float | None  # metres above the table that the readings put the robot at


def dry_run(
    settings: HardwareSettings,
    calibrated: Mapping[str, tuple[float, float]],
    episodes: Sequence[tuple[np.ndarray, np.ndarray]],
    fps: float,
) -> DryRun:
    """Each episode is its goals and its readings, both `[T, motors]` in the robot's units.

    The readings stay those that followed the recorded goals, so each frame is judged by itself.
    A recording has no loads or temperatures, and their rules do not run.
    """
    settings = replace(settings, fps=fps)
    limits = Limits(settings, calibrated)
    workspace, observer = Workspace(settings, limits), JointObserver(settings, limits)
    no_loads = np.full(len(settings.motors), np.nan)
    freezes, clipped, kept_inside = [], 0, 0
    for number, (goals, readings) in enumerate(episodes):
        health, last = Health(settings, limits, observer), readings[0].astype(float)
        observer.restart(last, last)
        for frame, (requested, measured) in enumerate(zip(goals, readings, strict=True)):
            observer.update(last, measured)
            try:
                health.check_motion(last, last, measured, no_loads)
            except Fault as fault:
                freezes.append(f"episode {number}, frame {frame}: {fault}")
            goal = limits.apply(requested.astype(float), measured, last)
            inside = workspace.apply(goal, measured, last, observer)
            clipped += limits.differ(goal, requested)
            kept_inside += limits.differ(inside, goal)
            last = goal
    frames = sum(len(goals) for goals, _ in episodes)
    heights = [box.points(seen)[..., 2].min() for box in workspace.boxes for _, seen in episodes]
    lowest = float(min(heights)) if heights else None
    return DryRun(freezes, clipped / frames, kept_inside / frames, lowest)
