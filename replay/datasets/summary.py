"""What a run needs to know of its demonstrations, without the data itself."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from replay.datasets.statistics import Statistics
from robots.demonstrated_task import DemonstratedTask
from robots.task import Task


@dataclass(frozen=True)
class SourceSummary:
    path: str  # an absolute path, or the Hub id
    version: str
    fingerprint: str
    episodes: int
    frames: int


@dataclass(frozen=True)
class DataSummary:
    """Counts cover all the data; statistics only its training frames."""

    episodes: int
    frames: int
    validation_episodes: int
    return_mean: float | None  # over the episodes that have rewards
    has_rewards: bool  # every episode does
    tasks: tuple[Task, ...]  # what `Batch.tasks` indexes
    features: tuple[str, ...]  # the observations that a Batch holds
    sources: tuple[SourceSummary, ...]
    statistics: Mapping[str, Statistics]  # for each of `features`, and for "action"
    has_actions: bool = True  # else zeros stand in for them
    demonstrated: Mapping[str, DemonstratedTask] = field(default_factory=dict)  # if few-shot, by id
    units: tuple[str, ...] | None = None  # of the action, where they are stated or proven
    start: tuple[float, ...] | None = None  # the joints' typical first pose
    unrewarded: tuple[str, ...] = ()  # the datasets whose rewards are all 0
