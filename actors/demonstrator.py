"""Plays whole episodes to be recorded."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from policies.action_map import ActionMap
from policies.episode_loop import EpisodeLoop, Transition
from policies.runner import PolicyRunner
from policies.snapshot import Snapshot
from replay.episode import Episode
from robots.episodes import Episodes
from robots.errors import InputError, RunError
from robots.recipe import Recipe
from robots.robot import Robot
from robots.seeds import derive_rng, derive_seed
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
    device: str = "cpu"


def episode_id(index: int) -> str:
    return f"{index:09d}"


class Demonstrator:
    def __init__(self, plan: RecordingPlan, size: int = 1) -> None:
        """`size` is the number of episodes that `play` takes at once. `record` needs 1."""
        self._plan = plan
        self._episodes = Episodes(plan.robot.build(Robot, size), plan.tasks)
        self._loop = EpisodeLoop(self._episodes, PolicyRunner(plan.snapshot, plan.device))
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
        plan = self._plan
        rng = derive_rng(plan.seed, "record noise", *indices, attempt)
        seeds = [derive_seed(plan.seed, "record", index, attempt) for index in indices]
        self._episodes.start(np.arange(len(indices)), seeds, [i % len(plan.tasks) for i in indices])
        disturb = partial(self._disturbed, rng=rng) if plan.noise else None
        transitions: list[Transition] = []
        played: dict[int, Episode] = {}
        for transition, finished in self._loop.finish(indices, disturb):
            transitions.append(transition)
            self._steps_taken += 1
            played |= {row: self._episode(indices[row], row, transitions) for row in finished}
        return [played[row] for row in range(len(indices))]

    def _episode(self, index: int, row: int, transitions: Sequence[Transition]) -> Episode:
        steps = [made.step for made in transitions]
        features, dtype, last = self._spec.observations, self._spec.action.dtype, steps[-1]
        return Episode(
            id=episode_id(index),
            observations={
                key: np.array([made.observation[key][row] for made in transitions], feature.dtype)
                for key, feature in features.items()
            },
            actions=np.array([step.executed[row] for step in steps], dtype),
            requested_actions=np.array([made.requested[row] for made in transitions], dtype),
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
