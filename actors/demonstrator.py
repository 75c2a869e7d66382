"""Plays whole episodes to be recorded, one at a time."""

from dataclasses import dataclass

import numpy as np

from policies.action_map import ActionMap
from policies.pilot import Pilot
from policies.snapshot import Snapshot
from replay.episode import Episode
from robots.episodes import Episodes
from robots.errors import InputError, RunError, TaskError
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


def episode_id(index: int) -> str:
    return f"{index:09d}"


class Demonstrator:
    def __init__(self, plan: RecordingPlan) -> None:
        self._plan = plan
        self._episodes = Episodes(plan.robot.build(Robot, 1), plan.tasks)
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
            episode = self._play(index, attempt)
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

    def _play(self, index: int, attempt: int) -> Episode:
        plan, episodes = self._plan, self._episodes
        task, rng = index % len(plan.tasks), derive_rng(plan.seed, "record noise", index, attempt)
        episodes.start(np.array([0]), [derive_seed(plan.seed, "record", index, attempt)], [task])
        observations, requested, steps = [], [], []
        while True:
            observations.append(episodes.observation)
            actions = self._pilot.act(episodes.observation, episodes.lengths == 0, None).actions
            requested.append(self._disturbed(actions[:, 0], rng) if plan.noise else actions[:, 0])
            steps.append(last := episodes.step(requested[-1]))
            self._steps_taken += 1
            for fault in episodes.faults(last).values():
                raise TaskError(f"step {len(steps)}: {fault}")
            if last.terminated[0] or last.truncated[0]:
                break
        features, dtype = self._spec.observations, self._spec.action.dtype
        return Episode(
            id=episode_id(index),
            observations={
                key: np.array([seen[key][0] for seen in observations], feature.dtype)
                for key, feature in features.items()
            },
            actions=np.array([step.executed[0] for step in steps], dtype),
            requested_actions=np.concatenate(requested, dtype=dtype),
            rewards=np.array([step.rewards[0] for step in steps], np.float32),
            final_observation={
                k: last.observation[k][0].astype(f.dtype) for k, f in features.items()
            },
            terminated=bool(last.terminated[0]),
            success=None if last.success is None else bool(last.success[0]),
            task=plan.tasks[task],
        )

    def _disturbed(self, actions: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        noise, feature = self._plan.noise, self._spec.action
        if feature.choices:
            random = rng.integers(feature.choices) + np.array(feature.low or 0, np.int64)
            return np.where(rng.random(actions.shape) < noise, random, actions)
        errors = noise * self._map.scale * rng.standard_normal(actions.shape, np.float32)
        return np.clip(actions + errors, self._map.low, self._map.high)
