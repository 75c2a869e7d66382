"""What drawn steps led to: over several steps, and under goals chosen in hindsight."""

from abc import abstractmethod
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from replay.table import Batch, Draw, StepSource
from robots.goals import Goals
from robots.spec import Arrays

NONE = -1  # in place of a step's id
_FURTHEST_GOAL = 500  # steps ahead


class Trajectories(StepSource):
    """Steps that can be followed through time."""

    @abstractmethod
    def successors(self, ids: np.ndarray) -> np.ndarray:
        """`NONE` after an ending, a time limit or the newest step, and where the driver changes.

        Else a policy's action would be credited with the rescue by a person that it made needful.
        """

    @abstractmethod
    def outcomes(self, ids: np.ndarray) -> tuple[np.ndarray | None, np.ndarray]:
        """The rewards, if they are known, and whether each step terminated its episode."""

    @abstractmethod
    def seen_after(self, ids: np.ndarray, keys: Iterable[str], history: int) -> Arrays:
        """The next observations."""


def with_outcomes(
    source: Trajectories, batch: Batch, draw: Draw, rng: np.random.Generator
) -> Batch:
    """`batch` as transitions. Each ends after `draw.n_step` steps, or where its trajectory does."""
    relabelling = draw.hindsight and _Relabelling(source, batch, draw, rng)
    last, spans = batch.ids.copy(), np.ones(len(batch), np.int32)
    rows = np.arange(len(batch))

    def outcomes() -> tuple[np.ndarray | None, np.ndarray]:
        own = source.outcomes(last[rows])
        return relabelling.outcomes(rows, last[rows], *own) if relabelling else own

    rewards, terminated = outcomes()
    for ahead in range(1, draw.n_step):
        following = source.successors(last[rows])
        goes_on = (following != NONE) & ~terminated[rows]
        if not len(rows := rows[goes_on]):
            break
        last[rows], spans[rows] = following[goes_on], ahead + 1
        earned, terminated[rows] = outcomes()
        if rewards is not None and earned is not None:
            rewards[rows] += draw.gamma**ahead * earned
    seen, after = batch.observations, source.seen_after(last, batch.observations, draw.history)
    if relabelling:
        seen, after = relabelling.shown(seen), relabelling.shown(after)
    return replace(
        batch,
        observations=seen,
        rewards=rewards,
        terminated=terminated,
        next_observations=after,
        spans=spans if draw.n_step > 1 else None,
    )


class _Relabelling:
    """Gives some steps a goal that their episode achieved later (Andrychowicz et al., 2017)."""

    def __init__(
        self, source: Trajectories, batch: Batch, draw: Draw, rng: np.random.Generator
    ) -> None:
        assert draw.hindsight
        self._source, self._history = source, draw.history
        self._task: Goals = draw.hindsight.goals
        self._chosen = rng.random(len(batch)) < draw.hindsight.share
        self._goals = self._task.achieved(self._seen_after(_later(source, batch.ids, rng)))

    def outcomes(
        self, rows: np.ndarray, ids: np.ndarray, rewards: np.ndarray | None, terminated: np.ndarray
    ) -> tuple[np.ndarray | None, np.ndarray]:
        """Of the steps `ids`, which those rows of the batch have come to."""
        if (chosen := self._chosen[rows]).any():
            seen, goals = self._seen_after(ids[chosen]), self._goals[rows[chosen]]
            earned, terminated[chosen] = self._task.judge(seen, goals, terminated[chosen])
            if rewards is not None:
                rewards[chosen] = earned
        return rewards, terminated

    def shown(self, observations: Arrays) -> Arrays:
        """The batch's observations with the new goals in them."""
        chosen, task = self._chosen, self._task
        rows = {key: observations[key][chosen] for key in task.features}
        goals = self._goals[chosen]
        if self._history > 1:
            goals = goals[:, None].repeat(self._history, axis=1)
        changed = dict(observations)
        for key, values in task.aimed_at(rows, goals).items():
            changed[key] = observations[key].copy()
            changed[key][chosen] = values
        return changed

    def _seen_after(self, ids: np.ndarray) -> Arrays:
        return self._source.seen_after(ids, self._task.features, 1)


def _later(source: Trajectories, ids: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """For each step, itself or one of those that follow it, all equally likely."""
    chosen, rows = ids.copy(), np.arange(len(ids))
    for count in range(2, _FURTHEST_GOAL):  # reservoir sampling
        ids = source.successors(ids)
        rows, ids = rows[ids != NONE], ids[ids != NONE]
        if not len(ids):
            break
        taken = rng.random(len(ids)) < 1 / count
        chosen[rows[taken]] = ids[taken]
    return chosen
