"""When a person would take over, for trying out learning from takeovers with nobody there."""

from dataclasses import dataclass

import numpy as np

from robots.settings.types import Count, Positive
from robots.spec import Arrays

_LEAST_PROGRESS = 0.1  # of a setback


@dataclass(frozen=True)
class OperatorSettings:
    patience: Count = 20  # steps with no progress, after which it takes over
    setback: Positive = 0.05  # or at once, when the reward falls this far below its best


class ScriptedOperator:
    """Watches a batch's true, dense rewards. Once it has taken over it drives until success."""

    def __init__(self, settings: OperatorSettings, size: int) -> None:
        self._settings = settings
        self.state: Arrays = {
            "driving": np.zeros(size, bool),
            "helped": np.zeros(size, bool),  # in this episode
            "best": np.full(size, -np.inf),
            "waited": np.zeros(size, np.int64),
        }

    @property
    def driving(self) -> np.ndarray:
        return self.state["driving"]

    def begin(self, rows: np.ndarray) -> None:
        """New episodes."""
        fresh = ScriptedOperator(self._settings, len(self.driving)).state
        begins = np.isin(np.arange(len(self.driving)), rows)
        self.state = {key: np.where(begins, fresh[key], own) for key, own in self.state.items()}

    def watch(self, rewards: np.ndarray, success: np.ndarray) -> None:
        """Take in what a step led to."""
        own, best = self._settings, self.state["best"]
        advanced = success | self.driving | (rewards > best + _LEAST_PROGRESS * own.setback)
        waited = np.where(advanced, 0, self.state["waited"] + 1)
        goes_wrong = (waited >= own.patience) | (rewards < best - own.setback)
        self.state = {
            "driving": (self.driving | goes_wrong) & ~success,
            "helped": self.state["helped"] | self.driving,
            "best": np.where(advanced, rewards, best),
            "waited": waited,
        }
