"""One table for each task, read as one."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from replay.pooled import Pooled
from replay.settings import TableSettings
from replay.step_table import StepTable
from replay.table import Batch, Draw
from robots.errors import InputError
from robots.spec import Arrays


class TaskTables(Pooled):
    """Each task has its share of the capacity and of the samples, however long its episodes are.

    A step's id is its id in its task's table, times the number of tasks, plus the task.
    """

    def __init__(self, name: str, settings: TableSettings, weights: Sequence[float]) -> None:
        self.name, self.settings = name, settings
        self.parts = [
            StepTable(f"{name}.{task}", _share_of(settings, weight / sum(weights)))
            for task, weight in enumerate(weights)
        ]
        super().__init__(self.parts, weights)

    @property
    def inserted(self) -> int:
        return sum(part.inserted for part in self.parts)

    @property
    def nbytes(self) -> int:
        return sum(part.nbytes for part in self.parts)

    def insert(self, steps: Arrays) -> None:
        for task in np.unique(steps["task"]).tolist():
            part, rows = self.parts[task], steps["task"] == task
            try:
                part.insert({key: column[rows] for key, column in steps.items()})
            except InputError:
                setting = f"replay.tables.{self.name}"
                raise InputError(
                    f"Task {task} of tasks.train needs more than its share of the table "
                    f"'{self.name}', {part.settings.capacity_bytes:,} bytes. Raise "
                    f"{setting}.capacity_bytes, or set {setting}.per_task=false."
                ) from None

    def sample(self, draw: Draw, updates: int, rng: np.random.Generator) -> Batch:
        batch = super().sample(draw, updates, rng)
        return replace(batch, ids=batch.ids * len(self.parts) + batch.tasks)

    def reprioritise(self, ids: np.ndarray, priorities: np.ndarray) -> None:
        own, tasks = np.divmod(ids, len(self.parts))
        for task in np.unique(tasks).tolist():
            self.parts[task].reprioritise(own[tasks == task], priorities[tasks == task])


def _share_of(settings: TableSettings, share: float) -> TableSettings:
    capacity, least = int(settings.capacity_bytes * share), int(settings.min_steps * share)
    return replace(settings, capacity_bytes=capacity, min_steps=least)
