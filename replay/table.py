"""A table's settings (a sampler, a remover, a capacity, a rate limit), and what is read from it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Annotated, Any, Literal

import numpy as np
from annotated_types import Ge, Gt, Le

from robots.errors import InputError
from robots.goals import Goals
from robots.spec import Arrays

# The tables that `data` gives a run: its training episodes, and those held out.
DEMONSTRATIONS, VALIDATION = "demonstrations", "validation"
# Earlier runs' data. An algorithm that does not draw from it finds it among its demonstrations.
REHEARSAL = "rehearsal"


@dataclass(frozen=True)
class TableSettings:
    sampler: Literal["queue", "uniform", "prioritised"]
    capacity_bytes: Annotated[int, Gt(0)]
    remover: Literal["oldest", "none"] = "oldest"  # none: a full table is an error
    # Or only the steps that a person chose; or all, with an expert's action for the one taken.
    keeps: Literal["all", "interventions", "labels"] = "all"
    # Steps sampled for each one inserted. It sets the number of updates, and never blocks a robot.
    samples_per_insert: Annotated[float, Gt(0)] | None = None
    min_steps: Annotated[int, Ge(0)] = 0  # inserted before any is sampled
    per_task: bool = True  # each training task has its own share of the capacity and the samples
    shares_frames: bool = False  # a camera's frame is held once, though two steps show it
    # Alpha and beta of Schaul et al., "Prioritized experience replay".
    priority_exponent: Annotated[float, Ge(0)] = 0.6
    weight_exponent: Annotated[float, Ge(0), Le(1)] = 0.4

    def __post_init__(self) -> None:
        if self.keeps != "all" and self.sampler != "uniform":
            raise InputError(
                f"A table with keeps={self.keeps} needs sampler=uniform, not {self.sampler}."
            )


@dataclass(frozen=True)
class ReplaySettings:
    tables: Mapping[str, TableSettings]  # each receives every rollout
    updates_per_round: Annotated[int, Gt(0)]  # with a rate limit, the most
    round_bytes: Annotated[int, Gt(0)] = 1 << 28  # of a round's batches; it cuts the updates short
    hindsight: bool = False
    hindsight_share: Annotated[float, Gt(0), Le(1)] = 0.8  # of the steps drawn, given another goal


@dataclass(frozen=True)
class Hindsight:
    goals: Goals
    share: float


@dataclass(frozen=True)
class Draw:
    """What an algorithm reads from one table for each of its updates."""

    size: int = 0  # steps; a queue ignores it and gives all that it holds
    history: int = 1  # observations per step, the step's own last
    horizon: int = 1  # actions per step, the step's own first
    transitions: bool = False  # also rewards, endings and next observations
    # A draw for measuring: always the same `size` steps, offline once in this many updates.
    every: int | None = None
    # For a policy with memory. The steps come in sequences of this many, `size` being a multiple.
    sequence: int = 1
    burn_in: int = 0  # the steps at the start of each that only warm the memory up
    memory_size: int = 0  # above 0, a batch has `memory` and `first`
    # A transition spans up to this many steps, whose rewards are discounted by `gamma`.
    n_step: int = 1
    gamma: float = 1.0
    hindsight: Hindsight | None = None  # set by the replay service

    @property
    def looks_ahead(self) -> bool:
        return self.n_step > 1 or self.horizon > 1 or self.hindsight is not None

    def sequences(self, updates: int) -> int:
        return -(-updates * self.size // self.sequence)

    def rows(self, sequences: np.ndarray) -> np.ndarray:
        """Where a batch has the steps of those sequences."""
        return (sequences[:, None] * self.sequence + np.arange(self.sequence)).ravel()


@dataclass(frozen=True)
class Batch:
    """N sampled steps."""

    # [N, ...], or [N, history, ...] when history > 1, repeating an episode's first observation
    observations: Arrays
    actions: np.ndarray  # [N, horizon, action] executed, repeating an episode's last action
    padding: np.ndarray  # [N, horizon] true where the action is such a repeat
    tasks: np.ndarray  # [N] index into the run's tasks
    ids: np.ndarray  # [N] names the step to its table
    weights: np.ndarray | None = None  # [N] undoes prioritised sampling
    rewards: np.ndarray | None = None  # [N]
    terminated: np.ndarray | None = None  # [N]
    next_observations: Arrays | None = None  # as `observations`
    memory: np.ndarray | None = None  # [N, memory_size] that the step was taken with; else zeros
    first: np.ndarray | None = None  # [N] it starts a sequence, or does not follow the row before
    spans: np.ndarray | None = None  # [N] steps to the next observations, where that may be over 1

    def __len__(self) -> int:
        return len(self.ids)

    def __getitem__(self, rows: slice | np.ndarray) -> "Batch":
        return self.map(lambda array: array[rows])

    def newest(self, draw: Draw) -> "Batch":
        """With each step's own observations, and not the history that `draw` asked for."""
        if draw.history == 1:
            return self
        seen, following = (
            {key: value[:, -1] for key, value in group.items()}
            for group in (self.observations, self.next_observations or {})
        )
        return replace(self, observations=seen, next_observations=following or None)

    def map(self, change: Callable[[np.ndarray], np.ndarray]) -> "Batch":
        """The batch with `change` applied to every array."""

        def apply(value: Any) -> Any:
            if isinstance(value, dict):
                return {key: change(array) for key, array in value.items()}
            return None if value is None else change(value)

        return Batch(**{item.name: apply(getattr(self, item.name)) for item in fields(self)})

    @staticmethod
    def joined(batches: Sequence["Batch"], axis: int = 0) -> "Batch":
        """Their arrays end to end. Only what every one of them has is kept."""

        def join(parts: list[Any]) -> Any:
            if any(part is None for part in parts):
                return None
            if isinstance(parts[0], dict):
                keys = [key for key in parts[0] if all(key in part for part in parts)]
                return {key: join([part[key] for part in parts]) for key in keys}
            return np.concatenate(parts, axis)

        return Batch(**{f.name: join([getattr(b, f.name) for b in batches]) for f in fields(Batch)})


class StepSource(ABC):
    """Steps to sample from: the reading side of a table."""

    @abstractmethod
    def __len__(self) -> int:
        """The number of steps held."""

    @abstractmethod
    def sample(self, draw: Draw, updates: int, rng: np.random.Generator) -> Batch:
        """`updates * draw.size` steps, which depend on the contents and on `rng` alone."""

    def prefetch(self, draw: Draw, updates: int, rng: np.random.Generator) -> None:  # noqa: B027
        """Start loading, in the background, what `sample` would give for these arguments."""

    def close(self) -> None:  # noqa: B027
        """Stop background work."""
