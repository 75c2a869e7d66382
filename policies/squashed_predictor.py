"""The squashed policy in numpy, so that actors need no torch unless there are images."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from policies.action_map import ActionMap
from policies.predictor import Prediction
from policies.snapshot import Snapshot
from robots.spec import STATE, Arrays

SQUASHED_POLICY = "policies.squashed.SquashedPolicy"
LOG_STD_RANGE = (-5.0, 2.0)


class SquashedPredictor:
    """`sampled` and its log-probability are those of the Gaussian, before the tanh."""

    history = chunk = 1

    def __init__(self, snapshot: Snapshot, outputs: Callable[[Arrays], np.ndarray]) -> None:
        """`outputs` gives `[B, 1, 2 * action]`: the means, then the shifts of the log-std."""
        weights = snapshot.weights
        self._outputs, self._log_std = outputs, weights["log_std"]
        self._map = replace(
            ActionMap.of(snapshot.spec, snapshot.inputs, 1),
            offset=weights["action_offset"],
            scale=weights["action_scale"],
        )

    def predict(self, observation: Arrays, rng: np.random.Generator | None) -> Prediction:
        means, shifts = np.split(self._outputs(observation)[:, 0], 2, axis=-1)
        log_std = np.clip(self._log_std + shifts, *LOG_STD_RANGE)
        noise = rng.standard_normal(means.shape, np.float32) if rng else np.zeros_like(means)
        sampled = means + np.exp(log_std) * noise
        log_probs = -(0.5 * np.square(noise) + log_std + 0.5 * math.log(math.tau)).sum(-1)
        actions = self._map.apply(np.tanh(sampled)[:, None], observation.get(STATE))
        return Prediction(actions, sampled, log_probs)
