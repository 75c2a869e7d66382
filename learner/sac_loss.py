"""SAC's losses under autograd, for any network and device."""

import numpy as np
import torch
from torch import Tensor

from learner.critics import CriticEncoder, QEnsemble
from learner.sequences import unroll, unroll_next
from learner.shared_cameras import SharedCameras
from policies.policy import Tensors
from policies.squashed import SquashedPolicy
from replay.table import Draw


class SACLoss:
    """`noise` is standard normal, `[N, action]`.

    `rows` are the steps that an update learns from. Those of its burn-in lie just before them.
    An update calls the methods in their order here.
    """

    def __init__(
        self,
        policy: SquashedPolicy,
        encoder: CriticEncoder,
        critics: QEnsemble,
        targets: QEnsemble,
        draw: Draw,
        cameras: SharedCameras,
    ) -> None:
        self._policy, self._encoder, self._draw = policy, encoder, draw
        self._critics, self._targets, self._cameras = critics, targets, cameras

    def load(
        self, observations: Tensors, actions: Tensor, following: Tensors, weights: np.ndarray
    ) -> None:
        self._observations, self._following = observations, following
        self._actions, self._weights = actions, actions.new_tensor(weights)
        self._encoded: tuple[slice, Tensors] | None = None
        self._successors: Tensor | None = None

    def array(self, values: np.ndarray) -> Tensor:
        return self._actions.new_tensor(values)

    @torch.no_grad()
    def next_values(
        self, rows: slice, noise: np.ndarray, members: np.ndarray
    ) -> tuple[Tensor, Tensor]:
        """Those targets' values of the policy's next actions, and the actions' log-densities."""
        following, features = self._next(rows)
        memory = (
            unroll(self._policy, *self._sequences(rows))[1] if self._policy.memory_size else None
        )
        seen = unroll_next(self._policy, following, memory)
        actions, log_probs = self._policy.sample(seen, self._actions.new_tensor(noise))
        stored = None
        if self._critics.batch_norms:
            self._successors = torch.cat([features, actions], -1)
            own, _ = self._encoder.unroll(*self._sequences(rows))
            stored = torch.cat([own, self._actions[rows]], -1)
        values = self._targets(features, actions, members.tolist(), stored)
        return values, log_probs

    def critics_backward(self, rows: slice, targets: Tensor) -> Tensor:
        """Add the gradient of half of each critic's weighted mean square error; the errors."""
        features, _ = self._encoder.unroll(*self._sequences(rows, trains_cameras=True))
        values = self._critics(features, self._actions[rows], beside=self._successors)
        errors = values - targets
        losses = 0.5 * errors.square().sum(0) + self._further_losses(rows, features)
        (losses * self._weights[rows]).mean().backward()
        return errors.detach()

    def policy_backward(
        self, rows: slice, noise: np.ndarray, temperature: float, pessimism: float
    ) -> tuple[float, float]:
        """Add the gradient of -(value + temperature * entropy); those two, each a mean."""
        seen, _ = unroll(self._policy, *self._sequences(rows))
        actions, log_probs = self._policy.sample(seen, self._actions.new_tensor(noise))
        with torch.no_grad():
            features, _ = self._encoder.unroll(*self._sequences(rows))
        values = self._critics(features, actions)
        value, entropy = values.mean(0).lerp(values.amin(0), pessimism).mean(), -log_probs.mean()
        trained = [parameter for parameter in self._policy.parameters() if parameter.requires_grad]
        (-value - temperature * entropy).backward(inputs=trained)
        return value.item(), entropy.item()

    def update_targets(self, tau: float) -> None:
        self._targets.polyak_update(self._critics, tau)

    def _further_losses(self, rows: slice, features: Tensor) -> Tensor | float:
        return 0.0

    def _next(self, rows: slice) -> tuple[Tensors, Tensor]:
        """Where those steps led, and the critics' features of it."""
        following = self._cameras.encoded({k: value[rows] for k, value in self._following.items()})
        memory = (
            self._encoder.unroll(*self._sequences(rows))[1] if self._policy.memory_size else None
        )
        return following, self._encoder.unroll_next(following, memory)

    def _sequences(
        self, rows: slice, trains_cameras: bool = False
    ) -> tuple[Tensors, np.ndarray, int]:
        """The arguments of `unroll`. Shared cameras encode an update's pictures once."""
        length, burn_in = self._draw.sequence, self._draw.burn_in
        size = (rows.stop - rows.start) // (length - burn_in) * length
        if not self._encoded or self._encoded[0] != rows:
            steps = {
                k: value[rows.stop - size : rows.stop] for k, value in self._observations.items()
            }
            with torch.enable_grad():
                self._encoded = rows, self._cameras.encoded(steps)
        steps = {k: v if trains_cameras else v.detach() for k, v in self._encoded[1].items()}
        return steps, np.arange(size).reshape(length, -1), burn_in
