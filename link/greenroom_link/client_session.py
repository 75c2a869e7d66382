"""The client's side of one connection: ask for actions, play them, and send the feedback."""

from collections.abc import Mapping
from time import monotonic
from typing import Any

import numpy as np

from greenroom_link import messages as wire
from greenroom_link.channel import Channel
from greenroom_link.codec import pack, unpack
from greenroom_link.environments import VectorAdapter, VectorStep
from greenroom_link.errors import LinkError, ProtocolError
from greenroom_link.messages import Arrays, Field, any_set
from greenroom_link.templates import MessageTemplate


class ClientSession:
    """Plays the server's actions from a fresh reset, until the connection ends."""

    def __init__(
        self, channel: Channel, envs: VectorAdapter, timeout: float, patience: float
    ) -> None:
        self.steps = 0  # made by the environments
        self.answers = 0  # action messages received
        self._channel = channel
        self._envs = envs
        self._timeout = timeout
        self._patience = patience
        self._all_rows = np.arange(envs.size)
        self._returns = np.zeros(envs.size)  # of the episodes under way
        self._lengths = np.zeros(envs.size, np.int64)
        self._left = np.zeros(envs.size, np.int64)  # actions of the chunk not yet played
        self._earned = np.zeros(envs.size)  # reward in the present chunk
        self._resetting = np.zeros(envs.size, bool)  # their next step is a reset
        self._plan = np.zeros((0, envs.size))  # [horizon, B, ...] each chunk ends on the last row

    def play(self, seed: int | None, text: str, metadata: Mapping[str, Any], reuse: bool) -> None:
        """Raises Disconnected or TimeoutError at the end; it never returns."""
        messages = ClientMessages(self._envs, text, metadata, reuse)
        self._envs.layout.fit_images(metadata.get("observation_fields", ()))
        observation = self._envs.reset(seed)
        messages.check_fit(observation)
        rows, size = self._all_rows, self._envs.size
        new: np.ndarray | None = np.ones(size, bool)  # observations that the server has not had
        unsent: tuple[bytes, ...] = ()  # feedback waits to share a packet with the next infer
        while True:
            infer = messages.infer(observation, rows, new)
            self._channel.send(*unsent, infer, timeout=self._timeout)
            actions = messages.actions(self._await_answer(), rows)
            self.answers += 1
            if len(rows) == size and len(actions) == 1:
                step, new = self._step_all(actions[0]), None
                rewards = step.rewards
            else:
                step, rows, new = self._play_chunks(rows, actions)
                rewards, self._earned[rows] = self._earned[rows], 0
            observation, episode = step.observation, self._episode_report(step)
            unsent = (messages.feedback(step, rows, rewards, episode),)
            if new is not None:
                rows = np.union1d(rows, np.flatnonzero(new))
            if episode:
                self._channel.send(*unsent, timeout=self._timeout)  # a reset may be slow, or fail
                ended = episode["mask"]
                unsent, observation = (), self._envs.restart(ended)
                self._returns[ended] = self._lengths[ended] = 0
                if self._envs.resets_by_stepping:
                    self._resetting, rows = ended, rows[~ended[rows]]
                else:
                    new = ended

    def _await_answer(self) -> bytes:
        asked = monotonic()
        while True:
            try:
                return self._channel.receive(self._timeout / 3)
            except TimeoutError:
                # A server that is learning holds its answer back, but still answers a ping.
                if monotonic() - max(asked, self._channel.last_heard) > self._timeout:
                    raise TimeoutError(f"nothing heard for {self._timeout:g} s") from None
                if monotonic() - asked > self._patience:
                    raise TimeoutError(f"no action for {self._patience:g} s") from None
                self._channel.ping()

    def _step_all(self, actions: np.ndarray) -> VectorStep:
        step = self._envs.step(actions)
        self._returns += step.rewards
        self._lengths += 1
        self.steps += self._envs.size
        return step

    def _play_chunks(
        self, rows: np.ndarray, actions: np.ndarray
    ) -> tuple[VectorStep, np.ndarray, np.ndarray | None]:
        """Step until some environment needs the server.

        Returns the last step, the rows whose chunk has ended, and a mask of any just reset.
        """
        if len(actions) > len(self._plan):
            shape = (len(actions), self._envs.size, *actions.shape[2:])
            plan = np.full(shape, self._envs.idle_action, actions.dtype)
            if len(self._plan):
                plan[-len(self._plan) :] = self._plan
            self._plan = plan
        self._plan[-len(actions) :, rows] = actions
        self._left[rows] = len(actions)
        while True:
            step = self._step_all(self._plan[-self._left, self._all_rows])
            was_reset, self._resetting = self._resetting, np.zeros_like(self._resetting)
            self._earned += step.rewards
            self._earned[was_reset] = self._returns[was_reset] = self._lengths[was_reset] = 0
            self.steps -= int(was_reset.sum())
            finished = (self._left == 1) | step.terminated | step.truncated
            self._left = np.where(finished, 0, np.maximum(self._left - 1, 0))
            if finished.any() or was_reset.any():
                return step, np.flatnonzero(finished), was_reset if was_reset.any() else None

    def _episode_report(self, step: VectorStep) -> Arrays | None:
        if not any_set(step.terminated, step.truncated):
            return None
        episode = {"r": self._returns, "l": self._lengths, "mask": step.terminated | step.truncated}
        if (success := step.info.get("is_success", step.info.get("success"))) is not None:
            episode["s"] = np.asarray(success, bool)
        return episode


class ClientMessages:
    """Encodes infer and feedback messages, and decodes actions.

    `rows` are environment indices in rising order. When they are all of them, templates are used.
    """

    def __init__(
        self, envs: VectorAdapter, text: str, metadata: Mapping[str, Any], reuse: bool
    ) -> None:
        self._envs, self._size, self._text = envs, envs.size, text
        self._wanted = metadata.get("observation_fields", ())
        self._reuses = reuse and wire.REUSE in metadata.get("features", ())
        self._repeated_infer: bytes | None = None
        self._feedback_template: MessageTemplate | None = None
        self._action_template: MessageTemplate | None = None

    def check_fit(self, observation: Arrays) -> None:
        """Raise LinkError unless it has what the server needs. The server would only hang up."""
        offered = self._observation(observation, np.arange(self._size))
        for wanted in self._wanted:
            field = Field(wanted["group"], wanted["names"], tuple(wanted["shape"]), wanted["dtype"])
            try:
                field.read(offered, self._size)
            except ProtocolError as error:
                raise LinkError(f"The observation does not fit the server's: {error}.") from None

    def infer(self, observation: Arrays, rows: np.ndarray, new: np.ndarray | None) -> bytes:
        """`new` marks the environments, if any, whose observation no feedback has carried."""
        repeats = self._reuses and new is None and len(rows) == self._size
        if repeats and self._repeated_infer:
            return self._repeated_infer
        message = _envelope("infer", rows)
        if self._reuses:
            message["reuse"] = np.ones(len(rows), bool) if new is None else ~new[rows]
            rows = rows[~message["reuse"]]
        frame = pack({**message, "data": self._observation(observation, rows)})
        if repeats:
            self._repeated_infer = frame
        return frame

    def actions(self, frame: bytes, rows: np.ndarray) -> np.ndarray:
        """`[horizon, len(rows), ...]` from the server's answer."""
        is_all = len(rows) == self._size
        if is_all and self._action_template and (found := self._action_template.match(frame)):
            return self._envs.fit(found[0], self._size)
        message = unpack(frame)
        if message.get("message_type") != "action":
            raise ProtocolError("the server answered an infer with something other than an action")
        data = wire.read_map(message, "data")
        if "env_ids" in data and np.asarray(data["env_ids"]).tolist() != rows.tolist():
            raise ProtocolError("the server's actions are for other environments")
        actions = self._envs.fit(data.get("action"), len(rows))
        if is_all and not self._action_template:
            self._action_template = MessageTemplate(message, [data["action"]])
        return actions

    def feedback(
        self, step: VectorStep, rows: np.ndarray, rewards: np.ndarray, episode: Arrays | None
    ) -> bytes:
        """`episode` is `info["episode"]` for all rows, when some episode has ended."""
        repeats = episode is None and len(rows) == self._size
        changing = [rewards, *step.observation.values()]
        if repeats and self._feedback_template:
            return self._feedback_template.fill(changing)
        data = {
            "obs": self._observation(step.observation, rows),
            "rewards": rewards,
            "terminated": step.terminated[rows],
            "truncated": step.truncated[rows],
            "info": {"episode": {k: v[rows] for k, v in episode.items()}} if episode else {},
        }
        message = {**_envelope("feedback", rows), "data": data}
        if repeats:
            self._feedback_template = MessageTemplate(message, changing)
        return pack(message)

    def _observation(self, arrays: Arrays, rows: np.ndarray) -> dict[str, Any]:
        if len(rows) < self._size:
            arrays = {key: value[rows] for key, value in arrays.items()}
        return self._envs.layout.observation(arrays, [self._text] * len(rows))


def _envelope(kind: str, rows: np.ndarray) -> dict[str, Any]:
    return {"message_type": kind, "env_indices": rows, "step_ids": np.zeros_like(rows)}
