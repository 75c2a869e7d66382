"""The `data` section of a run's config."""

import math
from dataclasses import dataclass, replace
from typing import Self

from replay.datasets.selection import EpisodeSelection, for_each_dataset
from robots.errors import InputError
from robots.paths import user_path
from robots.settings.types import Count
from robots.units import UnitName

HUB_PREFIX = "hf://"
REPO_ID = r"\w[\w.-]*/\w[\w.-]*"
READER_VERSION = 2


@dataclass(frozen=True)
class DataSettings:
    # Folders, or Hub datasets written as hf://owner/name[@revision].
    paths: tuple[str, ...] = ()
    # Each dataset's share of the samples. None makes every frame equally likely.
    weights: tuple[float, ...] | None = None
    # None is every camera that the data lists; with a robot, those that the robot has too.
    cameras: tuple[str, ...] | None = None
    validation_share: float = 0.1  # of the episodes
    cache_bytes: int = 1 << 30  # of decoded frames
    # What each dataset's joints are measured in, where it does not say.
    units: tuple[UnitName, ...] | None = None
    allow_mixed_rates: bool = False
    # old:new, for features, cameras and joints that the data names in another way.
    rename: tuple[str, ...] = ()
    actions: bool = True  # false for demonstrations of states alone: none is needed or read
    # Numbers and ranges such as 10-19, in one list for each dataset if there are several.
    episodes: tuple[int | str | tuple[int | str, ...] | None, ...] | None = None
    # 1 reads as the first release did, for its runs to resume: `main` from the Hub, every data
    # file, and a depth map's numbers as a vector.
    reader_version: int = READER_VERSION
    # [height, width] that larger frames are brought down to. None is the robot's, or their own.
    image_size: tuple[Count, Count] | None = None
    # Leaves out the steps whose `intervention` is false. Episodes with no such column stay whole.
    only_corrections: bool = False
    # A person's actions as they asked for them, before the robot's limits, where that is recorded.
    as_requested: bool = False

    def __post_init__(self) -> None:
        for key, values in (("weights", self.weights), ("units", self.units)):
            if values is not None and len(values) != len(self.paths):
                raise InputError(
                    f"data.{key} has {len(values)} entries, and needs one for each of the "
                    f"{len(self.paths)} in data.paths."
                )
        if self.weights and not all(0 < weight < math.inf for weight in self.weights):
            raise InputError(f"data.weights={list(self.weights)}: each must be above 0.")
        if not 0 <= self.validation_share < 1:
            raise InputError(
                f"data.validation_share={self.validation_share} must be at least 0 and below 1."
            )
        if self.cache_bytes < 0:
            raise InputError(f"data.cache_bytes={self.cache_bytes} must not be negative.")
        for pair in self.rename:
            if pair.count(":") != 1 or not all(pair.split(":")):
                raise InputError(f"data.rename has '{pair}', which is not of the form old:new.")
        if self.reader_version not in (1, READER_VERSION):
            raise InputError(f"data.reader_version={self.reader_version} must be 1 or 2.")
        if self.paths:  # else they may yet come from init_from
            self.selections()

    def selections(self) -> list[EpisodeSelection | None]:
        """For each of `paths`. None is all of its episodes."""
        return [
            None if entries is None else EpisodeSelection.parse(entries, "data.episodes")
            for entries in for_each_dataset(self.episodes, len(self.paths))
        ]

    def absolute(self) -> Self:
        """These settings with paths that mean the same from any working folder."""
        paths = (
            path if path.startswith(HUB_PREFIX) else str(user_path(path).absolute())
            for path in self.paths
        )
        return replace(self, paths=tuple(paths))
