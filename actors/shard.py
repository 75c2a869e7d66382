"""A fixed group of environments: the unit of work, of randomness and of batched inference."""

import logging
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

import numpy as np

from policies.episode_loop import EpisodeLoop, Transition
from policies.runner import PolicyRunner, without_plan
from policies.snapshot import Snapshot
from replay.rollout import LABEL, Outcome, Rollout
from robots.allocator import keep_freed_memory
from robots.episodes import Episodes
from robots.errors import InputError, TaskError
from robots.metrics import MetricSums, sum_metrics
from robots.recipe import Recipe
from robots.robot import Robot, Step
from robots.scripted_operator import OperatorSettings, ScriptedOperator
from robots.seeds import derive_rng, derive_seed
from robots.spec import Arrays
from robots.state import nest, unnest
from robots.task import Task

log = logging.getLogger(__name__)

_POLICY = "pilot"  # the name of the policy's state in checkpoints


@dataclass(frozen=True)
class ShardPlan:
    robot: Recipe
    tasks: tuple[Task, ...]
    seed: int
    size: int  # environments
    steps: int  # of each environment in one rollout
    reset_on_error: bool = False
    expert: Snapshot | None = None  # labels every step, or drives for the `operator`
    weights: tuple[float, ...] | None = None  # of the tasks
    device: str = "cpu"  # of the policy and the expert
    by_expert: int = 0  # the first rollouts, in which the expert drives
    episode_steps: int | None = None  # after which an episode is cut short
    operator: OperatorSettings | None = None

    def task_for(self, draw: int) -> int:
        """From 63 random bits."""
        if self.weights is None:
            return draw % len(self.tasks)
        edges = np.cumsum(self.weights)
        return int(np.searchsorted(edges[:-1], draw / 2**63 * edges[-1], side="right"))


class Shard:
    """Its rollouts depend on the plan, its index, the snapshots and the settings, not on place."""

    def __init__(self, plan: ShardPlan, index: int, runner: PolicyRunner) -> None:
        """Shards may share a `runner`."""
        self.plan, self.index = plan, index
        self.rollouts = 0  # made so far
        self.steps_taken = 0  # in this process; shows a watcher that it is not stuck
        keep_freed_memory()
        self._episodes = Episodes(
            plan.robot.build(Robot, plan.size), plan.tasks, plan.episode_steps
        )
        self._loop = EpisodeLoop(self._episodes, runner)
        self._expert = PolicyRunner(plan.expert, plan.device) if plan.expert else None
        self._expert_state = self._expert.initial_state(plan.size) if self._expert else {}
        self._operator = ScriptedOperator(plan.operator, plan.size) if plan.operator else None
        self._started = np.zeros(plan.size, np.int64)  # episodes, by environment

    def begin(self, state: Arrays | None, settings: Mapping[str, float] = {}) -> bool:
        """Start afresh or go on from `state`. False if its episodes could not be restored."""
        if state is not None:
            self.rollouts, self._started = int(state["rollouts"]), state["started"].copy()
            self._loop.state |= unnest(_POLICY, state)
            self._expert_state |= unnest("expert", state)
            if self._operator:
                self._operator.state = unnest("operator", state)
            if self._episodes.set_state(unnest("episodes", state)):
                return True
        else:
            self._episodes.adjust(settings)
        self._start(np.arange(self.plan.size))
        return state is None

    def get_state(self) -> Arrays:
        return {
            "rollouts": np.array(self.rollouts),
            "started": self._started.copy(),
            **nest("episodes", self._episodes.get_state()),
            **nest(_POLICY, self._loop.state),
            **nest("expert", self._expert_state),
            **nest("operator", self._operator.state if self._operator else {}),
        }

    def collect(
        self, snapshot: Snapshot, settings: Mapping[str, float] = {}
    ) -> tuple[Rollout, list[Outcome], MetricSums]:
        """The next rollout, the episodes that ended in it, and what the robots reported."""
        self._loop.runner.load(snapshot)
        self._episodes.adjust(settings)
        rng = derive_rng(self.plan.seed, "explore", self.index, self.rollouts)
        episodes, shape = self._episodes, (self.plan.steps, self.plan.size)
        observations, finals, outcomes = [episodes.observation], [], []
        predictions, steps = [], []
        labels: list[np.ndarray] = []
        tasks, sound = np.empty(shape, np.int32), np.ones(shape, bool)
        by_operator = np.zeros(shape, bool)
        overrule = (lambda _: labels[-1]) if self.rollouts < self.plan.by_expert else None
        for t in range(self.plan.steps):
            if self._expert:
                labels.append(self._label(self._expert))
            tasks[t] = episodes.task_indices
            if self._operator:
                by_operator[t] = self._operator.driving
                made = self._watched_step(self._operator, rng, labels.pop())
            else:
                made = self._loop.step(rng, overrule)
            if made.faults:
                self._drop(made, t, sound[t])
            step = made.step
            if np.count_nonzero(ended := step.terminated | step.truncated):  # quicker than any()
                rows = np.flatnonzero(ended)
                finals.append({key: value[rows] for key, value in step.observation.items()})
                outcomes += [self._outcome(r, step) for r in rows.tolist() if sound[t, r]]
                self._start(rows)
            observations.append(episodes.observation)
            predictions.append(made.prediction)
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
            interventions=by_operator,
            tasks=tasks,
            versions=np.full(shape, snapshot.version, np.int32),
            extras=_join(np.array, [prediction.extras for prediction in predictions])
            | ({LABEL: np.array(labels)} if labels else {}),
        )
        metrics = sum_metrics([step.metrics for step in steps], sound)
        return (rollout if sound.all() else rollout.keeping(sound)), outcomes, metrics

    def close(self) -> None:
        self._episodes.robot.stop()

    def _start(self, rows: np.ndarray) -> None:
        keys = [(self.index * self.plan.size + row, self._started[row]) for row in rows.tolist()]
        seeds = [derive_seed(self.plan.seed, "train", *key) for key in keys]
        tasks = [self.plan.task_for(derive_seed(self.plan.seed, "task", *key)) for key in keys]
        self._started[rows] += 1
        self._episodes.start(rows, seeds, tasks)
        if self._operator:
            self._operator.begin(rows)

    def _outcome(self, row: int, step: Step) -> Outcome:
        """What the operator had to help with is the policy's failure, as on a real robot."""
        outcome = Outcome.of(self._episodes, row, step)
        helped = self._operator and self._operator.state["helped"][row]
        return replace(outcome, success=False) if helped else outcome

    def _watched_step(
        self, operator: ScriptedOperator, rng: np.random.Generator, advice: np.ndarray
    ) -> Transition:
        driving, loop = operator.driving, self._loop
        made = loop.step(rng, lambda actions: np.where(driving[:, None], advice, actions))
        if (success := made.step.success) is None and not made.error:
            raise InputError(
                f"The operator hands back on success, which {self._episodes.robot.spec.name} never "
                "reports."
            )
        operator.watch(made.step.rewards, np.zeros_like(driving) if success is None else success)
        if (handed_back := driving & ~operator.driving).any():
            loop.state = {
                key: np.where(handed_back, fresh.T, loop.state[key].T).T
                for key, fresh in without_plan(loop.state).items()
            }
        metrics = {**made.step.metrics, "intervention": driving.astype(np.float32)}
        return made._replace(step=replace(made.step, metrics=metrics))

    def _label(self, expert: PolicyRunner) -> np.ndarray:
        """What the expert would do now, while the policy is in control."""
        episodes, first = self._episodes, self._episodes.lengths == 0
        seen = expert.told(episodes.observation, episodes.tasks, episodes.task_indices)
        advice, self._expert_state = expert.act(seen, without_plan(self._expert_state), first, None)
        return advice.actions[:, 0]

    def _drop(self, made: Transition, t: int, sound: np.ndarray) -> None:
        """Clear `sound` for the rows that failed, or raise if the run is to stop at that."""
        row = min(made.faults)
        error = made.error or TaskError(f"environment {row}: {made.faults[row]}")
        error = error.at(f"step {self.rollouts * self.plan.steps + t + 1}")
        if not self.plan.reset_on_error:
            raise error
        log.warning("Shard %d, %s. Dropped that step and began again.", self.index, error)
        sound[list(made.faults)] = False


def _join(combine: Callable[[list[np.ndarray]], np.ndarray], items: list[Arrays]) -> Arrays:
    return {key: combine([item[key] for item in items]) for key in items[0]}
