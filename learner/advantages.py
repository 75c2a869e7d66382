"""Generalised advantage estimation (Schulman et al., 2016)."""

import numpy as np

from replay.rollout import Rollout


def advantages(
    rollout: Rollout, values: np.ndarray, final_values: np.ndarray, gamma: float, lam: float
) -> np.ndarray:
    """`[T, B]`, given the values of the rollout's observations and of its final ones."""
    ended = rollout.ended
    following = values[1:].copy()
    following[ended] = final_values  # a time limit cuts the episode, not its future
    following[rollout.terminated] = 0
    estimates = rollout.rewards + gamma * following - values[:-1]
    carried = np.where(ended, 0, gamma * lam).astype(estimates.dtype)
    carried[:-1][rollout.interventions[1:]] = 0  # what a person did next is not the policy's doing
    for t in reversed(range(len(estimates) - 1)):
        estimates[t] += carried[t] * estimates[t + 1]
    return estimates
