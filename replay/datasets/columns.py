"""An episode's rewards, ending and interventions in the columns that LeRobot's tools read."""

from typing import Any

import numpy as np

from replay.datasets.rows import EpisodeRows
from replay.episode import Episode
from robots.spec import Arrays, RobotSpec

REWARD, DONE, TRUNCATED, SUCCESS = "next.reward", "next.done", "next.truncated", "next.success"
# LeRobot gives a policy the columns that begin with `observation` or `action`, so not these.
INTERVENTION, SKIPPED = "intervention", "skipped_periods"
OUTCOME_COLUMNS = (REWARD, DONE, TRUNCATED, SUCCESS, INTERVENTION, SKIPPED)
BOOKKEEPING_COLUMNS = ("timestamp", "frame_index", "episode_index", "index", "task_index")
_NOMINAL_FPS = 30


def stored_rate(spec: RobotSpec) -> float:
    """The fps of `info.json`. LeRobot needs one even where a task has no clock."""
    fps = spec.fps or _NOMINAL_FPS
    return int(fps) if fps == int(fps) else float(fps)


def outcome_columns(episode: Episode) -> Arrays:
    """`[T]` each, for what the episode recorded."""
    last = np.arange(len(episode)) == len(episode) - 1
    columns = {DONE: last & bool(episode.terminated)}
    if episode.rewards is not None:
        columns[REWARD] = episode.rewards.astype(np.float32)
    if episode.success is not None:
        columns[SUCCESS] = last & bool(episode.success)
    if episode.interventions is not None:
        columns[INTERVENTION] = episode.interventions.astype(bool)
    if episode.skipped_periods is not None:
        columns[SKIPPED] = episode.skipped_periods.astype(np.int64)
    return columns


def outcome_of(rows: EpisodeRows) -> dict[str, Any]:
    """The reverse, as fields of an Episode."""
    rewards, done, truncated, success, interventions, skipped = map(rows.scalars, OUTCOME_COLUMNS)
    cut_short = truncated is not None and truncated[-1]
    return {
        "rewards": None if rewards is None else rewards.astype(np.float32),
        "terminated": bool(done is not None and done[-1] and not cut_short),
        "success": None if success is None else bool(success.any()),
        "interventions": None if interventions is None else interventions.astype(bool),
        "skipped_periods": None if skipped is None else skipped.astype(np.int64),
    }
