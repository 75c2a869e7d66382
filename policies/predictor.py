"""Batched inference on numpy arrays, with no memory between calls."""

from dataclasses import dataclass, field
from typing import Protocol

import numpy as np

from robots.spec import Arrays


@dataclass(frozen=True)
class Prediction:
    actions: np.ndarray  # [B, chunk, action] in the robot's units
    sampled: np.ndarray  # [B, action] the first action in the policy's own space
    log_probs: np.ndarray  # [B] of `sampled`; zeros for a policy with no likelihood
    extras: Arrays = field(default_factory=dict)  # [B, ...] goes into `Rollout.extras`


class Predictor(Protocol):
    history: int  # observations per call; above 1 they come as [B, history, ...]
    chunk: int  # actions per call, to be played in turn

    def predict(self, observation: Arrays, rng: np.random.Generator | None) -> Prediction:
        """Explore with noise from `rng`, or act deterministically when it is None."""
