"""Where a hardware process gets its orders and actions: the interface, and a local policy."""

from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import asdict, replace
from typing import Protocol

import numpy as np

from actors.robot.protocol import QUEUED, Answer, Orders, Role, Tally
from policies.predictor import DELAY, LEFT_OVER, Rng
from policies.runner import PolicyRunner, without_plan
from policies.snapshot import Snapshot
from robots.hardware.health import Fault
from robots.seeds import derive_rng, derive_seed
from robots.spec import Arrays
from robots.task import DEFAULT_TASK, Task
from robots.units import Conversion


class LinkLost(Fault):
    """The one fault that says nothing against the robot itself."""


class RunOver(Exception):
    """The run has ended in good order."""


class Source(Protocol):
    """No method may wait, but for `answer`."""

    def keep_up(self, tally: Tally) -> None:
        """Called every control period. Raises LinkLost for as long as it is, or RunOver."""

    def orders(self, completed: int) -> Orders | None:
        """Asked until they come. `completed` counts the episodes that were played to their end."""

    def ask(self, request: int, observation: Arrays) -> None: ...

    def answer(self, timeout: float) -> Answer | None:
        """The answer to the newest request, once."""


class RobotPolicy:
    """A policy's answers to one robot.

    The robot keeps a feed-forward policy's history and plays its chunks, so that it can ask for the
    next while one plays. Any other policy is asked at every step, and its state is kept here.
    """

    def __init__(self, snapshot: Snapshot, device: str = "cpu") -> None:
        self.runner = PolicyRunner(snapshot, device)
        self.inputs = snapshot.inputs
        self.history = self.runner.history if self.runner.feedforward else 1
        self.reset()

    def reset(self, task: Task = DEFAULT_TASK) -> None:
        """Call when an episode begins."""
        self._task = task
        self._plan = np.zeros(0)  # a feed-forward policy's last one, from that request's step on
        self._state = self.runner.initial_state(1)
        self._last_request: int | None = None

    def answer(self, request: int, observation: Arrays, rng: Rng) -> Answer:
        batch = {key: observation[key][None] for key in self.inputs}
        batch = self.runner.told(batch, [self._task], np.zeros(1, int))
        if self.runner.feedforward:
            if self.runner.plan_length and QUEUED in observation:
                batch |= self._continuation(request, int(observation[QUEUED]))
            made = self.runner.predict(batch, rng)
            self._plan, made = (
                made.actions[0],
                replace(made, actions=made.actions[:, : self.runner.chunk]),
            )
        else:
            # Requests are numbered by the step, so in a gap a person has moved the robot.
            state = self._state if self._last_request == request - 1 else without_plan(self._state)
            first = np.array([self._last_request is None])
            made, self._state = self.runner.act(batch, state, first, rng)
        self._last_request = request
        extras = {key: np.asarray(value[0]) for key, value in made.extras.items()}
        log_prob, version = float(made.log_probs[0]), self.runner.snapshot.version
        return Answer(request, made.actions[0], made.sampled[0], log_prob, version, extras)

    def _continuation(self, request: int, queued: int) -> Arrays:
        """For real-time chunking: the robot plays its `queued` actions while it waits."""
        rest = self._plan[max(request - (self._last_request or 0), 0) :]
        return {LEFT_OVER: rest[None], DELAY: np.clip([queued], 0, len(rest))} if len(rest) else {}


class LocalSource:
    """A saved checkpoint with no training job, or no policy at all when recording."""

    def __init__(
        self, snapshot: Snapshot | None, role: Role, seed: int, task: Task, device: str = "cpu"
    ) -> None:
        self._policy = RobotPolicy(snapshot, device) if snapshot else None
        self._role, self._seed, self._task = role, seed, task
        self._rng = derive_rng(seed, "robot noise") if role == "collect" else None
        self._thread = ThreadPoolExecutor(1, "policy")
        self._pending: Future[Answer] | None = None

    def keep_up(self, tally: Tally) -> None:
        pass

    def orders(self, completed: int) -> Orders:
        seed, task = derive_seed(self._seed, self._role, completed), asdict(self._task)
        if self._policy is None:
            return Orders(self._role, seed, task)
        self._thread.submit(self._policy.reset, self._task)  # after any answer still being made
        return Orders(self._role, seed, task, self._policy.history, self._policy.inputs)

    def ask(self, request: int, observation: Arrays) -> None:
        assert self._policy is not None
        self._pending = self._thread.submit(self._policy.answer, request, observation, self._rng)

    def answer(self, timeout: float) -> Answer | None:
        if self._pending is None:
            return None
        try:
            self._pending.exception(timeout)
        except TimeoutError:
            return None
        done, self._pending = self._pending, None
        return done.result()


class ConvertedSource:
    """Converts questions and answers, so that the guard and the episodes keep the arm's units."""

    def __init__(self, source: Source, to_arm: Conversion) -> None:
        self._source, self._to_arm, self._to_policy = source, to_arm, to_arm.inverse()

    def keep_up(self, tally: Tally) -> None:
        self._source.keep_up(tally)

    def orders(self, completed: int) -> Orders | None:
        return self._source.orders(completed)

    def ask(self, request: int, observation: Arrays) -> None:
        self._source.ask(request, self._to_policy.observation(observation))

    def answer(self, timeout: float) -> Answer | None:
        answer = self._source.answer(timeout)
        return answer and replace(answer, actions=self._to_arm(answer.actions))
