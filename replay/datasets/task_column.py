"""Gives a dataset `observation.task`, so that it need not have been recorded with it."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from replay.datasets.dataset import Dataset
from robots.spec import Feature
from robots.task import Task
from robots.task_feature import TASK, encode_task


def with_task_column(dataset: Dataset, feature: Feature, tasks: Sequence[Task]) -> Dataset:
    """An episode that stores no parameters has those of the one in `tasks` with its id."""
    known, episodes = {task.id: task for task in tasks}, []
    for episode in dataset.vector_episodes:
        task = episode.task if episode.task.params else known.get(episode.task.id, episode.task)
        code = encode_task(feature, task)
        observations = episode.observations | {TASK: np.tile(code, (len(episode), 1))}
        final = episode.final_observation and episode.final_observation | {TASK: code}
        episodes.append(replace(episode, observations=observations, final_observation=final))
    spec = replace(dataset.spec, observations={**dataset.spec.observations, TASK: feature})
    return replace(dataset, spec=spec, vector_episodes=episodes)
