"""The server's state for one connection: which message is due, and each environment's episode.

Messages come in the order infer, action, feedback. A client numbers its environments as it likes;
here each has a *slot*, counted from 0 in the order in which they first appeared.
"""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from typing import Any, NamedTuple

import numpy as np

from greenroom_link import messages as wire
from greenroom_link.codec import pack, unpack
from greenroom_link.errors import ProtocolError, Refused
from greenroom_link.messages import Arrays, Field
from greenroom_link.templates import ActionEncoder, FeedbackTemplate


@dataclass(frozen=True)
class EpisodeSummary:
    """The return and length of one environment's episode."""

    slot: int
    total_reward: float
    length: int
    success: bool | None


class Infer(NamedTuple):
    """A client's request for actions."""

    slots: np.ndarray  # [n]
    observation: Arrays  # [n, ...] with reused rows filled in


class Feedback(NamedTuple):
    """What came of the last actions, for the environments that had one outstanding."""

    slots: np.ndarray  # [m]
    observation: Arrays  # [m, ...]
    rewards: np.ndarray  # [m] float64
    terminated: np.ndarray  # [m]
    truncated: np.ndarray  # [m]
    episodes: list[EpisodeSummary]  # those that ended here


def metadata(
    fields: Mapping[str, Field], horizon: int, action_dim: int, features: Sequence[str] = ()
) -> bytes:
    """The server's first message."""
    data = {
        "protocol_version": wire.PROTOCOL_VERSION,
        "features": [wire.REUSE, *features],
        "action_horizon": horizon,
        "action_dim": action_dim,
        "observation_fields": [asdict(field) for field in fields.values()],
    }
    return pack({"message_type": "metadata", "data": data})


class ServerSession:
    """Decodes and checks a client's messages. It is of no use after a ProtocolError or Refused."""

    def __init__(self, fields: Mapping[str, Field], max_envs: int, keep_text: bool = False) -> None:
        self.expects: str | None = "infer"  # None while the server owes an action
        self.text: dict[int, str] = {}  # by slot, the latest, with `keep_text`
        self.total_rewards = np.zeros(0)  # [slot] of the episode under way
        self.lengths = np.zeros(0, np.int64)
        self._fields = dict(fields)
        self._max_envs = max_envs
        self._keep_text = keep_text
        self._slots: dict[int, int] = {}  # by the client's index
        self._known: tuple[object, np.ndarray] = (None, self.lengths)  # the last look-up
        self._asked = self.lengths  # the last infer's indices
        self._outstanding = np.zeros(0, bool)
        self._reusable = np.zeros(0, bool)
        self._last = {key: np.zeros((0, *f.shape), f.dtype) for key, f in fields.items()}
        # Most clients send the same environments each time and reuse them all. The last feedback
        # then serves as it is, so it is copied into `_last` only when that turns out otherwise.
        self._fresh: Feedback | None = None
        self._unanswered: np.ndarray | None = None  # the slots that `_outstanding` does not show
        self._template: FeedbackTemplate | None = None
        self._template_misses = 0
        self._repeated_infer: bytes | None = None  # the last one, if it reused everything
        self._action_encoder = ActionEncoder()

    @property
    def size(self) -> int:
        return len(self._slots)

    def read(self, frame: bytes) -> Infer | Feedback:
        return self._read_from_template(frame) or self._read_any(frame)

    def answer(self, actions: np.ndarray) -> bytes:
        """The reply to the last infer: `[horizon, n, ...]`."""
        self.expects = "feedback"
        return self._action_encoder.write(self._asked, actions)

    def _read_from_template(self, frame: bytes) -> Infer | Feedback | None:
        """The fast path: the same environments as before, in mid-episode. Otherwise None."""
        template, fresh = self._template, self._fresh
        if not (template and template.slots is self._unanswered):
            return None
        if self.expects == "infer":
            is_same = fresh and fresh.slots is template.slots and frame == self._repeated_infer
            if not (fresh and is_same) or _any_ended(fresh):
                return None
            self.expects = None
            return Infer(template.slots, fresh.observation)
        if self.expects != "feedback" or not (found := template.read(frame)):
            return None
        self._outstanding[template.rows] = False
        self.total_rewards[template.rows] += found[1]
        self.lengths[template.rows] += 1
        self._fresh, self.expects = (
            Feedback(template.slots, *found, template.none_ended, template.none_ended, []),
            "infer",
        )
        return self._fresh

    def _read_any(self, frame: bytes) -> Infer | Feedback:
        message = unpack(frame)
        kind = message.get("message_type")
        if type(kind) is not str or kind != self.expects:
            due = self.expects or "the server's action"
            raise ProtocolError(f"a message of type {kind!r:.40} came when {due} was due")
        indices = wire.read_array(message, "env_indices", "iu", None)
        wire.read_array(message, "step_ids", "iu", indices.shape)
        slots, data = self._look_up(indices), wire.read_map(message, "data")
        if kind == "infer":
            self._asked = indices
            reuse = wire.read_flags(message, "reuse", len(slots)) if "reuse" in message else None
            infer = self._infer(slots, data, reuse)
            self._repeated_infer = frame if self._fresh else None
            return infer
        feedback = self._feedback(slots, data)
        if len(slots) and feedback.slots is slots and not (feedback.episodes or data["info"]):
            self._template_misses += 1
            if self._template_misses.bit_count() == 1:  # ever more rarely, if it does not pay
                with suppress(ValueError):  # nested too deeply to be written again
                    self._template = FeedbackTemplate(message, self._fields, slots)
        return feedback

    def _look_up(self, indices: np.ndarray) -> np.ndarray:
        if len(indices) > self._max_envs:
            raise self._too_many(len(indices))
        listed = indices.tolist()
        if listed == self._known[0]:
            return self._known[1]
        if len(set(listed)) < len(listed) or min(listed, default=0) < 0:
            raise ProtocolError("env_indices must be distinct and not negative")
        slots = np.array([self._slots.setdefault(i, self.size) for i in listed], np.int64)
        if self.size > self._max_envs:
            raise self._too_many(self.size)
        self.total_rewards, self.lengths, self._outstanding, self._reusable = (
            grown(array, self.size)
            for array in (self.total_rewards, self.lengths, self._outstanding, self._reusable)
        )
        self._known = (listed, slots)
        return slots

    def _too_many(self, count: int) -> Refused:
        return Refused(
            f"{count} environments on one connection, where the limit is {self._max_envs}"
        )

    def _observation(self, holder: dict[str, Any], slots: np.ndarray) -> Arrays:
        rows = len(slots)
        if rows == 0:
            return {key: last[:0] for key, last in self._last.items()}
        if self._keep_text:
            self.text.update(zip(slots.tolist(), wire.read_text(holder, rows), strict=True))
        return {key: field.read(holder, rows) for key, field in self._fields.items()}

    def _infer(self, slots: np.ndarray, data: dict[str, Any], reuse: np.ndarray | None) -> Infer:
        fresh, self._fresh = self._fresh, None
        reuses_all = reuse is not None and b"\0" not in reuse.tobytes()
        if reuses_all and fresh and fresh.slots is slots and not _any_ended(fresh):
            observation = fresh.observation
            self._fresh = fresh
        else:
            self._remember(fresh)
            observation = self._fill(slots, data, reuse)
        self._unanswered, self.expects = slots, None
        return Infer(slots, observation)

    def _fill(self, slots: np.ndarray, data: dict[str, Any], reuse: np.ndarray | None) -> Arrays:
        if reuse is None or not reuse.any():
            return self._observation(data, slots)
        if not self._reusable[slots[reuse]].all():
            raise ProtocolError("reuse marks an environment with no feedback in this episode")
        observation = {key: grown(last, self.size)[slots] for key, last in self._last.items()}
        for key, sent in self._observation(data, slots[~reuse]).items():
            observation[key][~reuse] = sent
        return observation

    def _remember(self, feedback: Feedback | None) -> None:
        if feedback is not None:
            self._reusable[feedback.slots] = ~(feedback.terminated | feedback.truncated)
            for key, value in feedback.observation.items():
                self._last[key] = grown(self._last[key], self.size)
                self._last[key][feedback.slots] = value

    def _feedback(self, slots: np.ndarray, data: dict[str, Any]) -> Feedback:
        count = len(slots)
        observation = self._observation(wire.read_map(data, "obs"), slots)
        rewards = wire.finite(wire.read_array(data, "rewards", "f", (count,)), "rewards", "float64")
        terminated = wire.read_flags(data, "terminated", count)
        truncated = wire.read_flags(data, "truncated", count)
        info = wire.read_map(data, "info")
        wire.check_info(info, count)

        sent = Feedback(slots, observation, rewards, terminated, truncated, [])
        feedback: Feedback = sent
        rows: Sequence[int] = range(count)
        if slots is not self._unanswered:
            self._remember(self._fresh)
            self._outstanding[self._unanswered] = True
            rows = np.flatnonzero(self._outstanding[slots]).tolist()
            kept = {key: value[rows] for key, value in observation.items()}
            feedback = Feedback(
                slots[rows], kept, rewards[rows], terminated[rows], truncated[rows], []
            )
        self._outstanding[slots] = False
        self.total_rewards[feedback.slots] += feedback.rewards
        self.lengths[feedback.slots] += 1
        if _any_ended(feedback):
            for at in np.flatnonzero(feedback.terminated | feedback.truncated).tolist():
                reported = wire.read_episode(info, count, rows[at])
                feedback.episodes.append(self._end(int(feedback.slots[at]), reported))
        self._fresh, self.expects = sent, "infer"
        return feedback

    def _end(self, slot: int, reported: Mapping[str, float]) -> EpisodeSummary:
        # The client's own count is better: it sees every step of a chunk.
        total_reward = reported.get("r", float(self.total_rewards[slot]))
        length = int(reported.get("l", self.lengths[slot]))
        self.total_rewards[slot] = self.lengths[slot] = 0
        success = bool(reported["s"]) if "s" in reported else None
        return EpisodeSummary(slot, total_reward, length, success)


def _any_ended(feedback: Feedback) -> bool:
    return wire.any_set(feedback.terminated, feedback.truncated)


def grown(array: np.ndarray, rows: int) -> np.ndarray:
    """`array`, padded with zeros to `rows`."""
    if len(array) >= rows:
        return array
    return np.concatenate([array, np.zeros((rows - len(array), *array.shape[1:]), array.dtype)])
