"""A round's sampled steps, laid out in the order in which an off-policy learner uses them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from policies.policy import Tensors, to_tensors
from replay.table import Batch


@dataclass(frozen=True)
class Transitions:
    """`[updates * N, ...]`. An update's N rows are its share of each batch in turn."""

    observations: Tensors
    next_observations: Tensors
    actions: Tensor  # [updates * N, action] executed, in the robot's units
    rewards: np.ndarray
    terminated: np.ndarray
    weights: np.ndarray

    @classmethod
    def of(
        cls, batches: Sequence[Batch], keys: Sequence[str], updates: int, device: torch.device
    ) -> Self:
        def joined(arrays: Sequence[Any]) -> np.ndarray:
            shape = arrays[0].shape[1:]
            shares = [array.reshape(updates, -1, *shape) for array in arrays]
            return np.concatenate(shares, axis=1).reshape(-1, *shape)

        def features(groups: Sequence[Any]) -> Tensors:
            return to_tensors({key: joined([g[key] for g in groups]) for key in keys}, device)

        # With a mean of 1, so that priorities do not tilt the balance between the batches.
        weights = [
            np.ones(len(batch)) if batch.weights is None else batch.weights / batch.weights.mean()
            for batch in batches
        ]
        return cls(
            features([batch.observations for batch in batches]),
            features([batch.next_observations for batch in batches]),
            torch.tensor(joined([batch.actions[:, 0] for batch in batches]), device=device),
            joined([batch.rewards for batch in batches]).astype(np.float32),
            joined([batch.terminated for batch in batches]),
            joined(weights).astype(np.float32),
        )
