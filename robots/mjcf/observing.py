"""Observation terms as a robot's features: delayed, noisy, scaled and side by side."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from robots.chance import stream_of
from robots.errors import InputError
from robots.mjcf.elements import Elements
from robots.mjcf.entries import Entry
from robots.mjcf.simulation import Simulation
from robots.spec import ENVIRONMENT_STATE, IMAGE_PREFIX, STATE, Arrays, Feature

_NOISE = stream_of("observation noise")


class Observer:
    def __init__(self, sim: Simulation, entries: Mapping[str, Entry]) -> None:
        self._sim, self._entries = sim, entries
        self._columns: dict[str, slice] = {}  # by entry, in one array that holds every feature
        self._spans: dict[str, slice] = {}  # by feature
        self.features: dict[str, Feature] = {}
        self.elements: dict[str, Elements] = {}
        self._width = 0
        self._images: dict[str, str] = {}  # each feature's entry
        results = {name: entry(sim) for name, entry in entries.items()}
        vectors = {name: entries[name] for name in entries if not _is_picture(results[name])}
        for key, names in _groups(vectors).items():
            first, parts = self._width, []
            for name in names:
                elements = described(sim, name, entries[name], results[name])
                self._columns[name] = slice(self._width, self._width + len(elements.names))
                self._width += len(elements.names)
                parts.append((elements, entries[name].options.scale))
            self._spans[key], self.elements[key] = slice(first, self._width), Elements.joined(parts)
            self.features[key] = Feature(
                (self._width - first,),
                names=tuple(self.elements[key].names),
                privileged=entries[names[0]].options.privileged,
            )
        for name in (name for name in entries if name not in vectors):
            options, key = entries[name].options, IMAGE_PREFIX + name
            if options.noise or options.scale != 1 or options.delay[1] or options.group:
                raise InputError(
                    f"{entries[name].key} is a picture, and takes no noise, scale, delay or group. "
                    "See robot.looks, and its own setting latency."
                )
            self._images[key] = name
            self.features[key] = Feature(
                results[name].shape[1:], "uint8", privileged=options.privileged
            )
        self.configure()

    def feature_of(self, name: str) -> str:
        return feature_of(self._entries[name]) if name in self._columns else IMAGE_PREFIX + name

    def configure(self) -> None:
        """Take up the entries' options, again after a curriculum has changed them."""
        self._scales, noise = np.empty((2, self._width), np.float32)
        for name, columns in self._columns.items():
            options = self._entries[name].options
            self._scales[columns], noise[columns] = options.scale, options.noise
        self._noisy = np.flatnonzero(noise)
        self._noise = noise[self._noisy]

    def observe(self, fresh: np.ndarray | None = None) -> Arrays:
        """Of every row after a step, or of the rows whose episodes have just begun."""
        sim, rows = self._sim, slice(None) if fresh is None else fresh
        whole = np.empty((sim.size, self._width), np.float32)
        for name, columns in self._columns.items():
            entry = self._entries[name]
            values = values_of(entry(sim)).reshape(sim.size, -1)
            whole[:, columns] = (
                self._delay(entry, values, fresh) if entry.options.delay[1] else values
            )
        whole = whole[rows]
        if len(self._noisy):
            sim.stream = _NOISE
            whole[:, self._noisy] += sim.uniform(-self._noise, self._noise, rows, self._noise.shape)
        whole *= self._scales
        sim.cameras.rows = np.arange(sim.size)[rows]
        images = {key: self._entries[name](sim)[rows] for key, name in self._images.items()}
        return {key: whole[:, span].copy() for key, span in self._spans.items()} | images

    def _delay(self, entry: Entry, values: np.ndarray, fresh: np.ndarray | None) -> np.ndarray:
        sim, (least, most) = self._sim, entry.options.delay
        past = sim.memory(entry.key, (round(most / sim.dt) + 1, values.shape[1]))
        lag = sim.memory(f"{entry.key}.delay", dtype=np.int64)
        if fresh is None:
            past[:, 1:], past[:, 0] = past[:, :-1], values
        else:
            past[fresh], lag[fresh] = (
                values[fresh, None],
                np.rint(sim.uniform(least, most, fresh) / sim.dt),
            )
        return past[np.arange(sim.size), lag]


def _is_picture(result: Any) -> bool:
    return isinstance(result, np.ndarray) and result.ndim == 4 and result.dtype == np.uint8


def values_of(result: Any) -> np.ndarray:
    return np.asarray(result[0] if isinstance(result, tuple) else result)


def described(sim: Simulation, name: str, entry: Entry, result: Any) -> Elements:
    """The elements of what a term gave, numbered if it did not name them."""
    values = values_of(result)
    if values.dtype.kind not in "fiub" or values.shape[:1] != (sim.size,) or not values.size:
        raise InputError(
            f"{entry.key} must give numbers for each robot, and gave {shape_of(sim, values)}."
        )
    count = values[0].size
    if not isinstance(result, tuple):
        return Elements([f"{name}.{index}" for index in range(count)])
    if not isinstance(result[-1], Elements) or len(result[-1].names) != count:
        raise InputError(f"{entry.key} must give an array, or an array and its {count} Elements.")
    return result[-1]


def shape_of(sim: Simulation, values: np.ndarray) -> str:
    if values.dtype.kind not in "fiub":
        return repr(values.tolist())[:60]
    return f"the shape {list(values.shape)} for {sim.size} robots"


def _groups(entries: Mapping[str, Entry]) -> dict[str, list[str]]:
    groups: dict[str, list[str]] = {}
    for name, entry in entries.items():
        members = groups.setdefault(key := feature_of(entry), [])
        members.append(name)
        if len({entries[member].options.privileged for member in members}) > 1:
            raise InputError(
                f"robot.observations.{members[0]} and {name} are both in {key}, and only one of "
                "them is privileged. Give that one another group."
            )
    if STATE not in groups or entries[groups[STATE][0]].options.privileged:
        raise InputError("robot.observations needs a term that has no group and is not privileged.")
    return groups


def feature_of(entry: Entry) -> str:
    """Of a vector."""
    usual = ENVIRONMENT_STATE if entry.options.privileged else STATE
    return f"observation.{entry.options.group}" if entry.options.group else usual
