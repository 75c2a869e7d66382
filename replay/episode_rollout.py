"""A stored episode as the rollout that tables take."""

from collections.abc import Iterable, Mapping

import numpy as np

from replay.episode import Episode
from replay.rollout import Rollout


def episode_rollout(
    episode: Episode, keys: Iterable[str], task: int, extras: Mapping[str, np.ndarray] = {}
) -> Rollout:
    """One column. An episode that did not truly end, interrupted or not, is truncated.

    What was not recorded is 0, and the last observation stands in for a final one.
    """
    seen, count = episode.observations, len(episode)
    final = {key: (episode.final_observation or {}).get(key, seen[key][-1])[None] for key in keys}
    absent = {
        "sampled_actions": np.zeros_like(episode.actions),
        "interventions": np.zeros(count, bool),
        "versions": np.zeros(count, np.int64),
    } | dict.fromkeys(("log_probs", "rewards"), np.zeros(count, np.float32))
    steps = {name: values[:, None] for name, values in (absent | episode.step_arrays()).items()}
    last = (np.arange(count) == count - 1)[:, None]
    return Rollout(
        observations={key: np.concatenate([seen[key], final[key]])[:, None] for key in final},
        sampled_actions=steps["sampled_actions"],
        executed_actions=steps["actions"],
        log_probs=steps["log_probs"],
        rewards=steps["rewards"],
        terminated=last & episode.terminated,
        truncated=last & (not episode.terminated),
        final_observations=final,
        interventions=steps["interventions"],
        tasks=np.full(last.shape, task, np.int32),
        versions=steps["versions"],
        extras={key: values[:, None] for key, values in extras.items()},
    )
