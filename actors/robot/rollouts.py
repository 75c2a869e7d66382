"""A robot's episode in the forms that a run learns from and scores."""

from collections.abc import Sequence
from dataclasses import replace

from actors.robot.protocol import EXTRA_PREFIX, Role
from replay.episode import Episode
from replay.episode_rollout import episode_rollout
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
    read = {key: video for key, video in episode.videos.items() if key in spec.observations}
    task = next((i for i, known in enumerate(tasks) if known.id == episode.task.id), 0)
    extras = {
        key.removeprefix(EXTRA_PREFIX): values
        for key, values in episode.observations.items()
        if key.startswith(EXTRA_PREFIX)
    }
    return episode_rollout(replace(episode, videos=read).decoded(), spec.observations, task, extras)
