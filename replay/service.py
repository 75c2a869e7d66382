"""The replay service: every table of a run, behind one call a round."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from replay.annotation import Annotator, annotated
from replay.pooled import Pooled, TaskTables
from replay.queue import Queue, RolloutRef
from replay.rollout import Rollout
from replay.step_columns import steps_of, subset
from replay.step_table import StepTable
from replay.table import (
    DEMONSTRATIONS,
    REHEARSAL,
    Batch,
    Draw,
    Hindsight,
    ReplaySettings,
    StepSource,
)
from robots.goals import Goals
from robots.seeds import derive_rng
from robots.spec import Arrays
from robots.state import nest, unnest

type Served = dict[str, Batch | list[RolloutRef]]


@dataclass(frozen=True)
class Serving:
    updates: int  # that the batches are for; 0 while a table is still filling
    metrics: dict[str, float]


@dataclass(frozen=True)
class ReplayState:
    """Steps are saved once, in segments named `<table>-<first id>-<end id>`."""

    arrays: Arrays = field(default_factory=dict)
    names: tuple[str, ...] = ()  # of all the segments that this state needs, oldest first
    segments: Mapping[str, Arrays] = field(default_factory=dict)  # from `state`, the new ones only


class ReplayService:
    def __init__(
        self,
        settings: ReplaySettings,
        seed: int,
        sources: Mapping[str, StepSource] = {},
        state: ReplayState | None = None,
        task_weights: Sequence[float] = (1,),
        rehearsal_share: float = 0,
        goals: Goals | None = None,
    ) -> None:
        """`sources` are tables that are full from the start, such as demonstrations.

        A table in `settings` that has the name of one adds its steps to it. With `goals`,
        transitions are relabelled in hindsight.
        """
        self._settings, self._seed = settings, seed
        self._hindsight = Hindsight(goals, settings.hindsight_share) if goals else None
        self._queues: dict[str, Queue] = {}
        self._rehearsal_share = rehearsal_share
        self._tables: dict[str, StepTable | TaskTables] = {}
        self._parts: dict[str, StepTable] = {}  # of all the tables, as they are saved
        for name, table in settings.tables.items():
            if table.sampler == "queue":
                self._queues[name] = Queue(name, table)
            elif table.per_task and len(task_weights) > 1:
                self._tables[name] = by_task = TaskTables(name, table, task_weights)
                self._parts |= {part.name: part for part in by_task.parts}
            else:
                self._tables[name] = self._parts[name] = StepTable(name, table)
        self._recorded = dict(sources)
        self._annotators: Sequence[Annotator] = ()
        self._annotated_rewards: list[np.ndarray] = []  # of this round
        self._pool_sources()
        self._round = -1
        self._inserted_before: dict[str, int] = {}
        self._saved: dict[str, list[range]] = {name: [] for name in self._parts}
        if state and state.arrays:
            self._restore(state)

    def annotate(self, build: Callable[[], Sequence[Annotator]], draws: Mapping[str, Draw]) -> None:
        """Rewrite the demonstrations, and each rollout that a table of steps takes from now on."""
        self._annotators = build()
        recorded: Any = self._recorded.pop(DEMONSTRATIONS, None)  # its module imports pyarrow
        if recorded and (draw := self._with_hindsight(draws).get(DEMONSTRATIONS)):
            self._recorded[DEMONSTRATIONS] = recorded.annotated(self._annotators, draw)
        self._pool_sources()

    def exchange(
        self, round_index: int, refs: Sequence[RolloutRef], draws: Mapping[str, Draw], most: int
    ) -> tuple[Serving, Served]:
        """Insert a round's rollouts in order, then draw the data for at most `most` updates.

        Asking for the same round again, after a rollout was lost, inserts no step twice.
        """
        draws = self._with_hindsight(draws)
        if self._tables and round_index != self._round:
            rollouts = [ref.rollout.open() for ref in refs]  # all, or none if one is lost
            self._inserted_before = {name: t.inserted for name, t in self._tables.items()}
            rollouts = list(annotated(rollouts, self._annotators))
            if self._annotators:
                self._annotated_rewards = [rollout.rewards.ravel() for rollout in rollouts]
            for rollout in rollouts:
                self._insert(rollout, draws)
        self._round = round_index
        for queue in self._queues.values():
            for ref in refs:
                queue.insert(ref)
        metrics = self._metrics()
        served: Served = {name: queue.take() for name, queue in self._queues.items()}
        updates = min(most, self._allowed_updates(draws))
        for name, draw in draws.items():
            if updates and (source := self._source(name, draws)):
                served[name] = self._sample(name, source, draw, updates, round_index)
        return Serving(updates, metrics), served

    def serve_offline(
        self, draws: Mapping[str, Draw], updates: range, block: int
    ) -> tuple[Serving, Served]:
        """The data for `updates`, which lie within one of the run's blocks of `block` updates.

        Whole blocks are drawn, so an update's batch does not depend on where a round was cut.
        """
        index, first = divmod(updates.start, block)
        served: Served = {}
        for name, draw in self._with_hindsight(draws).items():
            batch = self._sample(name, self._source(name, draws), draw, block, index)
            rows = slice(first * draw.size, (first + len(updates)) * draw.size)
            served[name] = batch if draw.every else batch[rows]
        return Serving(len(updates), {}), served

    def reprioritise(self, priorities: Mapping[str, tuple[np.ndarray, np.ndarray]]) -> None:
        """Step ids and their new priorities, by table."""
        for name, (ids, values) in priorities.items():
            if name in self._tables:
                self._tables[name].reprioritise(ids, values)

    def state(self) -> ReplayState:
        """The caller must keep the segments: each is handed out once."""
        arrays: Arrays = {}
        names, segments = [], {}
        for name, table in self._parts.items():
            spans = [span for span in self._saved[name] if span.stop > table.removed]
            if unsaved := range(spans[-1].stop if spans else table.removed, table.inserted):
                spans.append(unsaved)
                segments[_segment_name(name, unsaved)] = table.steps_from(unsaved.start)
            self._saved[name] = spans
            names += [_segment_name(name, span) for span in spans]
            arrays |= nest(name, table.get_state())
        return ReplayState(arrays, tuple(names), segments)

    def close(self) -> None:
        for source in self._sources.values():
            source.close()

    def _pool_sources(self) -> None:
        self._sources = {**self._recorded, **self._tables}
        for name in self._recorded.keys() & self._tables.keys():
            self._sources[name] = Pooled([self._recorded[name], self._tables[name]])

    def _with_hindsight(self, draws: Mapping[str, Draw]) -> dict[str, Draw]:
        return {
            name: replace(draw, hindsight=self._hindsight) if draw.transitions else draw
            for name, draw in draws.items()
        }

    def _insert(self, rollout: Rollout, draws: Mapping[str, Draw]) -> None:
        for name, table in self._tables.items():
            keeps, draw = table.settings.keeps, draws.get(name, Draw())
            if keeps != "interventions":
                table.insert(steps_of(rollout, draw, labels=keeps == "labels"))
            elif rollout.interventions.any():
                by_person = rollout.interventions.T if draw.memory_size else rollout.interventions
                table.insert(subset(steps_of(rollout, draw), by_person.ravel()))

    def _restore(self, state: ReplayState) -> None:
        for segment in state.names:
            name, first, end = segment.rsplit("-", 2)
            self._saved[name].append(range(int(first), int(end)))
        for name, table in self._parts.items():
            segments = (state.segments[_segment_name(name, span)] for span in self._saved[name])
            table.set_state(unnest(name, state.arrays), segments)

    def _allowed_updates(self, draws: Mapping[str, Draw]) -> int:
        allowed = [self._settings.updates_per_round]
        for name in draws.keys() & self._tables.keys():
            table = self._tables[name]
            least, ratio = table.settings.min_steps, table.settings.samples_per_insert
            if table.inserted < least:
                return 0
            if ratio is not None:
                draw = draws[name]
                learned = draw.size - draw.sequences(1) * draw.burn_in
                before, now = (
                    int(ratio * max(0, inserted - least) / learned)
                    for inserted in (self._inserted_before[name], table.inserted)
                )
                allowed.append(now - before)
        return min(allowed)

    def _source(self, name: str, draws: Mapping[str, Draw]) -> StepSource:
        source, share = self._sources.get(name, Pooled([])), self._rehearsal_share
        if name == DEMONSTRATIONS and share and REHEARSAL not in draws:
            return Pooled([source, self._sources[REHEARSAL]], (1 - share, share))
        return source

    def _sample(self, name: str, source: StepSource, draw: Draw, updates: int, index: int) -> Batch:
        if draw.every:
            return source.sample(draw, 1, self._rng(name, 0))
        batch = source.sample(draw, updates, self._rng(name, index))
        source.prefetch(draw, updates, self._rng(name, index + 1))
        return batch

    def _rng(self, table: str, round_index: int) -> np.random.Generator:
        return derive_rng(self._seed, f"sample {table}", round_index)

    def _metrics(self) -> dict[str, float]:
        tables: list[Queue | StepTable | TaskTables] = [
            *self._queues.values(),
            *self._tables.values(),
        ]
        rewards = self._annotated_rewards
        paid = {"replay/reward_mean": float(np.concatenate(rewards).mean())} if rewards else {}
        return paid | {
            f"replay/{table.name}_{quantity}": value
            for table in tables
            for quantity, value in (("steps", len(table)), ("bytes", table.nbytes))
        }


def _segment_name(table: str, span: range) -> str:
    return f"{table}-{span.start}-{span.stop}"
