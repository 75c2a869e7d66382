"""The entries of a task's lists: a term, its own settings, and those that its list gives it."""

import inspect
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields
from types import ModuleType
from typing import Annotated, Any, Self

from annotated_types import Ge, Le

from robots.chance import stream_of
from robots.errors import InputError, about
from robots.mjcf.simulation import Simulation
from robots.mjcf.terms import commands, events, flags, metrics, observations, rewards
from robots.settings.arguments import arguments_of, find_term
from robots.settings.types import Interval, NonNegative, Positive
from robots.settings.validation import validated


@dataclass(frozen=True)
class Plain:
    term: str


@dataclass(frozen=True)
class Observation(Plain):
    scale: float = 1.0
    noise: NonNegative = 0.0  # up to this much either way, before the scale
    delay: Interval[Annotated[float, Ge(0), Le(1)]] = (0, 0)  # seconds, drawn for each episode
    privileged: bool = False
    group: str | None = None  # the feature is observation.GROUP


@dataclass(frozen=True)
class Reward(Plain):
    weight: float = 1.0


@dataclass(frozen=True)
class Termination(Plain):
    time_out: bool = False  # the episode is cut short, and what would have followed still counts


@dataclass(frozen=True)
class Scheduled(Plain):
    every: Interval[Positive] | None = None  # seconds


# Each list's options, its own terms, and how many arguments Greenroom gives a term.
LISTS: dict[str, tuple[type[Plain], ModuleType, int]] = {
    "observations": (Observation, observations, 1),
    "rewards": (Reward, rewards, 1),
    "terminations": (Termination, flags, 1),
    "success": (Plain, flags, 1),
    "commands": (Scheduled, commands, 2),
    "events": (Scheduled, events, 2),
    "metrics": (Plain, metrics, 1),
}


@dataclass(frozen=True)
class Entry:
    key: str  # in the config
    options: Any
    function: Callable[..., Any]
    arguments: Mapping[str, Any]
    stream: int

    @classmethod
    def of(cls, section: str, name: str, given: Mapping[str, Any]) -> Self:
        kind, module, positional = LISTS[section]
        key, own = f"robot.{section}.{name}", [item.name for item in fields(kind)]
        chosen = {"term": name} | {k: value for k, value in given.items() if k in own}
        options = validated(kind, chosen, f"{key}.")
        for option, value in vars(options).items():
            if isinstance(value, float) and not math.isfinite(value):
                raise InputError(f"{key}.{option}={value}: it should be a finite number.")
        with about(f"{key}.term={options.term}"):
            function = find_term(options.term, terms_of(module))
        others = {k: value for k, value in given.items() if k not in own}
        arguments = arguments_of(key, function, others, own, positional)
        return cls(key, options, function, arguments, stream_of(key))

    def __call__(self, sim: Simulation, *rows: Any) -> Any:
        sim.stream = self.stream
        try:
            return self.function(sim, *rows, **self.arguments)
        except InputError as error:
            raise InputError(f"{self.key}: {error}") from error


def terms_of(module: ModuleType) -> dict[str, Callable[..., Any]]:
    return {
        name: function
        for name, function in inspect.getmembers(module, inspect.isfunction)
        if function.__module__ == module.__name__ and not name.startswith("_")
    }
