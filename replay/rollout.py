"""The steps that actors hand to the learner."""

from collections.abc import Iterable
from dataclasses import dataclass, field, fields

import numpy as np

from robots.demonstrated_task import DemonstratedTask
from robots.episodes import Episodes
from robots.metrics import MetricSums
from robots.robot import Step
from robots.spec import HISTORY, Arrays
from robots.trials import Trials

LABEL = "expert_action"  # in `extras`: what an expert would have done, in the robot's units


@dataclass(frozen=True)
class Rollout:
    """T steps of B robots. Every row is a real step: a reset takes none.

    A column may hold many episodes. Ragged data fits in one column, each piece but the last
    ending as truncated with its true next observation.
    """

    observations: Arrays  # [T + 1, B, ...] the last row is what comes next
    sampled_actions: np.ndarray  # [T, B, action] in the policy's own space, unclipped
    executed_actions: np.ndarray  # [T, B, action] in the robot's units, after its limits
    log_probs: np.ndarray  # [T, B] of the sampled action, under the policy that acted
    rewards: np.ndarray  # [T, B]
    terminated: np.ndarray  # [T, B]
    truncated: np.ndarray  # [T, B]
    final_observations: Arrays  # [ended.sum(), ...] in the order of np.nonzero(ended)
    interventions: np.ndarray  # [T, B] a person chose the action
    tasks: np.ndarray  # [T, B] index into the run's tasks
    versions: np.ndarray  # [T, B] of the snapshot that acted
    extras: Arrays = field(default_factory=dict)  # [T, B, ...] further inputs of the policy

    @property
    def ended(self) -> np.ndarray:
        return self.terminated | self.truncated

    @property
    def steps(self) -> int:
        return self.rewards.size

    @property
    def nbytes(self) -> int:
        values = [getattr(self, item.name) for item in fields(self)]
        groups = [value.values() if isinstance(value, dict) else [value] for value in values]
        return sum(array.nbytes for group in groups for array in group)

    def next_observations(self) -> Arrays:
        """`[T, B, ...]`: where each step really led, never the start of another episode."""
        following = {key: value[1:].copy() for key, value in self.observations.items()}
        for key, value in following.items():
            value[self.ended] = self.final_observations[key]
        return following

    def windows(self, keys: Iterable[str], length: int) -> tuple[Arrays, Arrays]:
        """`[T, B, length, ...]`: what a policy with a history read at each step, and after it."""
        # Without `HISTORY` in the extras, as from an arm, each piece is taken to begin an episode.
        steps, rows = np.arange(len(self.rewards))[:, None], np.arange(self.rewards.shape[1])
        begins = np.maximum.accumulate(steps * np.roll(self.ended, 1, axis=0))
        earlier = np.maximum(steps[..., None] + np.arange(1 - length, 0), begins[..., None])
        now, after, following = {}, {}, self.next_observations()
        for key in keys:
            seen, before = self.observations[key][:-1], self.extras.get(HISTORY + key)
            before = seen[earlier, rows[..., None]] if before is None else before
            whole = np.concatenate([before, seen[:, :, None], following[key][:, :, None]], axis=2)
            now[key], after[key] = whole[:, :, :-1], whole[:, :, 1:]
        return now, after

    def keeping(self, keep: np.ndarray) -> "Rollout":
        """Only the steps marked in `keep` (`[T, B]`, not all false), as one ragged column."""

        def column(array: np.ndarray) -> np.ndarray:
            return array.swapaxes(0, 1)[keep.T][:, None]

        continued = np.zeros_like(keep)
        continued[:-1] = keep[1:]
        terminated = column(self.terminated)
        truncated = column(self.truncated | ~continued) & ~terminated
        following = {key: column(value) for key, value in self.next_observations().items()}
        return Rollout(
            observations={
                key: np.concatenate([column(value[:-1]), following[key][-1:]])
                for key, value in self.observations.items()
            },
            sampled_actions=column(self.sampled_actions),
            executed_actions=column(self.executed_actions),
            log_probs=column(self.log_probs),
            rewards=column(self.rewards),
            terminated=terminated,
            truncated=truncated,
            final_observations={key: v[terminated | truncated] for key, v in following.items()},
            interventions=column(self.interventions),
            tasks=column(self.tasks),
            versions=column(self.versions),
            extras={key: column(value) for key, value in self.extras.items()},
        )


@dataclass(frozen=True)
class Outcome:
    """How one finished episode went."""

    total_reward: float
    length: int
    success: bool | None  # None where the task does not define it
    task: str
    shots: int | None = None  # the demonstrations that it was shown, where their number was set
    metrics: MetricSums = field(default_factory=dict)  # in evaluation: over its own steps
    trial: tuple[float, ...] = ()  # where it is a trial, the return of each of its episodes

    @classmethod
    def of(cls, episodes: Episodes, row: int, step: Step) -> "Outcome":
        """The episode in `row`, which `step` ended."""
        success = None if step.success is None else bool(step.success[row])
        task = episodes.tasks[episodes.task_indices[row]]
        shots = task.shots if isinstance(task, DemonstratedTask) else None
        trial = episodes.robot.returns[row].tolist() if isinstance(episodes.robot, Trials) else ()
        total, length = float(episodes.returns[row]), int(episodes.lengths[row])
        return cls(total, length, success, task.id, shots, trial=tuple(trial))
