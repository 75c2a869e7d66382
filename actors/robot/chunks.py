"""A policy's actions one control period at a time, the next chunk asked for while one plays."""

import itertools
from collections import deque
from dataclasses import dataclass, field

import numpy as np

from actors.robot.protocol import QUEUED, Answer, Orders
from actors.robot.source import Source
from robots.spec import MEMORY, Arrays

NO_VERSION = -1
_first_steps = itertools.count(step=2**32)  # so that no two episodes have a request in common


@dataclass(frozen=True)
class StepAction:
    """One step's action, and what PPO needs to know of it."""

    action: np.ndarray  # [action] in the robot's units
    sampled: np.ndarray  # [action] in the policy's own space
    log_prob: float = 0.0
    version: int = NO_VERSION
    by_person: bool = False
    extras: Arrays = field(default_factory=dict)


class ChunkPlayer:
    """Serves one episode."""

    def __init__(self, source: Source, orders: Orders) -> None:
        self._source, self._orders = source, orders
        self._recent: deque[Arrays] = deque(maxlen=orders.history)
        self._queue: deque[StepAction] = deque()
        self._step = next(_first_steps)  # numbers the requests
        self._awaited: int | None = None
        self._periods_waited = self._played_since = 0
        self._lead = 0  # periods that the last answer took
        self._recurrent = self._shadowing = self._in_chunk = False

    def see(self, observation: Arrays) -> None:
        """Call once for each step, before `next`."""
        self._step += 1
        self._recent.extend([observation] * (1 if self._recent else self._orders.history))

    def next(self, timeout: float) -> StepAction | None:
        """This period's action, or None if it has not come within `timeout` seconds."""
        if self._awaited is not None:
            self._periods_waited += 1
        elif len(self._queue) <= self._lead:
            self._awaited, self._periods_waited, self._played_since = self._step, 0, 0
            queued = {QUEUED: np.array(len(self._queue))} if self._in_chunk else {}
            self._source.ask(self._awaited, self._stacked() | queued)
            self._shadowing = False
        if self._awaited is not None:
            answer = self._source.answer(0 if self._queue else timeout)
            if answer is not None and answer.request == self._awaited:
                self._accept(answer)
        if not self._queue:
            return None
        self._played_since += 1
        return self._queue.popleft()

    def drop_plan(self) -> None:
        """A person has moved the robot, so what was planned no longer fits."""
        self._queue.clear()
        self._awaited, self._in_chunk = None, False
        # A recurrent policy goes on seeing the steps, as many as it can keep up with.
        if self._recurrent and (not self._shadowing or self._source.answer(0)):
            self._source.ask(self._step, self._stacked())
            self._shadowing = True

    def _accept(self, answer: Answer) -> None:
        self._awaited, self._recurrent = None, MEMORY in answer.extras
        self._in_chunk = len(answer.actions) > 1
        # One period to spare for a policy that is slow; a quick one plays each chunk to its end.
        wanted = self._periods_waited + 1 if self._periods_waited else 0
        self._lead = min(wanted, len(answer.actions) // 2)
        # The old chunk has covered the steps since the question was asked.
        self._queue = deque(
            StepAction(
                action, answer.sampled, answer.log_prob, answer.version, extras=answer.extras
            )
            for action in answer.actions[self._played_since :]
        )

    def _stacked(self) -> Arrays:
        if self._orders.history == 1:
            return {key: self._recent[0][key] for key in self._orders.inputs}
        return {key: np.stack([o[key] for o in self._recent]) for key in self._orders.inputs}
