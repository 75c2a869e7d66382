"""The built-in policy in numpy, so that actors need no torch unless there are images."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from policies.action_map import ActionMap
from policies.network_settings import CONSTANT_VARIANCE, INPUT_CLIP, NetworkSettings
from policies.predictor import Prediction
from policies.snapshot import Snapshot
from robots.spec import STATE, Arrays


class NumpyMlp:
    """`NetworkPolicy.outputs` for a policy that reads vectors only."""

    def __init__(self, snapshot: Snapshot) -> None:
        settings, weights = NetworkSettings(**snapshot.policy.settings), snapshot.weights
        self._inputs, self._chunk = snapshot.inputs, settings.chunk
        self._tanh = settings.activation == "tanh"
        clip = INPUT_CLIP if settings.normalise else math.inf
        self._least, self._most = np.array(-clip, np.float32), np.array(clip, np.float32)
        self._mean = weights["encoder.normaliser.mean"]
        variance = weights["encoder.normaliser.variance"]
        self._scale = 1 / np.sqrt(np.where(variance < CONSTANT_VARIANCE, 1, variance))
        self._layers = [
            (weights[f"trunk.{2 * depth}.weight"].T.copy(), weights[f"trunk.{2 * depth}.bias"])
            for depth in range(len(settings.hidden) + 1)
        ]
        features = [snapshot.spec.observations[key] for key in self._inputs]
        (self._errors, self._others), self._gain = (
            settings.focused(features),
            settings.unfocused_gain,
        )

    def __call__(self, observation: Arrays) -> np.ndarray:
        x = np.concatenate([observation[key] for key in self._inputs], -1, dtype=np.float32)
        x = self._encoded(x).reshape(len(x), -1)
        for depth, (weight, bias) in enumerate(self._layers):
            if depth:
                x = np.tanh(x, out=x) if self._tanh else np.maximum(x, 0, out=x)
            x = x.dot(weight)
            x += bias
        return x.reshape(len(x), self._chunk, -1)

    def _encoded(self, vectors: np.ndarray) -> np.ndarray:
        standard = self._scaled(vectors - self._mean)
        if not self._errors:
            return standard
        errors = self._scaled(vectors)[..., self._errors]
        products = np.tanh(errors)[..., None] * (self._gain * standard[..., None, self._others])
        return np.concatenate([errors, products.reshape(*errors.shape[:-1], -1)], -1)

    def _scaled(self, vectors: np.ndarray) -> np.ndarray:
        return np.minimum(np.maximum(vectors * self._scale, self._least), self._most)


class NetworkPredictor:
    """Samples from a network's outputs, and maps the result to the robot's units."""

    def __init__(self, snapshot: Snapshot, outputs: Callable[[Arrays], np.ndarray]) -> None:
        settings, weights = NetworkSettings(**snapshot.policy.settings), snapshot.weights
        self.history, self.chunk = settings.history, settings.chunk
        self._outputs = outputs
        self._action = snapshot.spec.action
        if not self._action.choices:
            self._std = np.exp(weights["log_std"])
            self._log_peak = -(weights["log_std"] + 0.5 * math.log(math.tau)).sum()
            self._map = replace(
                ActionMap.of(snapshot.spec, snapshot.inputs, self.chunk),
                offset=weights["action_offset"],
                scale=weights["action_scale"],
            )

    def predict(self, observation: Arrays, rng: np.random.Generator | None) -> Prediction:
        outputs = self._outputs(observation)  # [B, chunk, n]
        if self._action.choices:
            return self._choose(outputs, self._action.choices, rng)
        if rng is None:
            log_probs = np.full(len(outputs), self._log_peak)
        else:
            noise = rng.standard_normal(outputs.shape, np.float32)
            outputs = outputs + self._std * noise
            log_probs = self._log_peak - 0.5 * np.add.reduce(np.square(noise[:, 0]), -1)
        state = observation.get(STATE)
        if state is not None and self.history > 1:
            state = state[:, -1]
        return Prediction(self._map.apply(outputs, state), outputs[:, 0], log_probs)

    def _choose(
        self, logits: np.ndarray, choices: tuple[int, ...], rng: np.random.Generator | None
    ) -> Prediction:
        # The largest of logit + Gumbel noise is a sample from the softmax.
        scores = logits if rng is None else logits + rng.gumbel(size=logits.shape)
        chosen = np.empty((*logits.shape[:2], len(choices)), np.int64)
        log_probs = np.zeros(len(logits), np.float32)
        start = 0
        for element, count in enumerate(choices):
            chosen[..., element] = scores[..., start : start + count].argmax(-1)
            first = logits[:, 0, start : start + count]
            picked = first[np.arange(len(first)), chosen[:, 0, element]]
            log_probs += picked - np.logaddexp.reduce(first, -1)
            start += count
        actions = chosen + np.array(self._action.low or 0, np.int64)
        return Prediction(actions, chosen[:, 0], log_probs)
