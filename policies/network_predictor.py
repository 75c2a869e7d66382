"""The built-in policies in numpy: their network, their distributions and their action maps."""

import math
from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np

from policies.action_map import ActionMap
from policies.focus import Focus
from policies.network_settings import (
    BASE_ACTION,
    CONSTANT_VARIANCE,
    INPUT_CLIP,
    LOG_STD_RANGE,
    NORM_EPSILON,
    NetworkSettings,
    ResidualSettings,
    is_plain,
)
from policies.numpy_images import numpy_encoder
from policies.predictor import FROZEN_ACTION, Network, NumpyPredictor, Prediction, Rng
from policies.repeated import Repeated
from policies.snapshot import Snapshot
from robots.spec import MEMORY, STATE, Arrays

_HALF_LOG_TAU = 0.5 * math.log(math.tau)
_ACTIVATIONS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "tanh": lambda x: np.tanh(x, out=x),
    "relu": lambda x: np.maximum(x, 0, out=x),
    "elu": lambda x: np.maximum(x, 0) + np.expm1(np.minimum(x, 0)),
    "silu": lambda x: x * _sigmoid(x),
}


class NumpyNetwork:
    """The layers of a `NetworkPolicy` with no user's body, backbone or demonstrations to read."""

    def __init__(self, snapshot: Snapshot) -> None:
        settings, weights = NetworkSettings(**snapshot.policy.settings), snapshot.weights
        features, self._activation = snapshot.spec.observations, _ACTIVATIONS[settings.activation]
        self._inputs = [key for key in snapshot.inputs if not features[key].is_image]
        self._cameras = {
            key: numpy_encoder(
                features[key].shape, settings, _under(f"encoder.images.{n}.", weights)
            )
            for n, key in enumerate(sorted({*snapshot.inputs} - {*self._inputs}))
        }
        clip = INPUT_CLIP if settings.normalise else math.inf
        self._least, self._most = np.array(-clip, np.float32), np.array(clip, np.float32)
        variance = weights["encoder.normaliser.variance"]
        variance = np.where(variance < CONSTANT_VARIANCE, 1, variance)
        scale = 1 / np.sqrt(np.maximum(variance, settings.least_std**2))
        self._moments = Repeated(weights["encoder.normaliser.mean"], scale)
        names = [name for name in weights if name.startswith("trunk.") and name.endswith("weight")]
        names.sort(key=lambda name: int(name.split(".")[1]))
        # A linear layer's weight is a matrix, and a layer norm's a vector.
        self._weights = [weights[name].T.copy() for name in names]
        self._biases = Repeated(*(weights[name.replace("weight", "bias")] for name in names))
        self._gru = [
            (weights[f"core.gru.weight_{side}"].T.copy(), weights[f"core.gru.bias_{side}"])
            for side in (("ih", "hh") if settings.memory else ())
        ]
        self._focus = Focus.of(settings, (snapshot.spec.observations[key] for key in self._inputs))

    def __call__(self, observation: Arrays) -> tuple[np.ndarray, np.ndarray | None]:
        x, memory = self._vectors(observation) if self._inputs else None, None
        if x is None or self._cameras:
            seen = [encode(observation[key]) for key, encode in self._cameras.items()]
            x = np.concatenate(seen if x is None else [x, *seen], -1)
        if self._gru:
            memory = self._remember(x, observation[MEMORY])
            x = np.concatenate([x, memory], -1)
        biases = self._biases(len(x))
        for depth, weight in enumerate(self._weights):
            if weight.ndim == 1:
                x -= x.mean(-1, keepdims=True)
                x *= weight / np.sqrt(np.square(x).mean(-1, keepdims=True) + NORM_EPSILON)
            else:
                x = (self._activation(x) if depth else x).dot(weight)
            x += biases[depth]
        return x, memory

    def _remember(self, x: np.ndarray, memory: np.ndarray) -> np.ndarray:
        """One step of `nn.GRUCell`."""
        (input_weight, input_bias), (own_weight, own_bias), size = *self._gru, memory.shape[1]
        given, own = x.dot(input_weight) + input_bias, memory.dot(own_weight) + own_bias
        gates = _sigmoid(given[:, :-size] + own[:, :-size])  # reset, then update
        candidate = np.tanh(given[:, -size:] + gates[:, :size] * own[:, -size:])
        return candidate + gates[:, size:] * (memory - candidate)

    def _vectors(self, observation: Arrays) -> np.ndarray:
        """Normalised, `[B, n]`."""
        parts = [observation[key] for key in self._inputs]
        given = np.asarray(np.concatenate(parts, -1) if parts[1:] else parts[0], np.float32)
        mean, scale = self._moments(*given.shape[:-1])
        x = self._clipped((given - mean) * scale)
        if self._focus:
            x = self._focus.features(x, self._clipped(given * scale), np)
        return x if x.ndim == 2 else x.reshape(len(x), -1)

    def _clipped(self, x: np.ndarray) -> np.ndarray:
        return np.minimum(np.maximum(x, self._least), self._most)


def _under(prefix: str, weights: Mapping[str, np.ndarray]) -> Arrays:
    return {name.removeprefix(prefix): w for name, w in weights.items() if name.startswith(prefix)}


def _sigmoid(x: np.ndarray) -> np.ndarray:
    return 0.5 + 0.5 * np.tanh(0.5 * x)  # which cannot overflow


class NumpyGaussian:
    """`log_std` is `[action]`, whose constants are worked out once, or `[B, action]`."""

    def __init__(self, log_std: np.ndarray) -> None:
        self._log_peak = np.asarray(-(log_std + _HALF_LOG_TAU).sum(-1))
        self._halves = np.full(log_std.shape[-1], 0.5, np.float32)
        self._std = np.exp(log_std)[..., None, :]
        self._shared_std = Repeated(self._std) if log_std.ndim == 1 else None

    def sample(self, means: np.ndarray, rng: Rng) -> tuple[np.ndarray, np.ndarray]:
        """`[B, chunk, action]`, and the log-density of each row's first action."""
        noise = rng.standard_normal(means.shape, np.float32) if rng else np.zeros_like(means)
        std = self._shared_std(len(means))[0] if self._shared_std else self._std
        return means + std * noise, self._log_peak - np.square(noise[:, 0]).dot(self._halves)


def sample_categoricals(
    logits: np.ndarray, choices: tuple[int, ...], rng: Rng
) -> tuple[np.ndarray, np.ndarray]:
    """`[B, chunk, action]`, and the log-probability of each row's first action."""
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
    return chosen, log_probs


class NetworkPredictor(NumpyPredictor):
    """Samples from a network's outputs, and maps the result to the robot's units."""

    def __init__(self, snapshot: Snapshot, network: Network | None = None) -> None:
        """`network` is torch's, where the layers cannot run in numpy."""
        settings, weights = NetworkSettings(**snapshot.policy.settings), snapshot.weights
        self.history, self.chunk = settings.history, settings.chunk
        self.memory_size = settings.memory
        self._network, self._action = network or NumpyNetwork(snapshot), snapshot.spec.action
        if not self._action.choices:
            self._log_std, self._gaussian = weights["log_std"], NumpyGaussian(weights["log_std"])
            self._map = replace(
                ActionMap.of(snapshot.spec, snapshot.inputs, self.chunk),
                offset=weights["action_offset"],
                scale=weights["action_scale"],
            )

    @classmethod
    def fits(cls, snapshot: Snapshot, device: str) -> bool:
        features = [snapshot.spec.observations[key] for key in snapshot.inputs]
        settings = snapshot.policy.settings
        is_own = settings.get("body") is None and not settings.get("backbone")
        return device == "cpu" and is_own and all(is_plain(f) or f.is_image for f in features)

    def predict(self, observation: Arrays, rng: Rng) -> Prediction:
        outputs, memory = self._network(observation)
        outputs = outputs.reshape(len(outputs), self.chunk, -1)
        if choices := self._action.choices:
            sampled, log_probs = sample_categoricals(outputs, choices, rng)
            actions = sampled + np.array(self._action.low or 0, np.int64)
        else:
            sampled, log_probs, own = self._sample(outputs, rng)
            state = observation.get(STATE)
            newest = state[:, -1] if state is not None and self.history > 1 else state
            actions = self._map.apply(own, newest)
        return Prediction(actions, sampled[:, 0], log_probs, memory=memory)

    def _sample(self, outputs: np.ndarray, rng: Rng) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The draws, their log-densities, and the actions that they stand for around [-1, 1]."""
        sampled, log_probs = self._gaussian.sample(outputs, rng)
        return sampled, log_probs, sampled


class SquashedPredictor(NetworkPredictor):
    """`sampled` and its log-probability are those of the Gaussian, before the tanh."""

    def _sample(self, outputs: np.ndarray, rng: Rng) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        means, shifts = np.split(outputs, 2, axis=-1)
        log_std = np.clip(self._log_std + shifts[:, 0], *LOG_STD_RANGE)
        sampled, log_probs = NumpyGaussian(log_std).sample(means, rng)
        return sampled, log_probs, np.tanh(sampled)


class ResidualPredictor(NumpyPredictor):
    """The correction to a frozen policy's action, from the newest observation."""

    def __init__(self, snapshot: Snapshot) -> None:
        settings = ResidualSettings(**snapshot.policy.settings)
        recipe, spec = settings.network(snapshot.spec)
        inputs = tuple(sorted(spec.observations))
        self._network = NumpyNetwork(replace(snapshot, spec=spec, policy=recipe, inputs=inputs))
        self._map, self._limit = ActionMap.of(spec, inputs, 1), settings.limit
        self._gaussian = NumpyGaussian(snapshot.weights["log_std"][None])

    @classmethod
    def fits(cls, snapshot: Snapshot, device: str) -> bool:
        return True  # the device is for the frozen policy

    @classmethod
    def base(cls, snapshot: Snapshot) -> Snapshot:
        return ResidualSettings(**snapshot.policy.settings).base_snapshot(snapshot.weights)

    def predict(self, observation: Arrays, rng: Rng) -> Prediction:
        actions = observation[FROZEN_ACTION]
        extras = {BASE_ACTION: self._map.invert(actions, observation.get(STATE))}
        means = self._network(observation | extras)[0][:, None]
        sampled, log_probs = self._gaussian.sample(means, rng)
        correction = self._map.scale * np.clip(sampled, -self._limit, self._limit)
        return Prediction(actions[:, None] + correction, sampled[:, 0], log_probs, extras)
