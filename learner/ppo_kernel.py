"""PPO's loss differentiated by hand, for the built-in MLP on a CPU. `ppo_loss` is the reference."""

import math

import numpy as np
import torch
from torch import Tensor

from learner.critic import Critic
from learner.numpy_mlp import NumpyBackprop, shared
from learner.ppo_loss import LARGEST_LOG_RATIO, Steps
from learner.settings import PPOSettings
from policies.network import NetworkPolicy
from policies.policy import Policy, Tensors
from policies.residual import ResidualPolicy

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

    def backward(self, slopes: np.ndarray, entropy_weight: float) -> tuple[np.ndarray, float]:
        """From the loss's slope in each log-probability to that in the outputs; the entropy."""
        self._gradient += self._squares @ slopes - (slopes.sum() + entropy_weight)
        return self._standard * self._precision * slopes, len(self._log_std) / 2 - self._log_peak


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

    def backward(self, slopes: np.ndarray, entropy_weight: float) -> tuple[np.ndarray, float]:
        deltas, entropy = [], 0.0
        for log_probs in self._parts:
            probs = np.exp(log_probs)
            entropies = -(probs * log_probs).sum(0)
            deltas.append(probs * (entropy_weight / len(slopes) * (log_probs + entropies) - slopes))
            entropy += float(entropies.mean())
        delta = np.concatenate(deltas)
        delta[self._chosen] += slopes
        return delta, entropy


class KernelLoss:
    """Has the methods of `TorchLoss`, and gives its results to rounding."""

    @staticmethod
    def fits(policy: Policy, critic: Critic) -> bool:
        return (
            isinstance(policy, NetworkPolicy)
            and type(policy) in (NetworkPolicy, ResidualPolicy)
            and not (policy.encoder.learns or critic.encoder.learns)
            and critic.moments.device.type == "cpu"
        )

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

    def load(self, steps: Steps) -> None:
        self._policy_inputs = self._policy.encoder(steps.observations).numpy()
        self._critic_inputs = self._critic.encoder(steps.observations).numpy()
        self._actions = steps.actions.numpy().T.copy()
        self._scalars = torch.stack([steps.log_probs, steps.advantages, steps.targets]).numpy()

    def backward(self, rows: np.ndarray) -> np.ndarray:
        clip, count = self._settings.clip, len(rows)
        before, advantages, targets = self._scalars.take(rows, 1)

        outputs = self._policy_mlp.forward(self._policy_inputs.take(rows, 0).T)
        log_ratio = self._head.log_probs(outputs, self._actions.take(rows, 1)) - before
        finite = log_ratio <= LARGEST_LOG_RATIO
        ratio = np.exp(np.minimum(log_ratio, LARGEST_LOG_RATIO, out=log_ratio))
        clipped = np.minimum(np.maximum(ratio, 1 - clip), 1 + clip)
        gains, clipped_gains = ratio * advantages, clipped * advantages
        slopes = np.where(finite & (gains <= clipped_gains), gains, 0) / -count  # flat if clipped
        delta, entropy = self._head.backward(slopes, self._settings.entropy_weight)
        self._policy_mlp.backward(delta)

        errors = self._critic_mlp.forward(self._critic_inputs.take(rows, 0).T) - targets
        self._critic_mlp.backward(errors / count)

        sums = (
            -np.minimum(gains, clipped_gains).sum(),
            0.5 * errors[0] @ errors[0],
            entropy * count,
            (ratio - log_ratio).sum() - count,
            np.count_nonzero(clipped != ratio),
        )
        return np.array(sums) / count


def _outputs(network: NumpyBackprop, inputs: np.ndarray) -> np.ndarray:
    blocks = [inputs[first : first + _BLOCK].T for first in range(0, len(inputs), _BLOCK)]
    return np.concatenate([network.forward(block) for block in blocks], axis=1)
