"""A client's side of one connection: infer, action and feedback in turn."""

from time import monotonic

import numpy as np

from greenroom_link.channel import Channel
from greenroom_link.client_messages import ClientMessages
from greenroom_link.environments import Environments, Stepped
from greenroom_link.messages import Arrays, any_set


class Turns:
    """Plays the server's actions from a fresh reset, until the connection ends."""

    def __init__(
        self, channel: Channel, envs: Environments, timeout: float, patience: float
    ) -> None:
        self.steps = 0  # made by the environments
        self.answers = 0
        self._channel = channel
        self._envs = envs
        self._timeout = timeout
        self._patience = patience
        self._everyone = np.arange(envs.size)
        self._returns = np.zeros(envs.size)  # of the episodes under way
        self._lengths = np.zeros(envs.size, np.int64)
        self._left = np.zeros(envs.size, np.int64)  # actions of the chunk not yet played
        self._earned = np.zeros(envs.size)  # in the present chunk
        self._resting = np.zeros(envs.size, bool)
        self._plan = np.zeros((0, envs.size))  # [horizon, B, ...] each chunk ends on the last row

    def play(self, messages: ClientMessages, seed: int | None) -> None:
        """Raises Disconnected or TimeoutError at the end; it never returns."""
        observation = self._envs.reset(seed)
        messages.check_fit(observation)
        rows, size = self._everyone, self._envs.size
        new: np.ndarray | None = np.ones(size, bool)  # observations that the server has not had
        unsent: tuple[bytes, ...] = ()  # feedback waits to share a packet with the next infer
        while True:
            infer = messages.infer(observation, rows, new)
            self._channel.send(*unsent, infer, timeout=self._timeout)
            actions = messages.actions(self._await_answer(), rows)
            self.answers += 1
            if len(rows) == size and len(actions) == 1:
                step, new = self._step_everyone(actions[0]), None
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
                if self._envs.rests:
                    self._resting, rows = ended, rows[~ended[rows]]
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

    def _step_everyone(self, actions: np.ndarray) -> Stepped:
        step = self._envs.step(actions)
        self._returns += step.rewards
        self._lengths += 1
        self.steps += self._envs.size
        return step

    def _play_chunks(
        self, rows: np.ndarray, actions: np.ndarray
    ) -> tuple[Stepped, np.ndarray, np.ndarray | None]:
        """Step until the server is needed: the last step, who finished, a mask of who woke."""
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
            woken, self._resting = self._resting, np.zeros_like(self._resting)
            self._earned += step.rewards
            self._earned[woken] = self._returns[woken] = self._lengths[woken] = 0
            self.steps -= int(woken.sum())
            finished = (self._left == 1) | step.terminated | step.truncated
            self._left = np.where(finished, 0, np.maximum(self._left - 1, 0))
            if finished.any() or woken.any():
                return step, np.flatnonzero(finished), woken if woken.any() else None

    def _episode_report(self, step: Stepped) -> Arrays | None:
        if not any_set(step.terminated, step.truncated):
            return None
        episode = {"r": self._returns, "l": self._lengths, "mask": step.terminated | step.truncated}
        if (success := step.info.get("is_success", step.info.get("success"))) is not None:
            episode["s"] = np.asarray(success, bool)
        return episode
