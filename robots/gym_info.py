"""The numbers in a Gymnasium task's `info`, as metrics."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from robots.errors import InputError, suggest
from robots.spec import Arrays

log = logging.getLogger(__name__)


class InfoReader:
    """`keys` are dotted paths. One that leads to a mapping stands for every number in it."""

    def __init__(self, keys: Sequence[str]) -> None:
        self._keys = tuple(keys)
        self._unseen = set(keys)  # until an episode has ended, since some come only then

    def read(self, infos: Sequence[Mapping[str, Any]], any_ended: bool) -> Arrays:
        """`[B]` for each name, with NaN in the rows that lack it."""
        metrics: Arrays = {}
        for row, info in enumerate(infos if self._keys else ()):
            for name, value in _entries(info):
                chosen_by = [key for key in self._keys if f"{name}.".startswith(f"{key}.")]
                if chosen_by and (number := _number(name, value, name in chosen_by)) is not None:
                    metrics.setdefault(name, np.full(len(infos), np.nan))[row] = number
                    self._unseen.difference_update(chosen_by)
        for key in self._keys:
            if not any(f"{name}.".startswith(f"{key}.") for name in metrics):
                metrics[key] = np.full(len(infos), np.nan)
        if any_ended and self._unseen:
            offered = {name for info in infos for name, _ in _entries(info)}
            for key in sorted(self._unseen):
                log.warning(
                    "robot.info: the first episode has no %s. %s", key, suggest(key, offered)
                )
            self._unseen.clear()
        return metrics


def _entries(info: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in info.items():
        if isinstance(value, Mapping):
            yield from _entries(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def _number(name: str, value: Any, required: bool) -> float | None:
    is_number = isinstance(value, int | float) or (
        hasattr(value, "dtype") and np.asarray(value).dtype.kind in "biuf" and np.size(value) == 1
    )
    if is_number:
        return float(np.asarray(value).item())
    if required and value is not None:
        raise InputError(f"robot.info: {name} is {value!r:.60}, where one number is wanted.")
    return None
