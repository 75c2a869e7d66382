"""Sampled steps as an off-policy learner wants them: tensors, with a row for each update."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from policies.policy import Tensors, to_tensors
from replay.table import Batch


@dataclass(frozen=True)
class Transitions:
    """Every tensor is `[updates, N, ...]` as made, and `[N, ...]` after `rows`."""

    observations: Tensors
    next_observations: Tensors
    actions: Tensor  # executed, in the robot's units
    rewards: Tensor
    terminated: Tensor
    weights: Tensor

    @classmethod
    def of(
        cls,
        batches: Sequence[Batch],
        rewards: Sequence[np.ndarray],
        keys: Sequence[str],
        updates: int,
        device: torch.device,
    ) -> Self:
        """Each update gets its share of every batch, side by side in the batches' order."""

        def joined(arrays: Sequence[Any]) -> np.ndarray:
            return np.concatenate([a.reshape(updates, -1, *a.shape[1:]) for a in arrays], axis=1)

        def features(groups: Sequence[Any]) -> Tensors:
            return to_tensors({key: joined([g[key] for g in groups]) for key in keys}, device)

        columns = {
            "actions": [batch.actions[:, 0] for batch in batches],
            "rewards": rewards,
            "terminated": [batch.terminated for batch in batches],
            # With a mean of 1, so that priorities do not tilt the balance between the batches.
            "weights": [
                np.ones(len(b)) if b.weights is None else b.weights / b.weights.mean()
                for b in batches
            ],
        }
        return cls(
            features([batch.observations for batch in batches]),
            features([batch.next_observations for batch in batches]),
            **to_tensors({k: joined(v).astype(np.float32) for k, v in columns.items()}, device),
        )

    def rows(self, first: int, end: int) -> Self:
        """The steps of those updates, end to end."""
        return self._map(lambda tensor: tensor[first:end].flatten(0, 1))

    def _map(self, change: Callable[[Tensor], Tensor]) -> Self:
        return type(self)(
            {key: change(value) for key, value in self.observations.items()},
            {key: change(value) for key, value in self.next_observations.items()},
            *map(change, (self.actions, self.rewards, self.terminated, self.weights)),
        )
