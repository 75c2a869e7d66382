"""When a person would take over, for trying out learning from takeovers with nobody there."""

from dataclasses import dataclass

import numpy as np

from robots.settings.types import Count, Positive
from robots.spec import Arrays

_LEAST_PROGRESS = 0.1  # of a setback


@dataclass(frozen=True)
class OperatorSettings:
    patience: Count = 20  # steps with no progress, after which it takes over
    setback: Positive = 0.08  # or when the reward is this far below its best...
    reaction: Count = 4  # ...for this many steps
    hold: Count = 10  # steps of success, after which it hands back


class ScriptedOperator:
    """Watches a batch's true, dense rewards. Once it has taken over it drives until success."""

    def __init__(self, settings: OperatorSettings, size: int) -> None:
        self._settings = settings
        self.state: Arrays = {
            "driving": np.zeros(size, bool),
            "helped": np.zeros(size, bool),  # in this episode
            "best": np.full(size, -np.inf),
            # Steps in a row with no progress, with a setback, and with success.
            **{count: np.zeros(size, np.int64) for count in ("stalled", "behind", "held")},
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
        holds = {"stalled": ~advanced, "behind": rewards < best - own.setback, "held": success}
        counts = {name: (self.state[name] + 1) * now for name, now in holds.items()}
        goes_wrong = (counts["stalled"] >= own.patience) | (counts["behind"] >= own.reaction)
        self.state = counts | {
            "driving": np.where(self.driving, counts["held"] < own.hold, goes_wrong & ~success),
            "helped": self.state["helped"] | self.driving,
            "best": np.where(advanced, rewards, best),
        }
