"""A choice of a dataset's episodes, written as numbers and ranges: `[0,3,10-19]`."""

import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Self

from robots.errors import InputError

type EpisodeList = tuple[int | str, ...]


@dataclass(frozen=True)
class EpisodeSelection:
    ranges: tuple[range, ...]
    setting: str  # the key that errors name

    @classmethod
    def parse(cls, entries: Sequence[object], setting: str) -> Self:
        if not entries:
            raise InputError(f"{setting} chooses no episode. Write null for all of them.")
        ranges = []
        for entry in entries:
            ends = re.fullmatch(r"(\d{1,18})(?:-(\d{1,18}))?", str(entry))
            if not (ends and (span := range(int(ends[1]), int(ends[2] or ends[1]) + 1))):
                raise InputError(
                    f"{setting} has {entry!r}, where an episode's number or a range such as "
                    "10-19 is wanted."
                )
            ranges.append(span)
        return cls(tuple(ranges), setting)

    def __contains__(self, number: int) -> bool:
        return any(number in span for span in self.ranges)

    def require_among(self, held: Collection[int], folder: Path) -> None:
        """A range may span gaps in the numbering, but its ends must be there."""
        for end in (end for span in self.ranges for end in (span[0], span[-1])):
            if end not in held:
                raise InputError(
                    f"{self.setting} has {end}, and {folder} has only {as_ranges(held)}."
                )


def as_ranges(numbers: Iterable[int]) -> str:
    """The shortest text that chooses them."""
    groups = groupby(enumerate(sorted(numbers)), lambda pair: pair[1] - pair[0])
    runs = [[number for _, number in group] for _, group in groups]
    return f"[{','.join(f'{run[0]}-{run[-1]}' if run[1:] else str(run[0]) for run in runs)}]"


def for_each_dataset(
    episodes: Sequence[int | str | Sequence[int | str] | None] | None, count: int
) -> list[EpisodeList | None]:
    """`data.episodes` as one list for each of `count` datasets, or None for one that is whole."""
    if episodes is None:
        return [None] * count
    flat = tuple(entry for entry in episodes if isinstance(entry, int | str))
    if len(flat) == len(episodes) and count <= 1:
        return [flat]
    if flat or len(episodes) != count:
        raise InputError(
            f"data.episodes needs one list for each of the {count} in data.paths, or null for a "
            "whole dataset, as in data.episodes=[[0-9,15],null]."
        )
    return [tuple(entry) if isinstance(entry, Sequence) else None for entry in episodes]
