"""A fixed group of environments: the unit of work, of randomness and of batched inference."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from policies.pilot import Pilot
from policies.snapshot import Snapshot
from replay.rollout import LABEL, Outcome, Rollout
from robots.episodes import Episodes
from robots.errors import TaskError
from robots.recipe import Recipe
from robots.robot import Robot, Step
from robots.seeds import derive_rng, derive_seed
from robots.spec import Arrays
from robots.state import nest, unnest
from robots.task import Task

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class ShardPlan:
    robot: Recipe
    tasks: tuple[Task, ...]
    seed: int
    size: int  # environments
    steps: int  # of each environment in one rollout
    reset_on_error: bool = False
    expert: Snapshot | None = None  # labels every step
    weights: tuple[float, ...] | None = None  # of the tasks

    def task_for(self, draw: int) -> int:
        """From 63 random bits."""
        if self.weights is None:
            return draw % len(self.tasks)
        edges = np.cumsum(self.weights)
        return int(np.searchsorted(edges[:-1], draw / 2**63 * edges[-1], side="right"))


class Shard:
    """Its rollouts depend on the plan, its index and the snapshots, not on where it runs."""

    def __init__(self, plan: ShardPlan, index: int, snapshot: Snapshot) -> None:
        self.plan, self.index = plan, index
        self.rollouts = 0  # made so far
        self.steps_taken = 0  # in this process; shows a watcher that it is not stuck
        self._episodes = Episodes(plan.robot.build(Robot, plan.size), plan.tasks)
        self._pilot = Pilot(snapshot)
        self._expert = Pilot(plan.expert) if plan.expert else None
        self._started = np.zeros(plan.size, np.int64)  # episodes, by environment

    def begin(self, state: Arrays | None) -> bool:
        """Start afresh or go on from `state`. False if its episodes could not be restored."""
        if state is not None:
            self.rollouts, self._started = int(state["rollouts"]), state["started"].copy()
            self._pilot.set_state(unnest("pilot", state))
            if self._expert:
                self._expert.set_state(unnest("expert", state))
            if self._episodes.set_state(unnest("episodes", state)):
                return True
        self._start(np.arange(self.plan.size))
        return state is None

    def get_state(self) -> Arrays:
        return {
            "rollouts": np.array(self.rollouts),
            "started": self._started.copy(),
            **nest("episodes", self._episodes.get_state()),
            **nest("pilot", self._pilot.get_state()),
            **nest("expert", self._expert.get_state() if self._expert else {}),
        }

    def collect(self, snapshot: Snapshot) -> tuple[Rollout, list[Outcome]]:
        self._pilot.load(snapshot)
        rng = derive_rng(self.plan.seed, "explore", self.index, self.rollouts)
        episodes, shape = self._episodes, (self.plan.steps, self.plan.size)
        observations, finals, outcomes = [episodes.observation], [], []
        predictions, steps = [], []
        tasks, sound = np.empty(shape, np.int32), np.ones(shape, bool)
        for t in range(self.plan.steps):
            prediction = self._pilot.act(episodes.observation, episodes.lengths == 0, rng)
            if self._expert:
                label = self._expert.advise(episodes.observation, episodes.lengths == 0)
                prediction = replace(prediction, extras=prediction.extras | {LABEL: label})
            tasks[t] = episodes.task_indices
            step = self._step(prediction.actions[:, 0], t, sound[t])
            if np.count_nonzero(ended := step.terminated | step.truncated):  # quicker than any()
                rows = np.flatnonzero(ended)
                finals.append({key: value[rows] for key, value in step.observation.items()})
                outcomes += [Outcome.of(episodes, r, step) for r in rows.tolist() if sound[t, r]]
                self._start(rows)
            observations.append(episodes.observation)
            predictions.append(prediction)
            steps.append(step)
            self.steps_taken += 1
        if not sound.any():
            raise TaskError("every step of a rollout failed, so resetting does not help")
        self.rollouts += 1
        none = {key: value[:0] for key, value in episodes.observation.items()}
        rollout = Rollout(
            observations=_join(np.array, observations),
            sampled_actions=np.array([prediction.sampled for prediction in predictions]),
            executed_actions=np.array([s.executed for s in steps], snapshot.spec.action.dtype),
            log_probs=np.array([prediction.log_probs for prediction in predictions], np.float32),
            rewards=np.array([step.rewards for step in steps], np.float32),
            terminated=np.array([step.terminated for step in steps]),
            truncated=np.array([step.truncated for step in steps]),
            final_observations=_join(np.concatenate, [none, *finals]),
            interventions=np.zeros(shape, bool),
            tasks=tasks,
            versions=np.full(shape, snapshot.version, np.int32),
            extras=_join(np.array, [prediction.extras for prediction in predictions]),
        )
        return (rollout if sound.all() else rollout.keeping(sound)), outcomes

    def close(self) -> None:
        self._episodes.robot.stop()

    def _start(self, rows: np.ndarray) -> None:
        keys = [(self.index * self.plan.size + row, self._started[row]) for row in rows.tolist()]
        seeds = [derive_seed(self.plan.seed, "train", *key) for key in keys]
        tasks = [self.plan.task_for(derive_seed(self.plan.seed, "task", *key)) for key in keys]
        self._started[rows] += 1
        self._episodes.start(rows, seeds, tasks)

    def _step(self, actions: np.ndarray, t: int, sound: np.ndarray) -> Step:
        """Step, clearing `sound` for the rows that failed. Those come back as ended."""
        try:
            step = self._episodes.step(actions)
            faults = self._episodes.faults(step)
            errors = {row: TaskError(f"environment {row}: {faults[row]}") for row in sorted(faults)}
        except TaskError as error:  # which row raised it is unknown, so all start again
            flags = np.zeros((2, self.plan.size), bool)
            observation = self._episodes.observation
            step = Step(observation, np.zeros(self.plan.size), flags[0], flags[1], actions)
            errors = dict.fromkeys(range(self.plan.size), error)
        if errors:
            first = next(iter(errors.values())).at(
                f"step {self.rollouts * self.plan.steps + t + 1}"
            )
            if not self.plan.reset_on_error:
                raise first
            log.warning("Shard %d, %s. Dropped that step and began again.", self.index, first)
            sound[list(errors)] = False
            step = replace(step, truncated=step.truncated | ~sound)
        return step


def _join(combine: Callable[[list[np.ndarray]], np.ndarray], items: list[Arrays]) -> Arrays:
    return {key: combine([item[key] for item in items]) for key in items[0]}
