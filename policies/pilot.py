"""A policy in control of a batch of robots, one step at a time."""

import numpy as np

from policies.inference import predictor_for
from policies.predictor import Prediction, Predictor
from policies.residual_predictor import ResidualPredictor
from policies.snapshot import Snapshot
from robots.spec import Arrays
from robots.state import nest, unnest


class Pilot:
    """Remembers what a predictor does not: recent observations and the chunk being played."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._recent: Arrays = {}  # [B, history, ...]
        self._plan: Arrays = {}  # actions [B, chunk, action], and how many were played [B]
        self.load(snapshot)

    def load(self, snapshot: Snapshot) -> None:
        """Change weights between two steps."""
        self.snapshot = snapshot
        self._predictor = predictor_for(snapshot)

    def act(
        self, observation: Arrays, first: np.ndarray, rng: np.random.Generator | None
    ) -> Prediction:
        """The next action, as a chunk of one. `first` marks rows whose episode has just begun."""
        predictor = self._predictor
        recent = self._remember(observation, first) if predictor.history > 1 else observation
        if isinstance(predictor, ResidualPredictor):
            return predictor.correct(
                observation, self._play(predictor.base, recent, first, None), rng
            )
        if predictor.chunk == 1:
            return predictor.predict(recent, rng)
        actions = self._play(predictor, recent, first, rng)
        return Prediction(actions[:, None], actions, np.zeros(len(actions), np.float32))

    def advise(self, observation: Arrays, first: np.ndarray) -> np.ndarray:
        """`[B, action]`: what it would do now, while another is in control."""
        if self._predictor.history > 1:
            observation = self._remember(observation, first)
        return self._predictor.predict(observation, None).actions[:, 0]

    def get_state(self) -> Arrays:
        state = nest("recent", self._recent) | nest("plan", self._plan)
        return {key: value.copy() for key, value in state.items()}

    def set_state(self, state: Arrays) -> None:
        state = {key: value.copy() for key, value in state.items()}
        self._recent, self._plan = unnest("recent", state), unnest("plan", state)

    def _remember(self, observation: Arrays, first: np.ndarray) -> Arrays:
        for key in self.snapshot.inputs:
            newest = observation[key][:, None]
            if key not in self._recent:
                self._recent[key] = newest.repeat(self._predictor.history, axis=1)
            recent = np.concatenate([self._recent[key][:, 1:], newest], axis=1)
            recent[first] = newest[first]
            self._recent[key] = recent
        return self._recent

    def _play(
        self,
        predictor: Predictor,
        observation: Arrays,
        first: np.ndarray,
        rng: np.random.Generator | None,
    ) -> np.ndarray:
        if not self._plan:
            actions = predictor.predict(observation, rng).actions
            self._plan = {"actions": actions, "played": np.zeros(len(first), np.int64)}
        elif (due := first | (self._plan["played"] == predictor.chunk)).any():
            asked = {key: value[due] for key, value in observation.items()}
            self._plan["actions"][due] = predictor.predict(asked, rng).actions
            self._plan["played"][due] = 0
        self._plan["played"] += 1
        return self._plan["actions"][np.arange(len(first)), self._plan["played"] - 1]
