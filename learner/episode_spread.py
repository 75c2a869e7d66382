"""A reward for covering a marginal's points within each episode, and not only over many.

A discriminator estimates log p/q, for the target's density p and that of all episodes, q. Episodes
that each rest at another point satisfy it. Adding log q/e, for the density e of a step's own
episode, gives log p/e: the reward for the mean KL of single episodes.
"""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from replay.marginal import Marginal
from replay.rollout import Rollout

_SAMPLE = 512  # steps from which q is estimated
_LONGEST = 512  # steps of one episode that are compared with one another


def episode_spread(
    marginal: Marginal, rollouts: Sequence[Rollout], rng: np.random.Generator
) -> np.ndarray:
    """log q/e for each step, flat, by Gaussian kernels as wide as the marginal's tolerance."""
    paths = [  # [B, T, n] each
        torch.tensor(marginal.visited(rollout.next_observations()) / marginal.tolerance)
        .float()
        .transpose(0, 1)
        for rollout in rollouts
    ]
    every = torch.cat([path.flatten(0, 1) for path in paths])
    sample = every[rng.integers(len(every), size=_SAMPLE)]
    ratios = []
    for rollout, path in zip(rollouts, paths, strict=True):
        episodes = torch.tensor(np.cumsum(rollout.ended, 0) - rollout.ended).T
        count = math.ceil(path.shape[1] / _LONGEST)
        parts = zip(path.tensor_split(count, 1), episodes.tensor_split(count, 1), strict=True)
        ratios.append(torch.cat([_log_ratio(*part, sample) for part in parts], 1).T.ravel())
    return torch.cat(ratios).numpy()


def _log_ratio(points: Tensor, episodes: Tensor, sample: Tensor) -> Tensor:
    same = episodes[:, :, None] == episodes[:, None]
    own = (_kernel(points, points) * same).sum(-1) / same.sum(-1)
    # A point counts in both of its densities, so neither is 0.
    return ((_kernel(points, sample).sum(-1) + 1) / (len(sample) + 1) / own).log()


def _kernel(points: Tensor, others: Tensor) -> Tensor:
    return (-0.5 * torch.cdist(points, others).square()).clamp(min=-30).exp()
