"""One connection's environments as the policy and the learner need them."""

from collections.abc import Sequence

import numpy as np

from greenroom_link.errors import ProtocolError
from greenroom_link.layout import STATE_NAMES
from greenroom_link.messages import Field
from greenroom_link.server_session import Feedback, Infer, ServerSession, grown
from policies.predictor import Prediction
from replay.rollout import Outcome
from robots.spec import IMAGE_PREFIX, STATE, Arrays, RobotSpec
from robots.state import nest
from robots.task import Task

_LARGEST_REWARD = float(np.finfo(np.float32).max)


def wire_fields(spec: RobotSpec) -> dict[str, Field]:
    """Where each of a spec's features is found in a client's observation."""
    fields = {}
    for key, feature in spec.observations.items():
        name = key.removeprefix(IMAGE_PREFIX if feature.is_image else "observation.")
        group, names = "images" if feature.is_image else "states", (name,)
        fields[key] = Field(
            group, STATE_NAMES if key == STATE else names, feature.shape, feature.dtype
        )
    return fields


class RemoteEnvs:
    """Holds each environment's policy state, and its action until the feedback comes."""

    def __init__(
        self, session: ServerSession, serial: int, tasks: Sequence[Task], policy_state: Arrays
    ) -> None:
        """`policy_state` is the runner's, for no environments."""
        self._session = session
        self._first_stream = serial << 32
        self._tasks = tasks
        self._task_indices = {task.id: index for index, task in enumerate(tasks)}
        self._pending: Arrays = {}  # [slot, ...]
        self._turns = np.zeros(0, np.int64)  # [slot]
        self._state = policy_state  # [slot, ...]

    def policy_state(self, infer: Infer) -> Arrays:
        """A new environment's is zeros, which its first step replaces."""
        self._state = {key: grown(v, self._session.size) for key, v in self._state.items()}
        return {key: value[infer.slots] for key, value in self._state.items()}

    def note_actions(
        self, infer: Infer, prediction: Prediction, state: Arrays, version: int
    ) -> None:
        slots, size = infer.slots, self._session.size
        for key, values in state.items():
            self._state[key][slots] = values
        self._turns = grown(self._turns, size)
        self._turns[slots] += 1
        columns = {
            "sampled_actions": prediction.sampled,
            "executed_actions": prediction.actions[:, 0],
            "log_probs": prediction.log_probs.astype(np.float32),
            "tasks": self._task_of(slots),
            "versions": np.full(len(slots), version, np.int32),
            **nest("observations", infer.observation),
            **nest("extras", prediction.extras),
        }
        for name, values in columns.items():
            column = self._pending[name] = grown(self._pending.get(name, values[:0]), size)
            column[slots] = values

    def complete(self, feedback: Feedback) -> tuple[Arrays, list[Outcome]]:
        """The steps that this feedback finishes, as a batch for the buffer, and their episodes."""
        slots = feedback.slots
        if np.abs(feedback.rewards).max() > _LARGEST_REWARD:
            raise ProtocolError("rewards holds a value too large for float32")
        batch = {
            **{name: column.take(slots, 0) for name, column in self._pending.items()},
            # Copies, since a view would keep its whole frame in memory.
            **nest("following", {key: v.copy() for key, v in feedback.observation.items()}),
            "rewards": feedback.rewards.astype(np.float32),
            "terminated": feedback.terminated,
            "truncated": feedback.truncated,
            "streams": slots + self._first_stream,
            "turns": self._turns[slots],
        }
        outcomes = [
            Outcome(
                e.total_reward, e.length, e.success, self._tasks[self._pending["tasks"][e.slot]].id
            )
            for e in feedback.episodes
        ]
        return batch, outcomes

    def _task_of(self, slots: np.ndarray) -> np.ndarray:
        """The task that an environment's text names, or else the run's first."""
        if len(self._tasks) == 1:
            return np.zeros(len(slots), np.int32)
        texts = (self._session.text.get(slot, "") for slot in slots.tolist())
        return np.array([self._task_indices.get(text, 0) for text in texts], np.int32)
