"""Demonstrations as a table to sample steps from."""

import math
import os
import threading
from collections import OrderedDict
from collections.abc import Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cached_property

import numpy as np

from replay.annotation import Annotator, annotated, table_of
from replay.datasets.clips import Clip
from replay.datasets.dataset import Dataset
from replay.episode import Episode
from replay.episode_rollout import episode_rollout
from replay.pooled import Pooled
from replay.rollout import Rollout
from replay.table import Batch, Draw, StepSource
from replay.transitions import NONE, Trajectories, with_outcomes
from robots.errors import InputError
from robots.spec import Arrays

type Place = tuple[Clip, int]  # a step of a clip


class PictureCache:
    """Decodes in background threads, and drops the least recently used. It changes only speed."""

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity  # bytes
        self.held_bytes = 0
        self._held: OrderedDict[Place, np.ndarray] = OrderedDict()
        self._coming: dict[Place, Future[dict[int, np.ndarray]]] = {}
        self._lock = threading.Lock()
        self._pool: ThreadPoolExecutor | None = None

    def get(self, places: Sequence[Place]) -> np.ndarray:
        """`[len(places), height, width, channels]`, waiting for those not yet decoded."""
        with self._lock:
            found = self._touch(places)
            self._start(places)
            awaited = {place: self._coming[place] for place in places if place not in found}
        found |= {place: job.result()[place[1]] for place, job in awaited.items()}
        return np.stack([found[place] for place in places])

    def warm(self, places: Sequence[Place], picture_bytes: int) -> None:
        """Start on as many of `places` as could stay in the cache until they are asked for."""
        with self._lock:
            room = max(self.capacity // picture_bytes - len(self._coming), 0)
            fitting = list(dict.fromkeys(places))[:room]
            self._touch(fitting)
            self._start(fitting)

    def close(self) -> None:
        """Stop the threads. They start again if more is asked for."""
        pool, self._pool = self._pool, None
        if pool:
            pool.shutdown(cancel_futures=True)
        self._coming.clear()

    def _touch(self, places: Iterable[Place]) -> dict[Place, np.ndarray]:
        found = {place: self._held[place] for place in places if place in self._held}
        for place in found:
            self._held.move_to_end(place)
        return found

    def _start(self, places: Iterable[Place]) -> None:
        missing: dict[Clip, set[int]] = {}
        for clip, step in places:
            if (clip, step) not in self._held and (clip, step) not in self._coming:
                missing.setdefault(clip, set()).add(step)
        for clip, steps in missing.items():
            self._pool = self._pool or ThreadPoolExecutor(min(os.cpu_count() or 1, 8), "decode")
            job = self._pool.submit(self._decode, clip, steps)
            self._coming |= {(clip, step): job for step in steps}

    def _decode(self, clip: Clip, steps: set[int]) -> dict[int, np.ndarray]:
        wanted, size = {}, 0
        try:
            for step, load in clip.pictures(sorted(steps)):
                if step in steps:
                    wanted[step] = self._keep((clip, step), load())
                    size = wanted[step].nbytes
                elif (
                    self.held_bytes + size < 0.9 * self.capacity and (clip, step) not in self._held
                ):
                    # Decoded on the way to another, so nearly free while there is room to spare.
                    size = self._keep((clip, step), load()).nbytes
        finally:
            with self._lock:
                for step in steps:
                    self._coming.pop((clip, step), None)
        return wanted

    def _keep(self, place: Place, picture: np.ndarray) -> np.ndarray:
        with self._lock:
            if place not in self._held and picture.nbytes <= self.capacity:
                while self.held_bytes + picture.nbytes > self.capacity:
                    self.held_bytes -= self._held.popitem(last=False)[1].nbytes
                self._held[place] = picture
                self.held_bytes += picture.nbytes
        return picture


class StepStore:
    """The episodes of datasets that share a layout, end to end in flat arrays.

    Each episode has one row of observations more than it has steps, for where it ended. So the
    observation of step `s`, which is in episode `e`, is in row `s + e`.
    """

    def __init__(
        self,
        datasets: Sequence[Dataset],
        tasks: Sequence[int],
        cache_bytes: int,
        only_corrections: bool = False,
    ) -> None:
        """With `only_corrections`, no step is drawn that was recorded as a policy's own."""
        self.features = datasets[0].spec.observations
        self.cache = PictureCache(cache_bytes)
        self.origins = [(data, n) for data in datasets for n in range(data.episode_count)]
        episodes = [episode for data in datasets for episode in data.vector_episodes]
        vectors = [key for key, feature in self.features.items() if not feature.is_image]

        # [episodes]
        self.tasks = np.array(tasks)
        self.datasets = np.repeat(range(len(datasets)), [data.episode_count for data in datasets])
        self.lengths = np.array([len(episode) for episode in episodes])
        self.starts = np.cumsum(self.lengths) - self.lengths
        self.terminated = np.array([episode.terminated for episode in episodes], bool)
        self.has_final = np.array([_has_final(data, n, vectors) for data, n in self.origins])
        # [steps, ...]
        self.episodes = np.repeat(np.arange(len(episodes)), self.lengths)
        self.actions = np.concatenate([episode.actions for episode in episodes])
        rewards = [episode.rewards for episode in episodes if episode.rewards is not None]
        complete = len(rewards) == len(episodes)
        self.rewards = np.concatenate(rewards, dtype=np.float32) if complete else None
        self.lasts = self.starts + self.lengths - 1
        # An episode that was cut short with no final observation has a step that leads nowhere.
        self.dead_ends = self.lasts[~(self.has_final | self.terminated)]
        by_person = np.concatenate([_by_person(episode) for episode in episodes])
        self.continued = by_person == np.roll(by_person, -1)
        self.continued[self.lasts] = self.continued[self.dead_ends - 1] = False
        self.drawn = by_person if only_corrections else np.ones_like(by_person)
        stops = np.union1d(self.lasts, np.flatnonzero(~np.roll(self.drawn, -1)))
        self.chunk_lasts = stops[np.searchsorted(stops, np.arange(len(by_person)))]
        # [steps + episodes, n]
        self.vectors = {
            key: np.concatenate([part for episode in episodes for part in _with_end(episode, key)])
            for key in vectors
        }

    def observations(
        self, episodes: np.ndarray, offsets: np.ndarray, keys: Iterable[str]
    ) -> Arrays:
        """Those at `offsets` from the start of `episodes`; the two have the same shape."""
        rows = self.starts[episodes] + episodes + offsets
        gathered = {}
        for key in keys:
            if (feature := self.features[key]).is_image:
                pictures = self.cache.get(self._places(key, episodes, offsets))
                gathered[key] = pictures.reshape(*rows.shape, *feature.shape)
            else:
                gathered[key] = self.vectors[key].take(rows, axis=0)
        return gathered

    def warm(self, episodes: np.ndarray, offsets: np.ndarray) -> None:
        sizes = {key: math.prod(f.shape) for key, f in self.features.items() if f.is_image}
        by_camera = [self._places(key, episodes, offsets) for key in sizes]
        places = [place for moment in zip(*by_camera, strict=True) for place in moment]
        self.cache.warm(places, max(sizes.values()))

    def _places(self, key: str, episodes: np.ndarray, offsets: np.ndarray) -> list[Place]:
        places = []
        for episode, offset in zip(
            episodes.ravel().tolist(), offsets.ravel().tolist(), strict=True
        ):
            dataset, number = self.origins[episode]
            camera, last = dataset.cameras[key], int(self.lengths[episode]) - 1
            final = camera.finals[number] if offset > last else None
            places.append((final, 0) if final else (camera.clips[number], min(offset, last)))
        return places


class DemonstrationSteps(Trajectories):
    """Some episodes of a store. `Batch.ids` number the steps of the whole store."""

    def __init__(
        self, store: StepStore, episodes: np.ndarray, weights: Sequence[float] | None
    ) -> None:
        self._store, self._episodes, self._weights = store, episodes, weights
        self.ids = np.flatnonzero(np.isin(store.episodes, episodes) & store.drawn)  # ascending

    def __len__(self) -> int:
        return len(self.ids)

    @property
    def episode_count(self) -> int:
        return len(self._episodes)

    @property
    def task_indices(self) -> list[int]:
        """The tasks that have an episode here, as indices into `Demonstrations.tasks`."""
        return np.unique(self._store.tasks[self._episodes]).tolist()

    def of_task(self, task: int) -> "DemonstrationSteps | None":
        """The episodes of that task alone, or None if there are none. The cache is shared."""
        episodes = self._episodes[self._store.tasks[self._episodes] == task]
        return DemonstrationSteps(self._store, episodes, self._weights) if len(episodes) else None

    def episode(self, number: int) -> Episode:
        """One of `range(episode_count)`, whole and with its pictures."""
        dataset, position = self._store.origins[self._episodes[number]]
        return dataset.episode(position)

    def annotated(self, annotators: Sequence[Annotator], draw: Draw) -> StepSource:
        """These episodes as `annotators` rewrite them, in memory."""
        store, tables, weights = self._store, [], []
        for dataset in np.unique(store.datasets[self._episodes]).tolist():
            numbers = np.flatnonzero(store.datasets[self._episodes] == dataset)
            rollouts = annotated(map(self._rollout, numbers.tolist()), annotators)
            if table := table_of(rollouts, store.lengths[self._episodes[numbers]].sum(), draw):
                tables.append(table)
                weights += [self._weights[dataset]] if self._weights else []
        return Pooled(tables, weights)

    def _rollout(self, number: int) -> Rollout:
        task = self._store.tasks[self._episodes[number]]
        return episode_rollout(self.episode(number), self._store.features, task)

    def sample(self, draw: Draw, updates: int, rng: np.random.Generator) -> Batch:
        batch = self.gather(self._choose(draw, updates, rng), draw)
        return with_outcomes(self, batch, draw, rng) if draw.transitions else batch

    def gather(self, ids: np.ndarray, draw: Draw) -> Batch:
        """The steps `ids`, without what they led to."""
        store = self._store
        episodes = store.episodes[ids]
        last = store.chunk_lasts[ids, None]
        ahead = ids[:, None] + np.arange(draw.horizon)
        optional: dict = {}
        if draw.memory_size:  # none was stored, so a sequence in mid-episode needs its burn-in
            first = (ids == store.starts[episodes]) | (ids != np.roll(ids, 1) + 1)
            first[:: draw.sequence] = True
            optional = {
                "first": first,
                "memory": np.zeros((len(ids), draw.memory_size), np.float32),
            }
        return Batch(
            observations=store.observations(*self._window(ids, draw.history, 0), store.features),
            actions=store.actions.take(np.minimum(ahead, last), axis=0),
            padding=ahead > last,
            tasks=store.tasks[episodes],
            ids=ids,
            **optional,
        )

    def successors(self, ids: np.ndarray) -> np.ndarray:
        return np.where(self._store.continued[ids], ids + 1, NONE)

    def outcomes(self, ids: np.ndarray) -> tuple[np.ndarray | None, np.ndarray]:
        store, episodes = self._store, self._store.episodes[ids]
        terminated = store.terminated[episodes] & (ids == store.lasts[episodes])
        return None if store.rewards is None else store.rewards[ids], terminated

    def seen_after(self, ids: np.ndarray, keys: Iterable[str], history: int) -> Arrays:
        return self._store.observations(*self._window(ids, history, 1), keys)

    def prefetch(self, draw: Draw, updates: int, rng: np.random.Generator) -> None:
        if len(self._store.vectors) < len(self._store.features):
            ids, following = self._choose(draw, updates, rng), int(draw.transitions)
            self._store.warm(*self._window(ids, draw.history + following, following))

    def close(self) -> None:
        self._store.cache.close()

    def _window(self, ids: np.ndarray, history: int, shift: int) -> tuple[np.ndarray, np.ndarray]:
        """Episodes and offsets of the `history` observations that end `shift` after each step."""
        episodes = self._store.episodes[ids]
        offsets = ids - self._store.starts[episodes] + shift
        if history == 1:
            return episodes, offsets
        offsets = np.maximum(offsets[:, None] + np.arange(1 - history, 1), 0)
        return np.broadcast_to(episodes[:, None], offsets.shape), offsets

    def _choose(self, draw: Draw, updates: int, rng: np.random.Generator) -> np.ndarray:
        """Each step that is drawn ends a sequence. Before a dataset's first comes its last."""
        count = draw.sequences(updates)
        ids, edges = self._transitions if draw.transitions else self._steps
        if self._weights is None:
            places = rng.integers(len(ids), size=count)
            datasets = np.searchsorted(edges, places, side="right") - 1
        else:
            shares = np.array(self._weights) * (np.diff(edges) > 0)
            datasets = rng.choice(len(shares), count, p=shares / shares.sum())
            places = rng.integers(edges[datasets], edges[datasets + 1])
        low, high = edges[datasets, None], edges[datasets + 1, None]
        places = places[:, None] + np.arange(1 - draw.sequence, 1)
        return ids[low + (places - low) % (high - low)].ravel()

    @cached_property
    def _steps(self) -> tuple[np.ndarray, np.ndarray]:
        return self._by_dataset(self.ids)

    @cached_property
    def _transitions(self) -> tuple[np.ndarray, np.ndarray]:
        ids = np.setdiff1d(self.ids, self._store.dead_ends, assume_unique=True)
        if not len(ids):
            raise InputError("The demonstrations hold no transition: each has a single frame.")
        return self._by_dataset(ids)

    def _by_dataset(self, ids: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """`ids`, and the positions in it at which each dataset starts and the last one ends."""
        datasets = self._store.datasets
        return ids, np.searchsorted(datasets[self._store.episodes[ids]], range(datasets[-1] + 2))


def _has_final(dataset: Dataset, number: int, vectors: Sequence[str]) -> bool:
    final = dataset.vector_episodes[number].final_observation or {}
    pictured = all(camera.finals[number] for camera in dataset.cameras.values())
    return pictured and all(key in final for key in vectors)


def _by_person(episode: Episode) -> np.ndarray:
    return np.ones(len(episode), bool) if episode.interventions is None else episode.interventions


def _with_end(episode: Episode, key: str) -> tuple[np.ndarray, np.ndarray]:
    rows = episode.observations[key]
    return rows, (episode.final_observation or {}).get(key, rows[-1])[None]
