"""The episode under way on a real robot, and where it goes."""

from collections.abc import Iterable
from typing import Protocol

import numpy as np

from actors.robot.chunks import StepAction
from actors.robot.protocol import EXTRA_PREFIX, Orders
from replay.episode import Episode
from robots.hardware.judges import Verdict
from robots.spec import Arrays
from robots.task import Task


class EpisodeRecorder:
    """Holds whole steps only: an action whose result was never read is not one.

    Cameras' frames only pass through it, on their way to the encoder.
    """

    def __init__(self, orders: Orders, first: Arrays, cameras: Iterable[str]) -> None:
        self.orders = orders
        self.changed_goals = 0  # by the guard
        self.periods = self.late = 0  # as in the `Tally`
        self._cameras = tuple(cameras)
        self._observations: list[Arrays] = []
        self._frames: list[Arrays] = []
        self._choices: list[StepAction] = []
        self._executed: list[np.ndarray] = []
        self._verdicts: list[Verdict] = []
        self._skipped: list[int] = []
        self._see(first)

    def __len__(self) -> int:
        return len(self._choices)

    def add(
        self,
        choice: StepAction,
        executed: np.ndarray,
        result: Arrays,
        verdict: Verdict,
        skipped: int,
    ) -> None:
        self._choices.append(choice)
        self._executed.append(executed)
        self._verdicts.append(verdict)
        self._skipped.append(skipped)
        self._see(result)

    def new_frames(self) -> list[Arrays]:
        """Those of each observation since the last call."""
        frames, self._frames = self._frames, []
        return frames

    def episode(self, episode_id: str, interrupted: bool) -> Episode:
        """Without its cameras. This takes a while, so keep it out of the control loop."""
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
            skipped_periods=np.array(self._skipped, np.int64),
        )

    def _see(self, observation: Arrays) -> None:
        self._observations.append({k: v for k, v in observation.items() if k not in self._cameras})
        if self._cameras:
            self._frames.append({key: observation[key] for key in self._cameras})


class EpisodeSink(Protocol):
    """Called from the control loop, so no method may wait."""

    @property
    def ready(self) -> bool:
        """Whether it has caught up enough for another episode to begin."""

    def add_frames(self, recorder: EpisodeRecorder) -> None:
        """Take the new frames. Raises a Fault rather than drop one or fill the memory."""

    def keep(self, recorder: EpisodeRecorder, interrupted: bool) -> None:
        """Save the episode, which stays on this machine until it is confirmed."""

    def discard(self) -> None:
        """Forget the episode under way."""

    def withdraw(self) -> None:
        """Delete the episode that was kept and not yet confirmed."""

    def confirm(self) -> None: ...
