"""The messages that a client writes and reads. Those that repeat are made from stencils."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from greenroom_link import messages as wire
from greenroom_link.codec import pack, unpack
from greenroom_link.environments import Environments, Stepped
from greenroom_link.errors import LinkError, ProtocolError
from greenroom_link.messages import Arrays, Field
from greenroom_link.stencil import Stencil


class ClientMessages:
    """`rows` are environments in rising order. The shortcuts apply when they are all of them."""

    def __init__(
        self, envs: Environments, text: str, metadata: Mapping[str, Any], reuse: bool
    ) -> None:
        self._envs, self._size, self._text = envs, envs.size, text
        self._wanted = metadata.get("observation_fields", ())
        self._reuses = reuse and wire.REUSE in metadata.get("features", ())
        self._usual_infer: bytes | None = None
        self._usual_feedback: Stencil | None = None
        self._usual_action: Stencil | None = None

    def check_fit(self, observation: Arrays) -> None:
        """A server can only hang up on a misfit. Here the user can be told why."""
        offered = self._observation(observation, np.arange(self._size))
        for wanted in self._wanted:
            field = Field(wanted["group"], wanted["names"], tuple(wanted["shape"]), wanted["dtype"])
            try:
                field.read(offered, self._size)
            except ProtocolError as error:
                raise LinkError(f"The observation does not fit the server's: {error}.") from None

    def infer(self, observation: Arrays, rows: np.ndarray, new: np.ndarray | None) -> bytes:
        """`new` marks the environments, if any, whose observation no feedback has carried."""
        is_usual = self._reuses and new is None and len(rows) == self._size
        if is_usual and self._usual_infer:
            return self._usual_infer
        message = _envelope("infer", rows)
        if self._reuses:
            message["reuse"] = np.ones(len(rows), bool) if new is None else ~new[rows]
            rows = rows[~message["reuse"]]
        frame = pack({**message, "data": self._observation(observation, rows)})
        if is_usual:
            self._usual_infer = frame
        return frame

    def actions(self, frame: bytes, rows: np.ndarray) -> np.ndarray:
        """`[horizon, len(rows), ...]` from the server's answer."""
        is_everyone = len(rows) == self._size
        if is_everyone and self._usual_action and (found := self._usual_action.match(frame)):
            return self._envs.fit(found[0], self._size)
        message = unpack(frame)
        if message.get("message_type") != "action":
            raise ProtocolError("the server answered an infer with something other than an action")
        data = wire.read_map(message, "data")
        if "env_ids" in data and np.asarray(data["env_ids"]).tolist() != rows.tolist():
            raise ProtocolError("the server's actions are for other environments")
        actions = self._envs.fit(data.get("action"), len(rows))
        if is_everyone and not self._usual_action:
            self._usual_action = Stencil(message, [data["action"]])
        return actions

    def feedback(
        self, step: Stepped, rows: np.ndarray, rewards: np.ndarray, episode: Arrays | None
    ) -> bytes:
        """`episode` is `info["episode"]` for everyone, when some episode has ended."""
        is_usual = episode is None and len(rows) == self._size
        if is_usual and self._usual_feedback:
            return self._usual_feedback.fill([rewards, *step.observation.values()])
        data = {
            "obs": self._observation(step.observation, rows),
            "rewards": rewards,
            "terminated": step.terminated[rows],
            "truncated": step.truncated[rows],
            "info": {"episode": {k: v[rows] for k, v in episode.items()}} if episode else {},
        }
        message = {**_envelope("feedback", rows), "data": data}
        if is_usual:
            self._usual_feedback = Stencil(message, [rewards, *step.observation.values()])
        return pack(message)

    def _observation(self, arrays: Arrays, rows: np.ndarray) -> dict[str, Any]:
        if len(rows) < self._size:
            arrays = {key: value[rows] for key, value in arrays.items()}
        return self._envs.layout.observation(arrays, [self._text] * len(rows))


def _envelope(kind: str, rows: np.ndarray) -> dict[str, Any]:
    return {"message_type": kind, "env_indices": rows, "step_ids": np.zeros_like(rows)}
