"""SAC's losses under autograd, for any device and for images."""

from dataclasses import dataclass

import numpy as np
import torch

from learner.q_ensemble import QEnsemble
from learner.transitions import Transitions
from policies.encoder import Encoder
from policies.policy import Tensors
from policies.squashed import SquashedPolicy


@dataclass(frozen=True)
class Networks:
    policy: SquashedPolicy
    encoder: Encoder  # of the critics and their targets alike, as in DrQ-v2
    critics: QEnsemble
    targets: QEnsemble


class TorchLoss:
    """`noise` is standard normal, `[N, action]`. Gradients are added to the parameters' own."""

    def __init__(self, networks: Networks) -> None:
        self._networks = networks

    def load(self, steps: Transitions) -> None:
        self._steps = steps
        self._actions = self._networks.policy.own_actions(steps.observations, steps.actions)

    @torch.no_grad()
    def next_values(
        self, rows: slice, noise: np.ndarray, members: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Those targets' values of the policy's next actions, and the actions' log-densities."""
        networks, following = self._networks, _rows(self._steps.next_observations, rows)
        actions, log_probs = networks.policy.sample(following, self._actions.new_tensor(noise))
        values = networks.targets(networks.encoder(following), actions, members.tolist())
        return values.cpu().numpy(), log_probs.cpu().numpy()

    def critics_backward(self, rows: slice, targets: np.ndarray) -> np.ndarray:
        """Of half of each critic's weighted mean square error. Returns the errors."""
        features = self._networks.encoder(_rows(self._steps.observations, rows))
        errors = self._networks.critics(features, self._actions[rows])
        errors = errors - errors.new_tensor(targets)
        losses = 0.5 * errors.square() * errors.new_tensor(self._steps.weights[rows])
        losses.mean(1).sum().backward()
        return errors.detach().cpu().numpy()

    def policy_backward(
        self, rows: slice, noise: np.ndarray, temperature: float
    ) -> tuple[float, float]:
        """Of -(value + temperature * entropy). Returns those two, each a mean."""
        networks, observations = self._networks, _rows(self._steps.observations, rows)
        actions, log_probs = networks.policy.sample(observations, self._actions.new_tensor(noise))
        with torch.no_grad():
            features = networks.encoder(observations)
        value, entropy = networks.critics(features, actions).mean(), -log_probs.mean()
        (-value - temperature * entropy).backward(inputs=list(networks.policy.parameters()))
        return value.item(), entropy.item()


def _rows(observations: Tensors, rows: slice) -> Tensors:
    return {key: value[rows] for key, value in observations.items()}
