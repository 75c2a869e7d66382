"""The interface of the replay service's tables."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from robots.spec import Arrays

# The tables that `data` gives a run: its training episodes, and those held out.
DEMONSTRATIONS, VALIDATION = "demonstrations", "validation"
# Earlier runs' data. An algorithm that does not draw from it finds it among its demonstrations.
REHEARSAL = "rehearsal"


@dataclass(frozen=True)
class Draw:
    """What an algorithm reads from one table for each of its updates."""

    size: int = 0  # steps; a queue ignores it and gives all that it holds
    history: int = 1  # observations per step, the step's own last
    horizon: int = 1  # actions per step, the step's own first
    transitions: bool = False  # also rewards, endings and next observations
    # A draw for measuring: always the same `size` steps, offline once in this many updates.
    every: int | None = None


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
    next_observations: Arrays | None = None  # [N, ...]

    def __len__(self) -> int:
        return len(self.ids)

    def map(self, change: Callable[[np.ndarray], np.ndarray]) -> "Batch":
        """The batch with `change` applied to every array."""

        def apply(value: Any) -> Any:
            if isinstance(value, dict):
                return {key: change(array) for key, array in value.items()}
            return None if value is None else change(value)

        return Batch(**{item.name: apply(getattr(self, item.name)) for item in fields(self)})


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
