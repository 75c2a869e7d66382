"""PPO's loss differentiated by hand, for the built-in MLP on a CPU. `ppo.py` is the reference."""

import math
from typing import Self

import numpy as np
import torch
from torch import Tensor

from learner.critics import Critic
from learner.numpy_mlp import NumpyBackprop, shared
from learner.settings import PPOSettings
from policies.network import NetworkPolicy
from policies.policy import Policy, Tensors
from policies.residual import ResidualPolicy

METRICS = ("policy_loss", "value_loss", "entropy", "kl", "clip_share")
MAX_LOG_RATIO = 20.0  # with narrow noise, one step can take a ratio past float32
_BLOCK = 512  # rows whose activations fit in a core's cache


class _Gaussian:
    """Arrays are `[action, N]`."""

    def __init__(self, log_std: Tensor) -> None:
        self._log_std, self._gradient = shared(log_std), shared(log_std.grad)

    def log_probs(self, means: np.ndarray, actions: np.ndarray) -> np.ndarray:
        self._precision = np.exp(-self._log_std)[:, None]
        self._standard = (actions - means) * self._precision
        self._squares = np.square(self._standard)
        self._log_peak = -float(self._log_std.sum()) - 0.5 * math.log(math.tau) * len(means)
        return self._log_peak - 0.5 * self._squares.sum(0)

    def backward(self, grads: np.ndarray, entropy_weight: float) -> tuple[np.ndarray, float]:
        """From the gradient at each log-probability to that at the outputs; the entropy."""
        self._gradient += self._squares @ grads - (grads.sum() + entropy_weight)
        return self._standard * self._precision * grads, len(self._log_std) / 2 - self._log_peak


class _Categoricals:
    def __init__(self, choices: tuple[int, ...]) -> None:
        self._edges = np.cumsum((0, *choices))

    def log_probs(self, logits: np.ndarray, actions: np.ndarray) -> np.ndarray:
        self._parts = np.split(logits, self._edges[1:-1])
        for part in self._parts:
            part -= part.max(0)
            part -= np.log(np.exp(part).sum(0))
        self._chosen = (actions + self._edges[:-1, None], np.arange(logits.shape[1]))
        return logits[self._chosen].sum(0)

    def backward(self, grads: np.ndarray, entropy_weight: float) -> tuple[np.ndarray, float]:
        deltas, entropy = [], 0.0
        for log_probs in self._parts:
            probs = np.exp(log_probs)
            entropies = -(probs * log_probs).sum(0)
            deltas.append(probs * (entropy_weight / len(grads) * (log_probs + entropies) - grads))
            entropy += float(entropies.mean())
        delta = np.concatenate(deltas)
        delta[self._chosen] += grads
        return delta, entropy


class PPOKernel:
    @classmethod
    def of(cls, policy: Policy, critic: Critic, settings: PPOSettings) -> Self | None:
        """None where autograd has to do the work."""
        if (
            settings.kernel
            and isinstance(policy, NetworkPolicy)
            and type(policy) in (NetworkPolicy, ResidualPolicy)
            and not (policy.encoder.learns or policy.core.learns or critic.encoder.learns)
            and all(map(NumpyBackprop.fits, (policy.trunk, critic.trunk)))
        ):
            return cls(policy, critic, settings)
        return None

    def __init__(self, policy: NetworkPolicy, critic: Critic, settings: PPOSettings) -> None:
        self._policy, self._critic, self._settings = policy, critic, settings
        self._policy_mlp = NumpyBackprop(policy.trunk)
        self._critic_mlp = NumpyBackprop(critic.trunk)
        self._head = _Categoricals(policy.choices) if policy.choices else _Gaussian(policy.log_std)

    def values(self, observations: Tensors) -> Tensor:
        inputs = self._critic.encoder(observations).numpy()
        return torch.from_numpy(_outputs(self._critic_mlp, inputs)[0])

    def log_probs(self, observations: Tensors, actions: Tensor) -> Tensor:
        outputs = _outputs(self._policy_mlp, self._policy.encoder(observations).numpy())
        return torch.from_numpy(self._head.log_probs(outputs, actions.numpy().T))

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
        self._actions = actions.numpy().T.copy()
        self._scalars = torch.stack([log_probs, advantages, targets]).numpy()

    def backward(self, rows: np.ndarray) -> dict[str, float]:
        clip, count = self._settings.clip, len(rows)
        before, advantages, targets = self._scalars.take(rows, 1)

        outputs = self._policy_mlp.forward(self._policy_inputs.take(rows, 0).T)
        log_ratio = self._head.log_probs(outputs, self._actions.take(rows, 1)) - before
        finite = log_ratio <= MAX_LOG_RATIO
        ratio = np.exp(np.minimum(log_ratio, MAX_LOG_RATIO, out=log_ratio))
        clipped = np.minimum(np.maximum(ratio, 1 - clip), 1 + clip)
        surrogate, clipped_surrogate = ratio * advantages, clipped * advantages
        # The objective is flat where it is clipped.
        grads = np.where(finite & (surrogate <= clipped_surrogate), surrogate, 0) / -count
        delta, entropy = self._head.backward(grads, self._settings.entropy_weight)
        self._policy_mlp.backward(delta)

        errors = self._critic_mlp.forward(self._critic_inputs.take(rows, 0).T) - targets
        self._critic_mlp.backward(errors / count)

        sums = (
            -np.minimum(surrogate, clipped_surrogate).sum(),
            0.5 * errors[0] @ errors[0],
            entropy * count,
            (ratio - log_ratio).sum() - count,
            np.count_nonzero(clipped != ratio),
        )
        return dict(zip(METRICS, (np.array(sums) / count).tolist(), strict=True))


def _outputs(network: NumpyBackprop, inputs: np.ndarray) -> np.ndarray:
    blocks = [inputs[first : first + _BLOCK].T for first in range(0, len(inputs), _BLOCK)]
    return np.concatenate([network.forward(block) for block in blocks], axis=1)
