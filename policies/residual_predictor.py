"""A residual's correction in numpy, and the frozen policy that it corrects."""

import logging
import math
from dataclasses import replace
from functools import cache

import numpy as np

from policies.action_map import ActionMap
from policies.network_predictor import NumpyMlp
from policies.predictor import Prediction, Predictor
from policies.residual_settings import BASE_ACTION, ResidualSettings
from policies.snapshot import Snapshot
from robots.recipe import Recipe
from robots.spec import STATE, Arrays, RobotSpec

log = logging.getLogger(__name__)


def base_of(snapshot: Snapshot) -> Snapshot:
    settings = ResidualSettings(**snapshot.policy.settings)
    weights = {
        name.removeprefix("base."): value
        for name, value in snapshot.weights.items()
        if name.startswith("base.")
    }
    spec, recipe = RobotSpec.from_json(settings.base_spec), Recipe.from_json(settings.base)
    return Snapshot(0, weights, spec, recipe, tuple(settings.base_inputs))


class ResidualPredictor:
    """A `Pilot` plays the chunks of `base` and calls `correct` at each step."""

    chunk = 1

    def __init__(self, snapshot: Snapshot, base: Predictor) -> None:
        settings = ResidualSettings(**snapshot.policy.settings)
        recipe, spec = settings.network(snapshot.spec)
        inputs = tuple(sorted(spec.observations))
        self.base, self.history = base, base.history
        self._network = NumpyMlp(replace(snapshot, spec=spec, policy=recipe, inputs=inputs))
        self._map, self._limit = ActionMap.of(spec, inputs, 1), settings.limit
        self._log_std = snapshot.weights["log_std"]

    def correct(
        self, observation: Arrays, actions: np.ndarray, rng: np.random.Generator | None
    ) -> Prediction:
        """`observation` is the newest alone, and `actions` the frozen policy's, `[B, action]`."""
        readings = 0 if self._map.joints is None else observation[STATE][:, self._map.joints]
        extras = {BASE_ACTION: (actions - readings - self._map.offset) / self._map.scale}
        means = self._network(observation | extras)[:, 0]
        noise = rng.standard_normal(means.shape, np.float32) if rng else np.zeros_like(means)
        sampled = means + np.exp(self._log_std) * noise
        log_probs = -(0.5 * np.square(noise) + self._log_std + 0.5 * math.log(math.tau)).sum(-1)
        corrected = actions + self._map.scale * np.clip(sampled, -self._limit, self._limit)
        return Prediction(corrected[:, None], sampled, log_probs, extras)

    def predict(self, observation: Arrays, rng: np.random.Generator | None) -> Prediction:
        """With no memory of a chunk, the frozen policy has to plan afresh."""
        if self.base.chunk > 1:
            _warn_of_replanning()
        actions = self.base.predict(observation, None).actions[:, 0]
        if self.history > 1:
            observation = {key: value[:, -1] for key, value in observation.items()}
        return self.correct(observation, actions, rng)


@cache
def _warn_of_replanning() -> None:
    log.warning(
        "Here the frozen policy plans afresh at every step, where simulated actors and evaluators "
        "play its chunks to their end. It may act differently."
    )
