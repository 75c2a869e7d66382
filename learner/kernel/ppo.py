"""PPO's loss differentiated by hand. `learner.ppo` is the reference."""

import math
from collections.abc import Callable
from functools import partial
from typing import Self

import numpy as np
import torch
from torch import Tensor

from learner.critics import Critic
from learner.kernel.bfloat16 import is_halved
from learner.kernel.blocks import empty, in_blocks, summed
from learner.kernel.lanes import compiled, lanes, total
from learner.kernel.mlp import shared
from learner.kernel.network import CompiledNetwork
from learner.kernel.threads import Threads
from learner.settings import PPOSettings
from policies.network import NetworkPolicy
from policies.policy import Policy, Tensors
from policies.residual import ResidualPolicy

METRICS = ("policy_loss", "value_loss", "entropy", "kl", "clip_share")
MAX_LOG_RATIO = 20.0  # with narrow noise, one step can take a ratio past float32

# From the gradient at each log-probability, the rows' weights and the entropy's: the gradient at
# the outputs, that of the head's own parameter, and the entropy.
type Backward = Callable[[np.ndarray, np.ndarray, float], tuple[np.ndarray, np.ndarray, float]]
type Piece = tuple[CompiledNetwork, np.ndarray]


class _Gaussian:
    def __init__(self, log_std: Tensor) -> None:
        self._log_std, self.gradient = shared(log_std), shared(log_std.grad)

    def log_probs(self, means: np.ndarray, actions: np.ndarray) -> tuple[np.ndarray, Backward]:
        def backward(
            grads: np.ndarray, weights: np.ndarray, entropy_weight: float
        ) -> tuple[np.ndarray, np.ndarray, float]:
            given = actions, grads, weights, self._log_std, entropy_weight
            at_log_std, entropy = _through_gaussian(*given)
            return actions, at_log_std, entropy

        return _standardise(actions, means, self._log_std), backward


class _Categoricals:
    def __init__(self, choices: tuple[int, ...]) -> None:
        self._edges, self.gradient = np.cumsum(choices)[:-1], np.zeros(0, np.float32)
        self._elements = np.repeat(np.arange(len(choices)), choices)
        self._options = np.concatenate([np.arange(count) for count in choices])[:, None]

    def log_probs(self, logits: np.ndarray, actions: np.ndarray) -> tuple[np.ndarray, Backward]:
        parts = np.split(logits, self._edges, 1)
        for part in parts:
            part -= part.max(1, keepdims=True)
            part -= np.log(np.exp(part).sum(1, keepdims=True))
        chosen = actions.take(self._elements, 1) == self._options

        def backward(
            grads: np.ndarray, weights: np.ndarray, entropy_weight: float
        ) -> tuple[np.ndarray, np.ndarray, float]:
            deltas, entropy = [], 0.0
            for log_probs in parts:
                probs = np.exp(log_probs)
                entropies = -(probs * log_probs).sum(1, keepdims=True)
                deltas.append(probs * (entropy_weight * weights * (log_probs + entropies) - grads))
                entropy += float((entropies * weights).sum())
            return np.concatenate(deltas, 1) + chosen * grads, self.gradient, entropy

        return (logits * chosen).sum(1, keepdims=True), backward


class PPOKernel:
    """Each network takes a batch in pieces of a fixed size, whose gradients are summed in order."""

    @classmethod
    def of(cls, policy: Policy, critic: Critic, settings: PPOSettings) -> Self | None:
        """None where autograd has to do the work."""
        if (
            settings.kernel
            and isinstance(policy, NetworkPolicy)
            and type(policy) in (NetworkPolicy, ResidualPolicy)
            and not (policy.core.learns or critic.encoder.core.learns)
            and all(CompiledNetwork.fits(own.encoder, own.trunk) for own in (policy, critic))
        ):
            return cls(policy, critic, settings)
        return None

    def __init__(self, policy: NetworkPolicy, critic: Critic, settings: PPOSettings) -> None:
        self._settings, self.threads = settings, Threads()
        self._policy, self._critic = (
            CompiledNetwork(own.encoder, own.trunk, policy.spec, is_halved(settings.precision))
            for own in (policy, critic)
        )
        self._head = _Categoricals(policy.choices) if policy.choices else _Gaussian(policy.log_std)

    def values(self, observations: Tensors) -> Tensor:
        return self._for_all(self._critic, observations, lambda outputs, _: outputs)

    def log_probs(self, observations: Tensors, actions: Tensor) -> Tensor:
        def of_actions(outputs: np.ndarray, rows: np.ndarray) -> np.ndarray:
            return self._head.log_probs(outputs, in_blocks(taken, rows))[0]

        taken = actions.float().numpy()
        return self._for_all(self._policy, observations, of_actions)

    def load(
        self,
        observations: Tensors,
        actions: Tensor,
        log_probs: Tensor,
        advantages: Tensor,
        targets: Tensor,
    ) -> None:
        self._inputs = {own: own.inputs(observations) for own in (self._policy, self._critic)}
        self._actions = actions.float().numpy()
        columns = torch.ones_like(targets), log_probs, advantages, targets
        self._scalars = torch.stack(columns, 1).float().numpy()

    def backward(self, rows: np.ndarray) -> dict[str, float]:
        rows, metrics = np.ascontiguousarray(rows), dict.fromkeys(METRICS, 0.0)
        pieces = [(network, own) for network in self._inputs for own in network.pieces(rows)]
        results = self.threads.map(partial(self._gradients, len(rows)), pieces)
        for (network, _), (found, at_head, own) in zip(pieces, results, strict=True):
            network.accumulate(found)
            if at_head is not None:
                self._head.gradient += at_head
            for name, value in own.items():
                metrics[name] += value
        return metrics

    def _gradients(
        self, size: int, piece: Piece
    ) -> tuple[list[list[np.ndarray]], np.ndarray | None, dict[str, float]]:
        """A piece's share in a minibatch of `size`: the network's, the head's and the metrics."""
        (network, rows), settings = piece, self._settings
        made, scalars = network.forward(self._inputs[network], rows), in_blocks(self._scalars, rows)
        weights = scalars[:, :1] / size
        if network is self._critic:
            errors = made.outputs - scalars[:, 3:]
            loss = 0.5 * float(np.vdot(errors, delta := errors * weights))
            return network.gradients(made, delta), None, {"value_loss": loss}
        log_probs, backward = self._head.log_probs(made.outputs, in_blocks(self._actions, rows))
        grads, loss, kl, clip_share = _surrogate(log_probs, scalars, weights, settings.clip)
        delta, at_head, entropy = backward(grads, weights, settings.entropy_weight)
        metrics = {"policy_loss": loss, "entropy": entropy, "kl": kl, "clip_share": clip_share}
        return network.gradients(made, delta), at_head, metrics

    def _for_all(
        self,
        network: CompiledNetwork,
        observations: Tensors,
        read: Callable[[np.ndarray, np.ndarray], np.ndarray],
    ) -> Tensor:
        """One number for each step, from the network's outputs for some rows."""
        inputs = network.inputs(observations)
        pieces = network.pieces(np.arange(len(inputs.vectors)))
        found = self.threads.map(
            lambda own: read(network.forward(inputs, own).outputs, own), pieces
        )
        return torch.from_numpy(np.concatenate(found).ravel()[: len(inputs.vectors)])


@compiled
def _surrogate(
    log_probs: np.ndarray, scalars: np.ndarray, weights: np.ndarray, clip: float
) -> tuple[np.ndarray, float, float, float]:
    """The clipped loss's gradient at the log-probabilities; that loss, the KL and clip share."""
    result, loss, kl, share = empty(len(weights), 1), 0.0, 0.0, 0.0
    now, given, weight, grad = lanes(log_probs), lanes(scalars), lanes(weights), lanes(result)
    for b in range(len(now)):
        before, advantage = given[b, 1], given[b, 2] * weight[b, 0]
        log_ratio = min(now[b, 0] - before, MAX_LOG_RATIO)
        ratio = math.exp(log_ratio)
        clipped = min(max(ratio, 1 - clip), 1 + clip)
        # The objective is flat where it is clipped.
        steep = (log_ratio < MAX_LOG_RATIO) * (ratio * advantage <= clipped * advantage)
        grad[b, 0] = -1 * steep * ratio * advantage
        loss -= total(min(ratio * advantage, clipped * advantage))
        kl += total((ratio - 1 - log_ratio) * weight[b, 0])
        share += total((1 - (clipped == ratio)) * weight[b, 0])
    return result, loss, kl, share


@compiled
def _standardise(actions: np.ndarray, means: np.ndarray, log_std: np.ndarray) -> np.ndarray:
    """The actions' log-densities. They are left in standard deviations from the means."""
    result, z, mean = empty(len(means), 1), lanes(actions), lanes(means)
    log_prob = lanes(result)
    result[:] = 0
    for i in range(len(log_std)):
        precision, log_peak = math.exp(-log_std[i]), -log_std[i] - 0.5 * math.log(2 * math.pi)
        for b in range(len(z)):
            z[b, i] = (z[b, i] - mean[b, i]) * precision
            log_prob[b, 0] += log_peak - 0.5 * z[b, i] * z[b, i]
    return result


@compiled
def _through_gaussian(
    standard: np.ndarray,
    grads: np.ndarray,
    weights: np.ndarray,
    log_std: np.ndarray,
    entropy_weight: float,
) -> tuple[np.ndarray, float]:
    """The gradient of `log_std`, and the entropy. `standard` is left as that at the means."""
    z, grad, entropy = lanes(standard), lanes(grads), 0.0
    at_log_std, share = np.empty(len(log_std), np.float32), summed(weights)[0]
    for i in range(len(log_std)):
        precision, spread = math.exp(-log_std[i]), 0.0
        for b in range(len(z)):
            spread += (z[b, i] * z[b, i] - 1) * grad[b, 0]
            z[b, i] *= precision * grad[b, 0]
        at_log_std[i] = total(spread) - entropy_weight * share
        entropy += log_std[i] + 0.5 * math.log(2 * math.pi * math.e)
    return at_log_std, entropy * share
