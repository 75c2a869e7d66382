"""PPO's loss differentiated by hand. `learner.ppo` is the reference."""

import math
from typing import Self

import numpy as np
import torch
from torch import Tensor

from learner.critics import Critic
from learner.kernel.bfloat16 import is_halved
from learner.kernel.blocks import empty, in_blocks
from learner.kernel.lanes import compiled, lanes, total
from learner.kernel.mlp import CompiledMlp, shared
from learner.settings import PPOSettings
from policies.network import NetworkPolicy
from policies.policy import Policy, Tensors
from policies.residual import ResidualPolicy

METRICS = ("policy_loss", "value_loss", "entropy", "kl", "clip_share")
MAX_LOG_RATIO = 20.0  # with narrow noise, one step can take a ratio past float32
_PIECE = 512  # rows whose activations fit in a core's cache


class _Gaussian:
    def __init__(self, log_std: Tensor) -> None:
        self._log_std, self._gradient = shared(log_std), shared(log_std.grad)

    def log_probs(self, means: np.ndarray, actions: np.ndarray) -> np.ndarray:
        self._standard = actions
        return _standardise(actions, means, self._log_std)

    def backward(
        self, grads: np.ndarray, weights: np.ndarray, entropy_weight: float
    ) -> tuple[np.ndarray, float]:
        """From the gradient at each log-probability to that at the outputs; the entropy."""
        given = self._standard, grads, self._log_std, self._gradient, entropy_weight
        return self._standard, _through_gaussian(*given)


class _Categoricals:
    def __init__(self, choices: tuple[int, ...]) -> None:
        self._edges = np.cumsum(choices)[:-1]
        self._elements = np.repeat(np.arange(len(choices)), choices)
        self._options = np.concatenate([np.arange(count) for count in choices])[:, None]

    def log_probs(self, logits: np.ndarray, actions: np.ndarray) -> np.ndarray:
        self._parts = np.split(logits, self._edges, 1)
        for part in self._parts:
            part -= part.max(1, keepdims=True)
            part -= np.log(np.exp(part).sum(1, keepdims=True))
        self._chosen = actions.take(self._elements, 1) == self._options
        return (logits * self._chosen).sum(1, keepdims=True)

    def backward(
        self, grads: np.ndarray, weights: np.ndarray, entropy_weight: float
    ) -> tuple[np.ndarray, float]:
        deltas, entropy = [], 0.0
        for log_probs in self._parts:
            probs = np.exp(log_probs)
            entropies = -(probs * log_probs).sum(1, keepdims=True)
            deltas.append(probs * (entropy_weight * weights * (log_probs + entropies) - grads))
            entropy += float((entropies * weights).sum())
        return np.concatenate(deltas, 1) + self._chosen * grads, entropy


class PPOKernel:
    @classmethod
    def of(cls, policy: Policy, critic: Critic, settings: PPOSettings) -> Self | None:
        """None where autograd has to do the work."""
        if (
            settings.kernel
            and isinstance(policy, NetworkPolicy)
            and type(policy) in (NetworkPolicy, ResidualPolicy)
            and not (policy.encoder.learns or policy.core.learns or critic.encoder.learns)
            and all(map(CompiledMlp.fits, (policy.trunk, critic.trunk)))
        ):
            return cls(policy, critic, settings)
        return None

    def __init__(self, policy: NetworkPolicy, critic: Critic, settings: PPOSettings) -> None:
        self._policy, self._critic, self._settings = policy, critic, settings
        self._policy_mlp = CompiledMlp.of(policy.trunk, halved := is_halved(settings.precision))
        self._critic_mlp = CompiledMlp.of(critic.trunk, halved)
        self._head = _Categoricals(policy.choices) if policy.choices else _Gaussian(policy.log_std)

    def values(self, observations: Tensors) -> Tensor:
        inputs = self._critic.encoder(observations).numpy()
        found = [self._critic_mlp.forward(in_blocks(inputs, r))[-1] for r in _pieces(inputs)]
        return torch.from_numpy(np.concatenate(found).ravel()[: len(inputs)])

    def log_probs(self, observations: Tensors, actions: Tensor) -> Tensor:
        inputs, taken = self._policy.encoder(observations).numpy(), actions.float().numpy()
        found = []
        for rows in _pieces(inputs):
            outputs = self._policy_mlp.forward(in_blocks(inputs, rows))[-1]
            found.append(self._head.log_probs(outputs, in_blocks(taken, rows)))
        return torch.from_numpy(np.concatenate(found).ravel()[: len(inputs)])

    def load(
        self,
        observations: Tensors,
        actions: Tensor,
        log_probs: Tensor,
        advantages: Tensor,
        targets: Tensor,
    ) -> None:
        self._policy_inputs = self._policy.encoder(observations).numpy()
        self._critic_inputs = self._critic.encoder(observations).numpy()
        self._actions = actions.float().numpy()
        columns = torch.ones_like(targets), log_probs, advantages, targets
        self._scalars = torch.stack(columns, 1).float().numpy()

    def backward(self, rows: np.ndarray) -> dict[str, float]:
        rows, settings = np.ascontiguousarray(rows), self._settings
        scalars = in_blocks(self._scalars, rows)
        weights = scalars[:, :1] / len(rows)

        made = self._policy_mlp.forward(in_blocks(self._policy_inputs, rows))
        log_probs = self._head.log_probs(made[-1], in_blocks(self._actions, rows))
        grads, policy_loss, kl, clip_share = _surrogate(log_probs, scalars, weights, settings.clip)
        delta, entropy = self._head.backward(grads, weights, settings.entropy_weight)
        self._policy_mlp.accumulate(self._policy_mlp.gradients(made, delta))

        made = self._critic_mlp.forward(in_blocks(self._critic_inputs, rows))
        errors = made[-1] - scalars[:, 3:]
        self._critic_mlp.accumulate(self._critic_mlp.gradients(made, delta := errors * weights))
        value_loss = 0.5 * float(np.vdot(errors, delta))
        return dict(zip(METRICS, (policy_loss, value_loss, entropy, kl, clip_share), strict=True))


def _pieces(values: np.ndarray) -> list[np.ndarray]:
    return np.split(np.arange(len(values)), range(_PIECE, len(values), _PIECE))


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
    log_std: np.ndarray,
    at_log_std: np.ndarray,
    entropy_weight: float,
) -> float:
    """The entropy. `standard` is left as the gradient at the means."""
    z, grad, entropy = lanes(standard), lanes(grads), 0.0
    for i in range(len(log_std)):
        precision, spread = math.exp(-log_std[i]), 0.0
        for b in range(len(z)):
            spread += (z[b, i] * z[b, i] - 1) * grad[b, 0]
            z[b, i] *= precision * grad[b, 0]
        at_log_std[i] += total(spread) - entropy_weight
        entropy += log_std[i] + 0.5 * math.log(2 * math.pi * math.e)
    return entropy
