"""Means over the latest training episodes, which a round's own few are too noisy to show."""

from collections import deque
from collections.abc import Iterable, Mapping
from statistics import fmean
from typing import Any

RECENT_EPISODES = 100
_NAMES = {
    "return": "train/recent_return",
    "length": "train/recent_length",
    "success": "train/recent_success_rate",
}


class RecentEpisodes:
    """Takes the rows of `episodes.jsonl`, so that a resume can go on from that file."""

    def __init__(self, rows: Iterable[Mapping[str, Any]] = ()) -> None:
        self._rows = deque(rows, RECENT_EPISODES)

    def extend(self, rows: Iterable[Mapping[str, Any]]) -> None:
        self._rows.extend(rows)

    def means(self) -> dict[str, float]:
        means = {}
        for key, name in _NAMES.items():
            if values := [row[key] for row in self._rows if row.get(key) is not None]:
                means[name] = fmean(values)
        return means
