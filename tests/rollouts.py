import numpy as np

from replay.rollout import Rollout
from robots.spec import STATE


def numbered_rollout(first, length, width=1, terminated=(), truncated=()):
    """Observations and rewards number the steps from `first`. A final observation is 0.5 more."""
    shape = (length, width)
    numbers = first + np.arange((length + 1) * width, dtype=np.float32).reshape(-1, width)
    ends = np.zeros((2, *shape), bool)
    for flags, places in zip(ends, (terminated, truncated), strict=True):
        for place in places:
            flags[place] = True
    return Rollout(
        observations={STATE: numbers[..., None]},
        sampled_actions=-numbers[:-1, :, None],
        executed_actions=-numbers[:-1, :, None],
        log_probs=np.zeros(shape, np.float32),
        rewards=numbers[:-1],
        terminated=ends[0],
        truncated=ends[1],
        final_observations={STATE: numbers[:-1][ends.any(0)][:, None] + 0.5},
        interventions=np.zeros(shape, bool),
        tasks=np.zeros(shape, np.int32),
        versions=np.zeros(shape, np.int32),
    )
