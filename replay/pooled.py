"""Several sources of steps read as one table."""

from collections.abc import Iterator, Sequence
from dataclasses import fields
from typing import Any

import numpy as np

from replay.table import Batch, Draw, StepSource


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
        order = rng.permutation(updates * draw.size)  # so that each update sees every source
        columns = {item.name: [getattr(b, item.name) for b in batches] for item in fields(Batch)}
        joined = Batch(**{name: _joined(parts) for name, parts in columns.items()})
        return joined.map(lambda array: array[order])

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
        counts = rng.multinomial(updates * draw.size, sizes / sizes.sum()).tolist()
        for source, count, own in zip(self._sources, counts, rng.spawn(len(sizes)), strict=True):
            if count:
                yield source, (Draw(count, draw.history, draw.horizon, draw.transitions), 1, own)


def _joined(parts: list[Any]) -> Any:
    """Only what every part has."""
    if any(part is None for part in parts):
        return None
    if isinstance(parts[0], dict):
        keys = [key for key in parts[0] if all(key in part for part in parts)]
        return {key: np.concatenate([part[key] for part in parts]) for key in keys}
    return np.concatenate(parts)
