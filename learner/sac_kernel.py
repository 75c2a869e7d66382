"""SAC's losses differentiated by hand, for MLPs on a CPU. `sac.SACLoss` is the reference."""

import math

import numpy as np
import torch

from learner.critics import NORM_EPSILON, CriticEncoder, QEnsemble
from learner.numpy_mlp import NumpyBackprop, shared
from policies.network_settings import LOG_STD_RANGE
from policies.policy import Tensors
from policies.squashed import SquashedPolicy


class _Ensemble:
    """`QEnsemble` on the module's own memory. Activations are `[members, features, N]`."""

    def __init__(self, ensemble: QEnsemble) -> None:
        self._layers = [(shared(weight), shared(bias)) for weight, bias in ensemble.layers]
        self._gradients = [
            (shared(weight.grad), shared(bias.grad))
            for weight, bias in ensemble.layers
            if weight.requires_grad
        ]

    def forward(self, x: np.ndarray, members: np.ndarray | slice = slice(None)) -> np.ndarray:
        self._inputs: list[np.ndarray] = []
        self._norms: list[tuple[np.ndarray, np.ndarray]] = []  # the result, and 1 / spread
        for weight, bias in self._layers:
            if self._inputs:
                x -= _mean(x)
                precision = 1 / np.sqrt(_mean_product(x, x) + NORM_EPSILON)
                x *= precision
                self._norms.append((x, precision))
                x = x * (x > 0)  # faster than np.maximum
            self._inputs.append(x)
            x = weight[members] @ x
            x += bias[members]
        self._outputs = x
        self._factors = self._inputs[0][-x.shape[1] :].copy()  # 1, then the actions
        self._factors[0] = 1
        return (x * self._factors).sum(1)

    def backward(self, delta: np.ndarray) -> None:
        """Add to the parameters' gradients, given the loss's at the outputs, `[members, N]`."""
        delta, ones = delta[:, None] * self._factors, np.ones((delta.shape[1], 1), np.float32)
        for depth, (weight_gradient, bias_gradient) in reversed(list(enumerate(self._gradients))):
            weight_gradient += delta @ self._inputs[depth].swapaxes(-1, -2)
            bias_gradient += delta @ ones
            if depth:
                delta = self._through(depth, delta)

    def input_grads(self, delta: np.ndarray, count: int) -> np.ndarray:
        """The loss's gradient at the last `count` inputs, `[count, N]`."""
        direct = delta[:, None] * self._outputs[:, 1:]
        delta = delta[:, None] * self._factors
        for depth in range(len(self._layers) - 1, 0, -1):
            delta = self._through(depth, delta)
        return (self._layers[0][0][..., -count:].swapaxes(1, 2) @ delta + direct).sum(0)

    def _through(self, depth: int, delta: np.ndarray) -> np.ndarray:
        """From the gradient at this layer's outputs to that at the outputs of the one before."""
        delta = self._layers[depth][0].swapaxes(1, 2) @ delta
        normed, precision = self._norms[depth - 1]
        delta *= normed > 0
        normed *= _mean_product(delta, normed)
        normed += _mean(delta)
        delta -= normed
        delta *= precision
        return delta


def _mean(x: np.ndarray) -> np.ndarray:
    return np.full((1, x.shape[1]), 1 / x.shape[1], np.float32) @ x


def _mean_product(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    return np.einsum("mfn,mfn->mn", x, y)[:, None] / x.shape[1]


class SACKernel:
    """Has the methods of `SACLoss`, and gives its results to rounding."""

    @staticmethod
    def fits(policy: SquashedPolicy, encoder: CriticEncoder, critics: QEnsemble) -> bool:
        plain = type(policy) is SquashedPolicy and NumpyBackprop.fits(policy.trunk)
        return plain and not (
            policy.encoder.learns or policy.core.learns or encoder.learns or critics.bodies
        )

    def __init__(
        self, policy: SquashedPolicy, encoder: CriticEncoder, critics: QEnsemble, targets: QEnsemble
    ) -> None:
        self._policy, self._encoder, self._mlp = policy, encoder, NumpyBackprop(policy.trunk)
        self._log_std, self._log_std_gradient = shared(policy.log_std), shared(policy.log_std.grad)
        self._critics, self._targets = _Ensemble(critics), _Ensemble(targets)

    def load(
        self, observations: Tensors, actions: torch.Tensor, following: Tensors, weights: np.ndarray
    ) -> None:
        policy, both = self._policy, (observations, following)
        self._seen, self._next_seen = (policy.encoder(each).numpy().T for each in both)
        self._features, self._next_features = (self._encoder(each).numpy().T for each in both)
        self._range, self._next_range = (torch.stack(policy.own_range(o)).mT.numpy() for o in both)
        self._actions, self._weights = actions.numpy().T, weights

    def next_values(
        self, rows: slice, noise: np.ndarray, members: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        actions, log_probs = self._sample(self._next_seen[:, rows], noise.T)
        inputs = np.concatenate(
            [self._next_features[:, rows], actions.clip(*self._next_range[..., rows])]
        )
        return self._targets.forward(inputs, members), log_probs

    def critics_backward(self, rows: slice, targets: np.ndarray) -> np.ndarray:
        inputs = np.concatenate([self._features[:, rows], self._actions[:, rows]])
        errors = self._critics.forward(inputs) - targets
        self._critics.backward(errors * (self._weights[rows] / len(targets)))
        return errors

    def policy_backward(
        self, rows: slice, noise: np.ndarray, temperature: float
    ) -> tuple[float, float]:
        actions, log_probs = self._sample(self._seen[:, rows], noise.T)
        executed = actions.clip(*self._range[..., rows])
        values = self._critics.forward(np.concatenate([self._features[:, rows], executed]))
        grads = self._critics.input_grads(np.full_like(values, -1 / values.size), len(actions))
        alpha = temperature / len(log_probs)
        mean_grads = grads * (executed == actions) * (1 - np.square(actions)) + 2 * alpha * actions
        log_std_grads = (mean_grads * self._offsets - alpha) * self._unclipped
        self._log_std_gradient += log_std_grads.sum(1)
        self._mlp.backward(np.concatenate([mean_grads, log_std_grads]))
        return float(values.mean()), -float(log_probs.mean())

    def _sample(self, seen: np.ndarray, noise: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """`SquashedPolicy.sample`, with arrays `[action, N]`."""
        outputs, width = self._mlp.forward(seen), len(noise)
        wanted = outputs[width:] + self._log_std[:, None]
        log_std = np.minimum(np.maximum(wanted, LOG_STD_RANGE[0]), LOG_STD_RANGE[1])
        self._unclipped, self._offsets = log_std == wanted, np.exp(log_std) * noise
        raw = outputs[:width] + self._offsets
        size = np.abs(raw)
        log_jacobian = 2 * (math.log(2) - size - np.log(1 + np.exp(-2 * size)))
        log_probs = -(0.5 * (np.square(noise) + math.log(math.tau)) + log_std + log_jacobian)
        return np.tanh(raw), log_probs.sum(0)
