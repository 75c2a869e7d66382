"""The replay buffer: single steps in a ring of columns, sampled uniformly or by priority."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from replay.rollout import LABEL, Rollout
from replay.table import Batch, Draw, StepSource, TableSettings
from robots.errors import InputError
from robots.spec import MEMORY, Arrays
from robots.state import nest, unnest

_LEAST_PRIORITY = 1e-6
_SINGLE_STEPS = Draw()


def steps_of(rollout: Rollout, draw: Draw = _SINGLE_STEPS, labels: bool = False) -> Arrays:
    """A rollout as `[T * B, ...]` columns, with what `draw` will need of each step.

    With memory, each robot's steps lie in a row, so that a sequence is a run of neighbours.
    """
    seen = {key: value[:-1] for key, value in rollout.observations.items()}
    if draw.history > 1:
        seen = rollout.windows(tuple(seen), draw.history)[0]
    columns = {
        **nest("observation", seen),
        **nest("next", rollout.next_observations()),
        "action": rollout.extras[LABEL] if labels else rollout.executed_actions,
        "reward": rollout.rewards,
        "terminated": rollout.terminated,
        "task": rollout.tasks,
    }
    if draw.memory_size:
        columns["memory"], columns["first"] = stored_memory(rollout, draw.memory_size)
        columns = {key: value.swapaxes(0, 1) for key, value in columns.items()}
    return {key: value.reshape(rollout.steps, *value.shape[2:]) for key, value in columns.items()}


def stored_memory(rollout: Rollout, size: int) -> tuple[np.ndarray, np.ndarray]:
    """Each step's memory, `[T, B, size]`, and where the step before did not leave it."""
    first, by_person = np.ones(rollout.rewards.shape, bool), rollout.interventions
    first[1:] = rollout.ended[:-1] | (by_person[:-1] & ~by_person[1:])
    return rollout.extras.get(MEMORY, np.zeros((*first.shape, size), np.float32)), first


def subset(steps: Arrays, keep: np.ndarray) -> Arrays:
    if "first" in steps:
        steps = steps | {"first": steps["first"] | ~np.roll(keep, 1)}
    return {key: column[keep] for key, column in steps.items()}


def batch_of(steps: Arrays) -> Batch:
    """From the columns of `steps_of`."""
    seen, following = unnest("observation", steps), unnest("next", steps)
    for key, newest in following.items():
        if seen[key].ndim > newest.ndim:  # a history, which moves on by one
            following[key] = np.concatenate([seen[key][:, 1:], newest[:, None]], axis=1)
    return Batch(
        observations=seen,
        actions=steps["action"][:, None],
        padding=np.zeros((len(steps["action"]), 1), bool),
        tasks=steps["task"],
        ids=np.arange(len(steps["action"])),
        rewards=steps["reward"],
        terminated=steps["terminated"],
        next_observations=following or None,
        memory=steps.get("memory"),
        first=steps.get("first"),
    )


class StepTable(StepSource):
    """A step's id counts insertions, so it names one step for ever. Its slot is id % capacity."""

    def __init__(self, name: str, settings: TableSettings) -> None:
        self.name, self.settings = name, settings
        self.inserted = 0
        self._capacity = 0  # steps; known once the first has shown its size
        self._step_bytes = 0
        self._columns: Arrays = {}
        self._chances = np.empty(0, np.float32)  # priority ** exponent, by slot

    def __len__(self) -> int:
        return min(self.inserted, self._capacity)

    @property
    def nbytes(self) -> int:
        return len(self) * self._step_bytes

    @property
    def removed(self) -> int:
        return self.inserted - len(self)

    def insert(self, steps: Arrays) -> None:
        count = len(steps["action"])
        if not count:
            return
        if not self._columns:
            self._allocate(steps)
        needed = count + (len(self) if self.settings.remover == "none" else 0)
        self._require(max(needed, self.settings.min_steps))
        slots = np.arange(self.inserted, self.inserted + count) % self._capacity
        for key, column in self._columns.items():
            column[slots] = steps[key]
        if self._prioritised:  # the highest so far, so that a new step is seen soon
            self._chances[slots] = self._chances[: len(self)].max() if len(self) else 1
        self.inserted += count

    def sample(self, draw: Draw, updates: int, rng: np.random.Generator) -> Batch:
        if draw.horizon > 1:
            raise InputError(f"The table '{self.name}' holds single actions: set policy.chunk=1.")
        count, weights = draw.sequences(updates), None
        if self._prioritised:
            chances = self._chances[: len(self)]
            edges = np.cumsum(chances, dtype=np.float64)
            slots = np.searchsorted(edges[:-1], rng.random(count) * edges[-1], side="right")
            weights = (chances.min() / chances[slots]) ** self.settings.weight_exponent
            weights = weights.repeat(draw.sequence)
        else:
            slots = rng.integers(len(self), size=count)
        # The step that was drawn ends its sequence. Before the oldest step comes the newest.
        places = (slots[:, None] - self.removed) % self._capacity + np.arange(1 - draw.sequence, 1)
        ids = self.removed + places.ravel() % len(self)
        slots = ids % self._capacity
        wanted = [key for key in self._columns if draw.transitions or not key.startswith("next/")]
        batch = batch_of({key: self._columns[key][slots] for key in wanted})
        if batch.first is not None:
            batch.first[:: draw.sequence] = batch.first[ids == self.removed] = True
        return replace(batch, ids=ids, weights=weights)

    def reprioritise(self, ids: np.ndarray, priorities: np.ndarray) -> None:
        if self._prioritised:
            held = ids >= self.removed  # a removed step's slot now belongs to another
            chances = (np.abs(priorities) + _LEAST_PRIORITY) ** self.settings.priority_exponent
            self._chances[ids[held] % self._capacity] = chances[held]

    def steps_from(self, first: int) -> Arrays:
        """The steps from id `first`, which must still be held, to the newest."""
        slots = np.arange(first, self.inserted) % self._capacity
        return {key: column[slots] for key, column in self._columns.items()}

    def get_state(self) -> Arrays:
        """All but the steps themselves."""
        return {"inserted": np.array(self.inserted), "chances": self._chances[: len(self)].copy()}

    def set_state(self, state: Arrays, segments: Iterable[Arrays]) -> None:
        """`segments` are consecutive runs of steps that end with the newest."""
        segments = list(segments)
        self.inserted = int(state["inserted"]) - sum(len(steps["action"]) for steps in segments)
        for steps in segments:
            self.insert(steps)
        self._chances[: len(state["chances"])] = state["chances"]

    @property
    def _prioritised(self) -> bool:
        return self.settings.sampler == "prioritised"

    def _allocate(self, steps: Arrays) -> None:
        self._step_bytes = sum(value[:1].nbytes for value in steps.values()) + 4 * self._prioritised
        self._capacity = self.settings.capacity_bytes // self._step_bytes
        # Untouched pages cost no memory, so a table grows with its contents.
        self._columns = {
            key: np.zeros((self._capacity, *value.shape[1:]), value.dtype)
            for key, value in steps.items()
        }
        self._chances = np.zeros(self._capacity * self._prioritised, np.float32)

    def _require(self, steps: int) -> None:
        if steps > self._capacity:
            raise InputError(
                f"The table '{self.name}' has to hold {steps:,} steps, which is "
                f"{steps * self._step_bytes:,} bytes, but replay.tables.{self.name}.capacity_bytes "
                f"is {self.settings.capacity_bytes:,}."
            )
