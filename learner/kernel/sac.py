"""SAC's losses differentiated by hand. `SACLoss` is the reference."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from learner.critics import CriticEncoder, QEnsemble
from learner.kernel.batch_norm import BatchNormMlp
from learner.kernel.blocks import empty, in_blocks
from learner.kernel.lanes import BLOCK, compiled, inlined, lanes, total
from learner.kernel.mlp import CompiledMlp, Layer, shared
from learner.kernel.threads import Threads
from policies.network_settings import LOG_STD_RANGE
from policies.policy import Tensors
from policies.squashed import SquashedPolicy

_PIECE = 256 // BLOCK  # blocks that a thread takes through the policy at once


class SACKernel:
    """Has the methods of `SACLoss`, and gives its results to rounding.

    Threads share out the critics, and the rows of the policy's passes.
    """

    @staticmethod
    def fits(policy: SquashedPolicy, encoder: CriticEncoder, critics: QEnsemble) -> bool:
        plain = type(policy) is SquashedPolicy and CompiledMlp.fits(policy.trunk)
        return plain and not (
            policy.encoder.learns or policy.core.learns or encoder.learns or critics.bodies
        )

    def __init__(
        self,
        policy: SquashedPolicy,
        encoder: CriticEncoder,
        critics: QEnsemble,
        targets: QEnsemble,
        halved: bool,
    ) -> None:
        self._policy, self._encoder = policy, encoder
        self._mlp = CompiledMlp.of(policy.trunk, halved)
        self._log_std, self._log_std_gradient = shared(policy.log_std), shared(policy.log_std.grad)
        self._critics, self._targets = _members(critics, halved), _members(targets, halved)
        self._followers = [
            (shared(target).reshape(-1), shared(online).reshape(-1))
            for target, online in zip(targets.parameters(), critics.parameters(), strict=True)
        ]
        self._threads = Threads()

    def load(
        self, observations: Tensors, actions: torch.Tensor, following: Tensors, weights: np.ndarray
    ) -> None:
        policy, both = self._policy, (observations, following)
        self._seen, self._next_seen = (policy.encoder(each).numpy() for each in both)
        self._steps = torch.cat([self._encoder(observations), actions], 1).numpy()
        self._next_features = self._encoder(following).numpy()
        self._range, self._next_range = (torch.cat(policy.own_range(o), 1).numpy() for o in both)
        self._weights, self._width = weights[:, None], actions.shape[1]

    def array(self, values: np.ndarray) -> np.ndarray:
        return values

    def next_values(
        self, rows: slice, noise: np.ndarray, members: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        self._rows, self._own = np.arange(rows.start, rows.stop), np.arange(len(noise))
        self._stored, noises = in_blocks(self._steps, self._rows), in_blocks(noise, self._own)
        self._present = in_blocks(np.ones((len(noise), 1), np.float32), self._own)

        def act(piece: slice) -> tuple[np.ndarray, np.ndarray]:
            loaded = self._next_seen, self._next_range, self._next_features
            seen, bounds, features = (in_blocks(each, self._rows_of(piece)) for each in loaded)
            outputs = self._mlp.forward(seen)[-1]
            return _sample(outputs, self._log_std, noises[piece], bounds, features)

        self._successors, log_probs = map(np.concatenate, zip(*self._in_pieces(act), strict=True))

        def judge(member: int) -> np.ndarray:
            made = self._targets[member].measure(self._successors, self._stored, self._present)
            return _values(made[-1], self._successors).ravel()[: len(noise)]

        return np.array(self._threads.map(judge, members.tolist())), log_probs.ravel()[: len(noise)]

    def critics_backward(self, rows: slice, targets: np.ndarray) -> np.ndarray:
        wanted = in_blocks(targets.astype(np.float32)[:, None], self._own)
        weights = in_blocks(self._weights, self._rows) / len(targets)

        def learn(critic: CompiledMlp) -> tuple[np.ndarray, list[np.ndarray]]:
            made = critic.measure(self._stored, self._successors, self._present)
            errors = _values(made[-1], self._stored) - wanted
            delta = _at_outputs(errors * weights, self._stored, made[-1].shape[1])
            return errors.ravel()[: len(targets)], critic.gradients(made, delta)

        errors, gradients = zip(*self._threads.map(learn, self._critics), strict=True)
        for critic, found in zip(self._critics, gradients, strict=True):
            critic.accumulate(found)
        return np.array(errors)

    def policy_backward(
        self, rows: slice, noise: np.ndarray, temperature: float, pessimism: float
    ) -> tuple[float, float]:
        noises, weights = in_blocks(noise, self._own), self._present / len(noise)

        def climb(piece: slice) -> tuple[float, float, list[np.ndarray]]:
            loaded = self._seen, self._range
            seen, bounds = (in_blocks(each, self._rows_of(piece)) for each in loaded)
            made = self._mlp.forward(seen)
            drawn = made[-1], self._log_std, noises[piece], bounds
            inputs, log_probs = _sample(*drawn, self._stored[piece, : -self._width].copy())
            passes = [critic.forward(inputs) for critic in self._critics]
            values = np.concatenate([_values(each[-1], inputs) for each in passes], 1)
            shares, value = _shares(values, weights[piece], pessimism)
            slopes = np.zeros_like(noises[piece])
            for critic, judged, share in zip(self._critics, passes, shares, strict=True):
                outputs = judged[-1].shape[1]
                at_outputs = _at_outputs(share, inputs, outputs)
                slopes += critic.input_gradient(judged, at_outputs, self._width)
                slopes[:, : outputs - 1] += share * judged[-1][:, 1:]
            delta = _through_sample(*drawn, slopes, temperature * weights[piece])
            entropy = -float(np.vdot(log_probs, weights[piece]))
            return value, entropy, self._mlp.gradients(made, delta)

        values, entropies, gradients = zip(*self._in_pieces(climb), strict=True)
        for found in gradients:
            self._mlp.accumulate(found)
            self._log_std_gradient += found[-3][-self._width :]  # it adds as the last bias does
        return sum(values), sum(entropies)

    def update_targets(self, tau: float) -> None:
        for target, online in self._followers:
            _follow(target, online, np.float32(tau))

    def _in_pieces[R](self, work: Callable[[slice], R]) -> list[R]:
        firsts = range(0, len(self._present), _PIECE)
        return self._threads.map(work, [slice(first, first + _PIECE) for first in firsts])

    def _rows_of(self, piece: slice) -> np.ndarray:
        return self._rows[piece.start * BLOCK : piece.stop * BLOCK]


def _members(ensemble: QEnsemble, halved: bool) -> list[CompiledMlp]:
    moments = [shared(each) for each in ensemble.batch_norms.buffers()]

    def layer(member: int, depth: int) -> Layer:
        weight, bias = (shared(each)[member] for each in ensemble.layers[depth])
        plain = np.ones(len(weight), np.float32), np.zeros(len(weight), np.float32)
        first, second = moments[depth][member] if moments[depth:] else plain
        return weight, bias[:, 0], first, second

    def network(member: int) -> CompiledMlp:
        layers = [layer(member, depth) for depth in range(len(ensemble.layers))]
        gradients = [
            [shared(each.grad)[member] for each in pair if each.requires_grad]
            for pair in ensemble.layers
        ]
        return (BatchNormMlp if moments else CompiledMlp)(layers, gradients, halved)

    return [network(member) for member in range(len(ensemble.weights[0]))]


@inlined
def _within(value: Any, low: Any, high: Any) -> Any:
    return min(max(value, low), high)


@compiled
def _sample(
    outputs: np.ndarray,
    log_stds: np.ndarray,
    noises: np.ndarray,
    bounds: np.ndarray,
    features: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """`SquashedPolicy.sample`. The actions come after the features, as the critics read them."""
    first, width = features.shape[1], len(log_stds)
    inputs, log_probs = empty(len(outputs), first + width), empty(len(outputs), 1)
    y, noise, bound, x = lanes(outputs), lanes(noises), lanes(bounds), lanes(inputs)
    given = lanes(features)
    for b in range(len(y)):
        log_prob = 0.0
        for i in range(first):
            x[b, i] = given[b, i]
        for i in range(width):
            log_std = _within(y[b, width + i] + log_stds[i], *LOG_STD_RANGE)
            raw = y[b, i] + math.exp(log_std) * noise[b, i]
            x[b, first + i] = _within(math.tanh(raw), bound[b, i], bound[b, width + i])
            log_det = 2 * (math.log(2) - abs(raw) - math.log(1 + math.exp(-2 * abs(raw))))
            log_prob -= (
                0.5 * (noise[b, i] * noise[b, i] + math.log(2 * math.pi)) + log_std + log_det
            )
        lanes(log_probs)[b, 0] = log_prob
    return inputs, log_probs


@compiled
def _through_sample(
    outputs: np.ndarray,
    log_stds: np.ndarray,
    noises: np.ndarray,
    bounds: np.ndarray,
    slopes: np.ndarray,
    temperatures: np.ndarray,
) -> np.ndarray:
    """The gradient of temperature * log-density - value, from the value's at the actions."""
    result, width = empty(len(outputs), outputs.shape[1]), len(log_stds)
    y, noise, bound, slope = lanes(outputs), lanes(noises), lanes(bounds), lanes(slopes)
    delta, alpha = lanes(result), lanes(temperatures)
    for b in range(len(y)):
        for i in range(width):
            wanted = y[b, width + i] + log_stds[i]
            log_std = _within(wanted, *LOG_STD_RANGE)
            offset = math.exp(log_std) * noise[b, i]
            action = math.tanh(y[b, i] + offset)
            free = _within(action, bound[b, i], bound[b, width + i]) == action
            delta[b, i] = 2 * alpha[b, 0] * action - slope[b, i] * free * (1 - action * action)
            delta[b, width + i] = (delta[b, i] * offset - alpha[b, 0]) * (log_std == wanted)
    return result


@compiled
def _values(outputs: np.ndarray, inputs: np.ndarray) -> np.ndarray:
    """A critic's first output, plus each further one times an element of the action."""
    result, y, x = empty(len(outputs), 1), lanes(outputs), lanes(inputs)
    for b in range(len(y)):
        value = y[b, 0]
        for i in range(1, y.shape[1]):
            value += y[b, i] * x[b, i - y.shape[1]]
        lanes(result)[b, 0] = value
    return result


@compiled
def _at_outputs(at_values: np.ndarray, inputs: np.ndarray, outputs: int) -> np.ndarray:
    """Back through `_values`."""
    result = empty(len(inputs), outputs)
    delta, given, x = lanes(result), lanes(at_values), lanes(inputs)
    for b in range(len(x)):
        delta[b, 0] = given[b, 0]
        for i in range(1, outputs):
            delta[b, i] = given[b, 0] * x[b, i - outputs]
    return result


@compiled
def _shares(values: np.ndarray, weights: np.ndarray, pessimism: float) -> tuple[np.ndarray, float]:
    """Each critic's weight in the value that the policy climbs, `[critics, ...]`; that value."""
    q, critics, climbed = lanes(values), values.shape[1], 0.0
    result = np.empty((critics, len(q), 1, BLOCK), np.float32)
    share, weight = lanes(result), lanes(weights)
    for b in range(len(q)):
        lowest, ties = q[b, 0], 0.0
        for c in range(critics):
            lowest = min(lowest, q[b, c])
        for c in range(critics):
            ties += q[b, c] == lowest
        for c in range(critics):
            own = pessimism * (q[b, c] == lowest) / ties + (1 - pessimism) / critics
            share[c, b, 0] = own * weight[b, 0]
            climbed += total(share[c, b, 0] * q[b, c])
    return result, climbed


@compiled
def _follow(target: np.ndarray, online: np.ndarray, tau: np.float32) -> None:
    for i in range(len(target)):
        target[i] += tau * (online[i] - target[i])
