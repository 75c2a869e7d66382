"""A client's side of one connection: infer, action and feedback in turn."""

from collections.abc import Mapping
from time import monotonic
from typing import Any

import numpy as np

from greenroom_link import messages as wire
from greenroom_link.channel import Channel
from greenroom_link.codec import pack, unpack
from greenroom_link.environments import Environments, Stepped
from greenroom_link.errors import LinkError, ProtocolError
from greenroom_link.messages import Arrays, Field


class Turns:
    """Plays the server's actions from a fresh reset, until the connection ends."""

    def __init__(
        self, channel: Channel, envs: Environments, text: str, timeout: float, patience: float
    ) -> None:
        self.steps = 0  # made by the environments
        self.answers = 0
        self._channel = channel
        self._envs = envs
        self._text = text
        self._timeout = timeout
        self._patience = patience
        self._everyone = np.arange(envs.size)
        self._returns = np.zeros(envs.size)  # of the episodes under way
        self._lengths = np.zeros(envs.size, np.int64)
        self._chunks = np.zeros(envs.size, np.int64)
        self._left = np.zeros(envs.size, np.int64)  # actions of the chunk not yet played
        self._earned = np.zeros(envs.size)  # in the present chunk
        self._resting = np.zeros(envs.size, bool)
        self._plan = np.zeros((0, envs.size))  # [horizon, B, ...] each chunk ends on the last row

    def play(self, metadata: Mapping[str, Any], seed: int | None, reuse: bool) -> None:
        """Raises Disconnected or TimeoutError at the end; it never returns."""
        reuse = reuse and wire.REUSE in metadata.get("features", ())
        observation = self._envs.reset(seed)
        self._check_fit(metadata, observation)
        rows = self._everyone
        known = np.zeros(len(rows), bool)  # the server has this observation already
        unsent: tuple[bytes, ...] = ()
        while True:
            infer = self._infer(observation, rows, known[rows] if reuse else None)
            self._channel.send(*unsent, infer, timeout=self._timeout)
            actions = self._receive_actions(rows)
            if len(rows) == self._envs.size and len(actions) == 1:
                step, rows, woken = self._step_everyone(actions[0]), self._everyone, None
                rewards = step.rewards
            else:
                step, rows, woken = self._play_chunks(rows, actions)
                rewards, self._earned[rows] = self._earned[rows], 0
            ended = step.terminated | step.truncated
            any_ended = b"\1" in ended.tobytes()
            unsent = (self._feedback(step, rows, rewards, ended if any_ended else None),)
            observation, known = step.observation, ~ended
            if any_ended:
                self._channel.send(*unsent, timeout=self._timeout)  # a reset may be slow, or fail
                unsent, observation = (), self._envs.restart(ended)
                self._returns[ended] = self._lengths[ended] = self._chunks[ended] = 0
                if self._envs.rests:
                    self._resting, rows = ended, rows[known[rows]]
            if woken is not None and len(woken):
                known[woken] = False
                rows = np.union1d(rows, woken)

    def _check_fit(self, metadata: Mapping[str, Any], observation: Arrays) -> None:
        """A server can only hang up on a misfit. Here the user can be told why."""
        offered = self._observation(observation, self._everyone)
        for wanted in metadata.get("observation_fields", ()):
            field = Field(wanted["group"], wanted["names"], tuple(wanted["shape"]), wanted["dtype"])
            try:
                field.read(offered, self._envs.size)
            except ProtocolError as error:
                raise LinkError(f"The observation does not fit the server's: {error}.") from None

    def _observation(self, arrays: Arrays, rows: np.ndarray) -> dict[str, Any]:
        if len(rows) < self._envs.size:
            arrays = {key: value[rows] if len(rows) else value[:0] for key, value in arrays.items()}
        return self._envs.layout.observation(arrays, [self._text] * len(rows))

    def _infer(self, observation: Arrays, rows: np.ndarray, reuse: np.ndarray | None) -> bytes:
        message = {"message_type": "infer", "env_indices": rows, "step_ids": self._chunks[rows]}
        if reuse is not None:
            message["reuse"], rows = reuse, rows[~reuse]
        return pack({**message, "data": self._observation(observation, rows)})

    def _receive_actions(self, rows: np.ndarray) -> np.ndarray:
        asked = monotonic()
        while True:
            try:
                message = unpack(self._channel.receive(self._timeout / 3))
                break
            except TimeoutError:
                # A server that is learning holds its answer back, but still answers a ping.
                if monotonic() - max(asked, self._channel.last_heard) > self._timeout:
                    raise TimeoutError(f"nothing heard for {self._timeout:g} s") from None
                if monotonic() - asked > self._patience:
                    raise TimeoutError(f"no action for {self._patience:g} s") from None
                self._channel.ping()
        if message.get("message_type") != "action":
            raise ProtocolError("the server answered an infer with something other than an action")
        data = wire.read_map(message, "data")
        if "env_ids" in data and np.asarray(data["env_ids"]).tolist() != rows.tolist():
            raise ProtocolError("the server's actions are for other environments")
        self.answers += 1
        return self._envs.fit(data.get("action"), len(rows))

    def _step_everyone(self, actions: np.ndarray) -> Stepped:
        step = self._envs.step(actions)
        self._returns += step.rewards
        self._lengths += 1
        self.steps += self._envs.size
        return step

    def _play_chunks(
        self, rows: np.ndarray, actions: np.ndarray
    ) -> tuple[Stepped, np.ndarray, np.ndarray]:
        """Step until someone needs the server: the last step, who finished and who woke."""
        if len(actions) > len(self._plan):
            shape = (len(actions), self._envs.size, *actions.shape[2:])
            plan = np.full(shape, self._envs.idle_action, actions.dtype)
            if len(self._plan):
                plan[-len(self._plan) :] = self._plan
            self._plan = plan
        self._plan[-len(actions) :, rows] = actions
        self._left[rows] = len(actions)
        while True:
            step = self._step_everyone(self._plan[-self._left, self._everyone])
            woken, self._resting = np.flatnonzero(self._resting), np.zeros_like(self._resting)
            self._earned += step.rewards
            self._earned[woken] = self._returns[woken] = self._lengths[woken] = 0
            self.steps -= len(woken)
            finished = (self._left == 1) | step.terminated | step.truncated
            self._left = np.where(finished, 0, np.maximum(self._left - 1, 0))
            if finished.any() or len(woken):
                return step, np.flatnonzero(finished), woken

    def _feedback(
        self, step: Stepped, rows: np.ndarray, rewards: np.ndarray, ended: np.ndarray | None
    ) -> bytes:
        info = {}
        if ended is not None:
            episode = {"r": self._returns, "l": self._lengths, "mask": ended}
            if (success := step.info.get("is_success", step.info.get("success"))) is not None:
                episode["s"] = np.asarray(success, bool)
            info["episode"] = {name: column[rows] for name, column in episode.items()}
        data = {
            "obs": self._observation(step.observation, rows),
            "rewards": rewards,
            "terminated": step.terminated[rows],
            "truncated": step.truncated[rows],
            "info": info,
        }
        step_ids = self._chunks[rows]
        self._chunks[rows] = step_ids + 1
        return pack(
            {"message_type": "feedback", "env_indices": rows, "step_ids": step_ids, "data": data}
        )
