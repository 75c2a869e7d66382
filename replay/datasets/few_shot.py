"""Gives each demonstrated step other demonstrations of its task, as `observation.task`."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from replay.datasets.dataset import Dataset
from replay.datasets.features import ACTION
from replay.episode import Episode
from robots.demonstrated_task import DemonstratedTask, SketchLayout
from robots.errors import InputError
from robots.seeds import derive_rng
from robots.spec import RobotSpec
from robots.task import Task
from robots.task_feature import TASK

_LEAST_TASKS = 2  # with one, there is nothing for demonstrations to tell apart


@dataclass(frozen=True)
class FewShot:
    shots: int
    keyframes: int
    train: tuple[Task, ...]  # none means every task of the data that is not a test task
    test: tuple[Task, ...]  # their episodes are shown to evaluators, and never trained on

    def layout(self, spec: RobotSpec, actions: bool) -> SketchLayout:
        """Only what the policy could have seen itself: a privileged goal would give it away."""
        visible = {k: f for k, f in spec.observations.items() if not (f.privileged or f.is_image)}
        sizes = {key: visible[key].shape[0] for key in sorted(visible)}
        if actions:
            sizes[ACTION] = spec.action.shape[0]
        if not sizes:
            raise InputError("Demonstrations show a task by vectors or actions. These have none.")
        return SketchLayout(self.shots, self.keyframes, sizes)

    def trains_on(self, task: Task) -> bool:
        if self.train:
            return any(task.id == own.id for own in self.train)
        return all(task.id != unseen.id for unseen in self.test)

    def require_enough(self, found: Mapping[str, DemonstratedTask]) -> None:
        trained = self.train or [task for task in found.values() if self.trains_on(task)]
        if len(trained) < _LEAST_TASKS:
            raise InputError(
                f"Few-shot imitation needs {_LEAST_TASKS} training tasks or more, and the run and "
                f"its data have {len(trained)}. See tasks.sampler."
            )
        require_demonstrated(trained, found, 2, "one to imitate and one to show")
        require_demonstrated(self.test, found, self.shots, f"for tasks.shots={self.shots}")


def demonstrated_tasks(
    datasets: Iterable[Dataset], layout: SketchLayout
) -> dict[str, DemonstratedTask]:
    """By id, with the sketches of their episodes in order."""
    episodes: dict[str, list[Episode]] = defaultdict(list)
    for dataset in datasets:
        for episode in dataset.vector_episodes:
            episodes[episode.task.id].append(episode)
            if episode.task != (first := episodes[episode.task.id][0].task):
                raise InputError(
                    f"The task '{first.id}' has {dict(episode.task.params)} in {dataset.path}, and "
                    f"{dict(first.params)} before that. One id must mean one task."
                )
    return {
        name: DemonstratedTask(
            name,
            own[0].task.params,
            sketches=np.array([layout.sketch(e.observations | {ACTION: e.actions}) for e in own]),
        )
        for name, own in episodes.items()
    }


def require_demonstrated(
    tasks: Iterable[Task], found: Mapping[str, DemonstratedTask], least: int, purpose: str
) -> None:
    for task in tasks:
        held = found.get(task.id)
        if (count := len(held.sketches) if held else 0) < least:
            raise InputError(
                f"The task '{task.id}' has {count} demonstration(s) and needs {least}, {purpose}. "
                "`record` with the same tasks makes them."
            )
        if held and held.params and held.params != task.params:
            raise InputError(
                f"The task '{task.id}' has {dict(task.params)}, and its demonstrations were "
                f"recorded with {dict(held.params)}."
            )


def with_shown_column(
    datasets: Sequence[Dataset],
    layout: SketchLayout,
    tasks: Mapping[str, DemonstratedTask],
    seed: int,
) -> list[Dataset]:
    """No step is shown its own episode, which it could copy, unless its task has no other."""
    feature, rng = layout.feature, derive_rng(seed, "shown demonstrations")
    met: dict[str, int] = defaultdict(int)

    def completed(episode: Episode) -> Episode:
        task = tasks[episode.task.id]
        if len(task.sketches) > 1:
            task = replace(task, sketches=np.delete(task.sketches, met[task.id], 0))
        met[task.id] += 1
        shown = task.shown(feature, len(episode), rng)
        final = episode.final_observation and episode.final_observation | {TASK: shown[-1]}
        observations = episode.observations | {TASK: shown}
        return replace(episode, observations=observations, final_observation=final)

    return [
        replace(
            dataset,
            spec=replace(dataset.spec, observations={**dataset.spec.observations, TASK: feature}),
            vector_episodes=list(map(completed, dataset.vector_episodes)),
        )
        for dataset in datasets
    ]
