"""Several sources of steps read as one table."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from replay.step_columns import subset
from replay.step_table import StepTable
from replay.table import Batch, Draw, StepSource, TableSettings
from robots.errors import InputError
from robots.spec import Arrays


class Pooled(StepSource):
    """Every step is equally likely, unless the sources have `weights`. Ids are their own."""

    def __init__(self, sources: Sequence[StepSource], weights: Sequence[float] = ()) -> None:
        self._sources, self._weights = sources, weights

    def __len__(self) -> int:
        return sum(map(len, self._sources))

    def sample(self, draw: Draw, updates: int, rng: np.random.Generator) -> Batch:
        batches = [source.sample(*ask) for source, ask in self._shares(draw, updates, rng)]
        if len(batches) == 1:
            return batches[0]
        order = rng.permutation(draw.sequences(updates))  # so that each update sees every source
        return Batch.joined(batches)[draw.rows(order)]

    def prefetch(self, draw: Draw, updates: int, rng: np.random.Generator) -> None:
        for source, ask in self._shares(draw, updates, rng):
            source.prefetch(*ask)

    def close(self) -> None:
        for source in self._sources:
            source.close()

    def _shares(
        self, draw: Draw, updates: int, rng: np.random.Generator
    ) -> Iterator[tuple[StepSource, tuple[Draw, int, np.random.Generator]]]:
        sizes = np.array([len(source) for source in self._sources])
        if self._weights:
            sizes = (sizes > 0) * np.array(self._weights)
        counts = rng.multinomial(draw.sequences(updates), sizes / sizes.sum()).tolist()
        for source, count, own in zip(self._sources, counts, rng.spawn(len(sizes)), strict=True):
            if count:
                yield source, (replace(draw, size=count * draw.sequence), 1, own)


class TaskTables(Pooled):
    """One table for each task, with its share of the capacity and of the samples.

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
            part = self.parts[task]
            try:
                part.insert(subset(steps, steps["task"] == task))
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
