"""The replay buffer: single steps in a ring of columns, sampled uniformly or by priority."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from replay.frames import FramePool
from replay.step_columns import ENTERS, LEAVES, batch_of, moved_on
from replay.table import Batch, Draw, TableSettings
from replay.transitions import NONE, Trajectories, with_outcomes
from robots.errors import InputError
from robots.spec import Arrays

_LEAST_PRIORITY = 1e-6


class StepTable(Trajectories):
    """A step's id counts insertions, so it names one step for ever. Its slot is id % capacity."""

    def __init__(self, name: str, settings: TableSettings) -> None:
        self.name, self.settings = name, settings
        self.inserted = self.removed = 0
        self._capacity = 0  # steps; known once the first has shown its size
        self._step_bytes = 0  # without the frames in the pool
        self._columns: Arrays = {}
        self._frames = FramePool()
        self._chances = np.empty(0, np.float32)  # priority ** exponent, by slot
        self._successors = np.empty(0, np.int64)  # ids, by slot
        self._open: dict[int, int] = {}  # the steps that wait for a successor, by their mark

    def __len__(self) -> int:
        return self.inserted - self.removed

    @property
    def nbytes(self) -> int:
        return len(self) * self._step_bytes + self._frames.nbytes

    def insert(self, steps: Arrays) -> None:
        count = len(steps["action"])
        if not count:
            return
        if self.settings.shares_frames:
            steps = self._frames.referenced(steps)
        if not self._columns:
            self._allocate(steps)
        needed = count + (len(self) if self.settings.remover == "none" else 0)
        self._require(max(needed, self.settings.min_steps))
        highest = self._chances[: self.inserted].max() if self._prioritised and len(self) else 1
        self._remove(max(0, len(self) + count - self._capacity))
        slots = np.arange(self.inserted, self.inserted + count) % self._capacity
        for key, column in self._columns.items():
            column[slots] = self._frames.hold(steps[key]) if column.dtype == object else steps[key]
        if self._prioritised:  # so that a new step is seen soon
            self._chances[slots] = highest
        if ENTERS in steps:
            self._link(steps[ENTERS].tolist(), steps[LEAVES].tolist())
        self.inserted += count
        while self.nbytes > self.settings.capacity_bytes:  # an episode has a frame more than steps
            if len(self) == 1 or self.settings.remover == "none":
                raise self._too_small(len(self), self.nbytes)
            self._remove(1)

    def sample(self, draw: Draw, updates: int, rng: np.random.Generator) -> Batch:
        if draw.horizon > 1 and self.settings.keeps == "labels":
            raise InputError(f"The table '{self.name}' holds single actions: set policy.chunk=1.")
        count, weights = draw.sequences(updates), None
        if self._prioritised:
            chances = self._chances[: self.inserted]
            edges = np.cumsum(chances, dtype=np.float64)
            slots = np.searchsorted(edges[:-1], rng.random(count) * edges[-1], side="right")
            least = chances.min(where=chances > 0, initial=np.inf)
            weights = ((least / chances[slots]) ** self.settings.weight_exponent).repeat(
                draw.sequence
            )
            places = (slots - self.removed) % self._capacity
        else:
            places = rng.integers(len(self), size=count) - self.removed
        # The step that was drawn ends its sequence. Before the oldest step comes the newest.
        places = places[:, None] + np.arange(1 - draw.sequence, 1)
        ids = self.removed + places.ravel() % len(self)
        own = [key for key in self._columns if not key.startswith("next/")]
        batch = batch_of({key: self._decoded(key, self._at(key, ids)) for key in own})
        if batch.first is not None:
            batch.first[:: draw.sequence] = batch.first[ids == self.removed] = True
        batch = replace(batch, ids=ids, weights=weights)
        if draw.horizon > 1:
            batch = self._with_chunks(batch, draw.horizon)
        return with_outcomes(self, batch, draw, rng) if draw.transitions else batch

    def successors(self, ids: np.ndarray) -> np.ndarray:
        return self._successors[ids % self._capacity]

    def outcomes(self, ids: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self._at("reward", ids), self._at("terminated", ids)

    def seen_after(self, ids: np.ndarray, keys: Iterable[str], history: int) -> Arrays:
        following = {}
        for key in keys:
            newest = self._at(f"next/{key}", ids)
            if history > 1:
                newest = moved_on(self._at(f"observation/{key}", ids), newest)
            following[key] = self._decoded(f"next/{key}", newest)
        return following

    def reprioritise(self, ids: np.ndarray, priorities: np.ndarray) -> None:
        if self._prioritised:
            held = ids >= self.removed  # a removed step's slot now belongs to another
            chances = (np.abs(priorities) + _LEAST_PRIORITY) ** self.settings.priority_exponent
            self._chances[ids[held] % self._capacity] = chances[held]

    def steps_from(self, first: int) -> Arrays:
        """The steps from id `first`, which must still be held, to the newest."""
        ids = np.arange(first, self.inserted)
        return self._frames.packed({key: self._at(key, ids) for key in self._columns})

    def get_state(self) -> Arrays:
        """All but the steps themselves."""
        chances = self._chances[: self.inserted].copy()
        return {"inserted": np.array(self.inserted), "chances": chances}

    def set_state(self, state: Arrays, segments: Iterable[Arrays]) -> None:
        """`segments` are consecutive runs of steps that end with the newest."""
        segments = list(segments)
        self.inserted = int(state["inserted"]) - sum(len(steps["action"]) for steps in segments)
        self.removed = self.inserted
        for steps in segments:
            self.insert(steps)
        self._chances[: len(state["chances"])] = state["chances"]

    @property
    def _prioritised(self) -> bool:
        return self.settings.sampler == "prioritised"

    def _with_chunks(self, batch: Batch, horizon: int) -> Batch:
        """Each step with the actions after it, for as long as the same driver went on."""
        ids, padding = [batch.ids], [np.zeros(len(batch), bool)]
        for _ in range(1, horizon):
            following = self.successors(ids[-1])
            padding.append(following == NONE)
            ids.append(np.where(padding[-1], ids[-1], following))
        actions = self._at("action", np.stack(ids, 1))
        return replace(batch, actions=actions, padding=np.stack(padding, 1))

    def _at(self, key: str, ids: np.ndarray) -> np.ndarray:
        return self._columns[key].take(ids % self._capacity, axis=0)

    def _decoded(self, key: str, rows: np.ndarray) -> np.ndarray:
        return self._frames.pictures(key, rows) if rows.dtype == object else rows

    def _link(self, enters: list[int], leaves: list[int]) -> None:
        for step, (entering, leaving) in enumerate(zip(enters, leaves, strict=True), self.inserted):
            self._successors[step % self._capacity] = NONE
            if (before := self._open.pop(entering, NONE)) >= self.removed:
                self._successors[before % self._capacity] = step
            if leaving:
                self._open[leaving] = step
        if len(self._open) > 2 * self._capacity:
            self._open = {mark: step for mark, step in self._open.items() if step >= self.removed}

    def _remove(self, count: int) -> None:
        """The oldest steps."""
        slots = np.arange(self.removed, self.removed + count) % self._capacity
        for column in self._columns.values():
            if column.dtype == object:
                self._frames.release(column[slots])
                column[slots] = None
        if self._prioritised:
            self._chances[slots] = 0
        self.removed += count

    def _allocate(self, steps: Arrays) -> None:
        self._step_bytes = sum(value[:1].nbytes for value in steps.values())
        self._step_bytes += 4 * self._prioritised + 8 * (ENTERS in steps)
        self._capacity = self.settings.capacity_bytes // self._usual_bytes
        # Untouched pages cost no memory, so a table grows with its contents.
        self._columns = {
            key: np.zeros((self._capacity, *value.shape[1:]), value.dtype)
            for key, value in steps.items()
        }
        self._chances = np.zeros(self._capacity * self._prioritised, np.float32)
        self._successors = np.zeros(self._capacity * (ENTERS in steps), np.int64)

    @property
    def _usual_bytes(self) -> int:
        return self._step_bytes + self._frames.bytes_of_a_moment

    def _require(self, steps: int) -> None:
        if steps > self._capacity:
            raise self._too_small(steps, steps * self._usual_bytes)

    def _too_small(self, steps: int, size: int) -> InputError:
        return InputError(
            f"The table '{self.name}' has to hold {steps:,} steps, which is {size:,} bytes, but "
            f"replay.tables.{self.name}.capacity_bytes is {self.settings.capacity_bytes:,}."
        )
