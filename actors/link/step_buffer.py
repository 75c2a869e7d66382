"""Steps that have arrived in any order of environments, kept until they leave as a rollout."""

import threading
from typing import NamedTuple

import numpy as np

from replay.rollout import Outcome, Rollout
from robots.spec import Arrays
from robots.state import unnest


class ReceivedSteps(NamedTuple):
    """What has come in since they were last taken."""

    rollouts: list[Rollout]
    outcomes: list[Outcome]
    metrics: dict[str, float]


class StepBuffer:
    """One thread adds while another takes.

    A batch of steps is a set of `[m, ...]` columns: those of `Rollout`, with `observations` and
    `extras` nested, and also `following` (nested: where the step led), `streams` (one number for
    each environment of each connection) and `turns` (counts that environment's actions).
    """

    def __init__(self) -> None:
        self.steps = 0
        self._batches: list[Arrays] = []
        self._outcomes: list[Outcome] = []
        self._dropped = 0
        self._lock = threading.Lock()

    def add(self, batch: Arrays, outcomes: list[Outcome]) -> None:
        with self._lock:
            self._batches.append(batch)
            self._outcomes += outcomes
            self.steps += len(batch["rewards"])

    def take(self, oldest_version: int | None) -> ReceivedSteps:
        with self._lock:
            batches, outcomes = self._batches, self._outcomes
            self._batches, self._outcomes, self.steps = [], [], 0
        rollouts = []
        if batches:
            # Popping frees each column's pieces as soon as they are joined.
            steps = {name: np.concatenate([b.pop(name) for b in batches]) for name in [*batches[0]]}
            order = np.argsort(steps["streams"], kind="stable")
            if oldest_version is not None:
                order = order[steps["versions"][order] >= oldest_version]
            self._dropped += len(steps["versions"]) - len(order)
            if len(order):
                rollouts = [_column({name: steps.pop(name)[order] for name in [*steps]})]
        return ReceivedSteps(rollouts, outcomes, {"link/dropped_steps": self._dropped})


def _column(steps: Arrays) -> Rollout:
    """Steps sorted by environment, cut wherever the next row is not what really came next."""
    seen, following = unnest("observations", steps), unnest("following", steps)
    count = len(steps["rewards"])
    goes_on = np.zeros(count, bool)
    goes_on[:-1] = (np.diff(steps["streams"]) == 0) & (np.diff(steps["turns"]) == 1)
    for key, value in seen.items():
        goes_on[:-1] &= (following[key][:-1] == value[1:]).all(tuple(range(1, value.ndim)))
    terminated = steps["terminated"]
    truncated = steps["truncated"] | ~(goes_on | terminated)
    return Rollout(
        observations={
            key: np.concatenate([value, following[key][-1:]])[:, None]
            for key, value in seen.items()
        },
        sampled_actions=steps["sampled_actions"][:, None],
        executed_actions=steps["executed_actions"][:, None],
        log_probs=steps["log_probs"][:, None],
        rewards=steps["rewards"][:, None],
        terminated=terminated[:, None],
        truncated=truncated[:, None],
        final_observations={key: value[terminated | truncated] for key, value in following.items()},
        interventions=np.zeros((count, 1), bool),
        tasks=steps["tasks"][:, None],
        versions=steps["versions"][:, None],
        extras={key: value[:, None] for key, value in unnest("extras", steps).items()},
    )
