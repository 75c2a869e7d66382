"""Plays whole episodes to be recorded."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from policies.action_map import ActionMap
from policies.pilot import Pilot
from policies.snapshot import Snapshot
from replay.episode import Episode
from robots.episodes import Episodes
from robots.errors import InputError, RunError, TaskError
from robots.recipe import Recipe
from robots.robot import Robot, Step
from robots.seeds import derive_rng, derive_seed
from robots.spec import Arrays
from robots.task import Task


@dataclass(frozen=True)
class RecordingPlan:
    """Episode i plays task i % len(tasks), and depends on the seed and i alone."""

    robot: Recipe
    tasks: tuple[Task, ...]
    seed: int
    snapshot: Snapshot
    noise: float = 0.0
    only_successes: bool = False
    attempts: int = 1  # at each episode, when only successes are kept


def episode_id(index: int) -> str:
    return f"{index:09d}"


class Demonstrator:
    def __init__(self, plan: RecordingPlan, size: int = 1) -> None:
        """`size` is the number of episodes that `play` takes at once. `record` needs 1."""
        self._plan = plan
        self._episodes = Episodes(plan.robot.build(Robot, size), plan.tasks)
        self._pilot = Pilot(plan.snapshot)
        self._spec = spec = self._episodes.robot.spec
        self._map = ActionMap.of(spec, tuple(spec.observations), chunk=1)
        self._steps_taken = 0

    def pulse(self) -> int:
        """Changes as long as work goes on. Called from another thread."""
        return self._steps_taken

    def record(self, index: int) -> Episode:
        plan = self._plan
        for attempt in range(plan.attempts):
            (episode,) = self.play([index], attempt)
            if episode.success or not plan.only_successes:
                return episode
            if episode.success is None:
                raise InputError(
                    f"only_successes=true, but {self._spec.name} never says what success is."
                )
        raise RunError(
            f"none of attempts={plan.attempts} succeeded at the task '{episode.task.id}'. Raise "
            "attempts, lower noise, or record a better policy."
        )

    def close(self) -> None:
        self._episodes.robot.stop()

    def play(self, indices: Sequence[int], attempt: int) -> list[Episode]:
        plan, episodes = self._plan, self._episodes
        rng = derive_rng(plan.seed, "record noise", *indices, attempt)
        seeds = np.array([derive_seed(plan.seed, "record", index, attempt) for index in indices])
        tasks, starting = np.array(indices) % len(plan.tasks), np.arange(len(indices))
        moments: list[tuple[Arrays, np.ndarray, Step]] = []
        played: dict[int, Episode] = {}
        while len(played) < len(indices):
            # A row that has finished plays again, unrecorded, until the slowest is done.
            if len(starting):
                episodes.start(starting, seeds[starting].tolist(), tasks[starting].tolist())
            seen = episodes.observation
            actions = self._pilot.act(seen, episodes.lengths == 0, None).actions[:, 0]
            requested = self._disturbed(actions, rng) if plan.noise else actions
            moments.append((seen, requested, step := episodes.step(requested)))
            self._steps_taken += 1
            for fault in episodes.faults(step).values():
                raise TaskError(f"step {len(moments)}: {fault}")
            starting = np.flatnonzero(step.terminated | step.truncated)
            for row in set(starting.tolist()) - played.keys():
                played[row] = self._episode(indices[row], row, moments)
        return [played[row] for row in range(len(indices))]

    def _episode(
        self, index: int, row: int, moments: Sequence[tuple[Arrays, np.ndarray, Step]]
    ) -> Episode:
        observations, requested, steps = zip(*moments, strict=True)
        features, dtype, last = self._spec.observations, self._spec.action.dtype, steps[-1]
        return Episode(
            id=episode_id(index),
            observations={
                key: np.array([seen[key][row] for seen in observations], feature.dtype)
                for key, feature in features.items()
            },
            actions=np.array([step.executed[row] for step in steps], dtype),
            requested_actions=np.array([actions[row] for actions in requested], dtype),
            rewards=np.array([step.rewards[row] for step in steps], np.float32),
            final_observation={
                k: last.observation[k][row].astype(f.dtype) for k, f in features.items()
            },
            terminated=bool(last.terminated[row]),
            success=None if last.success is None else bool(last.success[row]),
            task=self._plan.tasks[index % len(self._plan.tasks)],
        )

    def _disturbed(self, actions: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        noise, feature = self._plan.noise, self._spec.action
        if feature.choices:
            random = rng.integers(feature.choices) + np.array(feature.low or 0, np.int64)
            return np.where(rng.random(actions.shape) < noise, random, actions)
        errors = noise * self._map.scale * rng.standard_normal(actions.shape, np.float32)
        return np.clip(actions + errors, self._map.low, self._map.high)
