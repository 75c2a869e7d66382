"""A robot's episode in the forms that a run learns from and scores."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from actors.robot.protocol import EXTRA_PREFIX, Role
from replay.episode import Episode
from replay.rollout import Outcome, Rollout
from robots.spec import RobotSpec
from robots.task import Task


def was_taken_over(episode: Episode, role: Role) -> bool:
    """Whether a person overrode the policy. In a recording there is none to override."""
    assert episode.interventions is not None
    return role != "record" and bool(episode.interventions.any())


def outcome_of(episode: Episode, role: Role) -> Outcome:
    """Every score comes from here. What a person had to help with is the policy's failure."""
    assert episode.rewards is not None
    failed = was_taken_over(episode, role) and not episode.interrupted
    success = False if failed else episode.success
    return Outcome(float(episode.rewards.sum()), len(episode), success, episode.task.id)


def rollout_of(episode: Episode, spec: RobotSpec, tasks: Sequence[Task]) -> Rollout:
    """One column. An episode that did not truly end, interrupted or not, is truncated."""
    read = {key: video for key, video in episode.videos.items() if key in spec.observations}
    episode = replace(episode, videos=read).decoded()
    assert episode.final_observation is not None
    steps = {name: values[:, None] for name, values in episode.step_arrays().items()}
    final = {key: episode.final_observation[key][None] for key in spec.observations}
    last = (np.arange(len(episode)) == len(episode) - 1)[:, None]
    task = next((i for i, known in enumerate(tasks) if known.id == episode.task.id), 0)
    return Rollout(
        observations={
            key: np.concatenate([episode.observations[key], final[key]])[:, None] for key in final
        },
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
        extras={
            key.removeprefix(EXTRA_PREFIX): values[:, None]
            for key, values in episode.observations.items()
            if key.startswith(EXTRA_PREFIX)
        },
    )
