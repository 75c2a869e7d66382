"""Where a hardware process gets its orders and actions, and the simplest such place."""

from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import asdict
from typing import Protocol

import numpy as np

from actors.robot.protocol import Answer, Orders, Role, Tally
from policies.inference import predictor_for
from policies.snapshot import Snapshot
from robots.hardware.health import Fault
from robots.seeds import derive_rng, derive_seed
from robots.spec import Arrays
from robots.task import Task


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


class Adviser:
    """One snapshot's answers for one robot."""

    def __init__(self, snapshot: Snapshot) -> None:
        self.snapshot = snapshot
        self._predictor = predictor_for(snapshot)
        self.history = self._predictor.history

    def answer(self, request: int, observation: Arrays, rng: np.random.Generator | None) -> Answer:
        batch = {key: observation[key][None] for key in self.snapshot.inputs}
        made = self._predictor.predict(batch, rng)
        extras = {key: np.asarray(value[0]) for key, value in made.extras.items()}
        log_prob, version = float(made.log_probs[0]), self.snapshot.version
        return Answer(request, made.actions[0], made.sampled[0], log_prob, version, extras)


class LocalSource:
    """A saved checkpoint with no training job, or no policy at all when recording."""

    def __init__(self, snapshot: Snapshot | None, role: Role, seed: int, task: Task) -> None:
        self._adviser = Adviser(snapshot) if snapshot else None
        self._role, self._seed, self._task = role, seed, task
        self._rng = derive_rng(seed, "robot noise") if role == "collect" else None
        self._thinker = ThreadPoolExecutor(1, "policy")
        self._thought: Future[Answer] | None = None

    def keep_up(self, tally: Tally) -> None:
        pass

    def orders(self, completed: int) -> Orders:
        seed, task = derive_seed(self._seed, self._role, completed), asdict(self._task)
        if self._adviser is None:
            return Orders(self._role, seed, task)
        return Orders(self._role, seed, task, self._adviser.history, self._adviser.snapshot.inputs)

    def ask(self, request: int, observation: Arrays) -> None:
        assert self._adviser is not None
        self._thought = self._thinker.submit(self._adviser.answer, request, observation, self._rng)

    def answer(self, timeout: float) -> Answer | None:
        if self._thought is None:
            return None
        try:
            self._thought.exception(timeout)
        except TimeoutError:
            return None
        thought, self._thought = self._thought, None
        return thought.result()
