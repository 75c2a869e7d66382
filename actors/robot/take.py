"""The episode under way on a real robot."""

import numpy as np

from actors.robot.chunks import Choice
from actors.robot.protocol import EXTRA_PREFIX, Orders
from replay.episode import Episode
from robots.hardware.judges import Verdict
from robots.spec import Arrays
from robots.task import Task


class Take:
    """Holds whole steps only: an action whose result was never read is not one."""

    def __init__(self, orders: Orders, first: Arrays) -> None:
        self.orders = orders
        self._observations = [first]
        self._choices: list[Choice] = []
        self._executed: list[np.ndarray] = []
        self._verdicts: list[Verdict] = []

    def __len__(self) -> int:
        return len(self._choices)

    def add(self, choice: Choice, executed: np.ndarray, result: Arrays, verdict: Verdict) -> None:
        self._choices.append(choice)
        self._executed.append(executed)
        self._observations.append(result)
        self._verdicts.append(verdict)

    def episode(self, episode_id: str, interrupted: bool) -> Episode:
        """This copies every image, so keep it out of the control loop."""
        *seen, final = self._observations
        choices, last = self._choices, self._verdicts[-1]
        observations = {key: np.stack([step[key] for step in seen]) for key in final}
        for key, like in max((choice.extras for choice in choices), key=len).items():
            values = [choice.extras.get(key, np.zeros_like(like)) for choice in choices]
            observations[EXTRA_PREFIX + key] = np.stack(values)
        return Episode(
            episode_id,
            observations,
            actions=np.array(self._executed, np.float32),
            requested_actions=np.array([choice.action for choice in choices], np.float32),
            rewards=np.array([verdict.reward for verdict in self._verdicts], np.float32),
            final_observation=final,
            terminated=last.terminated,
            success=None if interrupted else last.success,
            interrupted=interrupted,
            interventions=np.array([choice.by_person for choice in choices]),
            sampled_actions=np.array([choice.sampled for choice in choices], np.float32),
            log_probs=np.array([choice.log_prob for choice in choices], np.float32),
            versions=np.array([choice.version for choice in choices], np.int64),
            task=Task(**self.orders.task),
        )
