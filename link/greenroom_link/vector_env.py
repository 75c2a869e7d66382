"""Connected clients as a Gymnasium vector environment."""

import json
from pathlib import Path
from time import time
from typing import Any, Literal, TextIO

import numpy as np
from gymnasium import Space
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space, iterate

from greenroom_link.client_pool import ClientPool, PoolClient
from greenroom_link.errors import LinkError
from greenroom_link.layout import Layout
from greenroom_link.messages import Arrays
from greenroom_link.port import PortSettings
from greenroom_link.server_session import EpisodeSummary

_LOG_FORMAT = 1


class LinkVectorEnv(VectorEnv):
    """Listens for clients until they have brought `num_envs` environments, and steps them together.

    Spare clients wait, and take over from any that is lost. A lost client's episodes end as
    truncated at their last known observation. If its last step never arrived, `step` must still
    return that row: it has no reward and `info["lost"]` set, and is not a step to learn from.
    `on_lost="raise"` raises LinkError instead, for a trainer that cannot leave a row out.

    With next-step autoreset each connection may bring one environment only, since the wire has no
    way to leave one of several without an action. `port_settings` are those of `PortSettings`.
    """

    def __init__(
        self,
        observation_space: Space,
        action_space: Space,
        num_envs: int,
        *,
        port: int = 8000,
        key: str | None = None,
        autoreset_mode: AutoresetMode | str = AutoresetMode.SAME_STEP,
        episode_log: str | Path | None = "link_episodes.jsonl",
        on_lost: Literal["truncate", "raise"] = "truncate",
        patience: float = 600.0,
        **port_settings: Any,
    ) -> None:
        mode = AutoresetMode(autoreset_mode)
        if num_envs < 1:
            raise LinkError(f"num_envs is {num_envs}; it must be 1 or more.")
        if mode is AutoresetMode.DISABLED:
            raise LinkError("Clients reset their own environments: autoreset cannot be disabled.")
        if on_lost not in ("truncate", "raise"):
            raise LinkError(f"on_lost is {on_lost!r}; it must be 'truncate' or 'raise'.")
        if action_space.shape is None:
            raise LinkError(f"The actions are {action_space}; they must fit in one array.")
        self.num_envs = num_envs
        self.metadata = {"autoreset_mode": mode}
        self.single_observation_space, self.single_action_space = observation_space, action_space
        self.observation_space = batch_space(observation_space, num_envs)
        self.action_space = batch_space(action_space, num_envs)
        self._one_row = batch_space(observation_space, 1)
        self._action_shape = (num_envs, *action_space.shape)
        self._next_step_reset = mode is AutoresetMode.NEXT_STEP
        self._on_lost = on_lost
        self._layout = Layout(observation_space)
        limit = min(port_settings.pop("max_envs", PortSettings.max_envs), num_envs)
        settings = PortSettings(
            port=port, max_envs=1 if self._next_step_reset else limit, **port_settings
        )
        settings.check(key)
        self._log = None if episode_log is None else _open_log(Path(episode_log))
        action_dim = int(np.prod(action_space.shape))
        self._pool = ClientPool(num_envs, self._layout.fields, action_dim, settings, key, patience)
        self._seen: Arrays | None = None  # what the trainer was last shown
        self._resetting = np.zeros(num_envs, bool)
        self._stepping: list[PoolClient] = []
        self._steps = 0

    @property
    def address(self) -> str:
        """What a client connects to."""
        return str(self._pool.address)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        """Wait for clients, making any in mid-episode reconnect. Seeds are theirs to choose."""
        with self._pool.lock:
            self._pool.await_requests()
            for client in self._pool.active:
                if client.peer.session.lengths.any():
                    self._log_unfinished(client, "lost" if client.is_gone else "reset")
                    self._pool.dismiss(client)
            self._pool.fill()
            self._seen = self._pool.observation()
        self._resetting = np.zeros(self.num_envs, bool)
        return self._layout.from_arrays(self._seen), {}

    def step(self, actions: Any) -> tuple[Any, np.ndarray, np.ndarray, np.ndarray, dict[str, Any]]:
        self.step_async(actions)
        return self.step_wait()

    def step_async(self, actions: Any, held: np.ndarray | None = None) -> None:
        """The clients of the rows marked in `held` get no action, and their rows are idle."""
        actions = np.asarray(actions)
        if self._seen is None:
            raise LinkError("Call reset() before step().")
        if actions.shape != self._action_shape:
            raise LinkError(f"The actions have shape {actions.shape}, not {self._action_shape}.")
        idle = self._resetting if held is None else self._resetting | held
        self._stepping = self._pool.active.copy()
        if np.count_nonzero(idle):
            self._stepping = [client for client in self._stepping if not idle[client.rows].any()]
        with self._pool.lock:
            self._pool.play(self._stepping, actions)

    def step_wait(self) -> tuple[Any, np.ndarray, np.ndarray, np.ndarray, dict[str, Any]]:
        rewards = np.zeros(self.num_envs)
        terminated, truncated = np.zeros(self.num_envs, bool), np.zeros(self.num_envs, bool)
        infos: dict[str, Any] = {}
        finals: dict[int, Arrays] = {}  # by row, for episodes that have ended
        with self._pool.lock:
            self._pool.await_requests()
            for client in self._stepping:
                if feedback := client.feedback:
                    self._steps += len(feedback.slots)
                    rewards[client.rows] = feedback.rewards
                    terminated[client.rows] = feedback.terminated
                    truncated[client.rows] = feedback.truncated
                    for episode in feedback.episodes:
                        ending = "terminated" if feedback.terminated[episode.slot] else "truncated"
                        row = self._note_episode(client, episode, ending, infos)
                        finals[row] = _row_of(feedback.observation, episode.slot)
                if client.is_gone:
                    self._cut_short(client, finals, infos)
                    truncated[client.rows] |= ~terminated[client.rows]
            self._pool.fill()
            self._seen = self._with_finals(self._pool.observation(), finals, infos)
        if self._next_step_reset:
            self._resetting = terminated | truncated
        return self._layout.from_arrays(self._seen), rewards, terminated, truncated, infos

    def close_extras(self, finished: bool = True, **kwargs: Any) -> None:
        """With `finished`, clients hear that the run is over; without, they keep dialling."""
        self._pool.close(finished)
        if self._log:
            self._log.close()

    def _with_finals(
        self, seen: Arrays, finals: dict[int, Arrays], infos: dict[str, Any]
    ) -> Arrays:
        """Put final observations where this autoreset mode wants them."""
        if self._next_step_reset and finals:
            seen = {key: value.copy() for key, value in seen.items()}
        for row, final in finals.items():
            if self._next_step_reset:
                for key, value in final.items():
                    seen[key][row] = value[0]
            else:
                (single,) = iterate(self._one_row, self._layout.from_arrays(final))
                self._add_info(infos, {"final_obs": single}, row)
        return seen

    def _cut_short(
        self, client: PoolClient, finals: dict[int, Arrays], infos: dict[str, Any]
    ) -> None:
        self._log_unfinished(client, "lost")
        assert self._seen is not None
        if client.feedback is None and self._on_lost == "raise":
            self._seen = None
            raise LinkError(
                f"{client.peer.channel.peer} was lost in mid-step. Call reset() to go on."
            )
        for slot in client.slots.tolist():
            row = self._pool.row_of(client, slot)
            if client.feedback:
                finals[row] = _row_of(client.feedback.observation, slot)
            else:
                finals[row] = _row_of(self._seen, row)
                self._add_info(infos, {"lost": True}, row)

    def _note_episode(
        self, client: PoolClient, episode: EpisodeSummary, ending: str, infos: dict[str, Any]
    ) -> int:
        row = self._log_episode(client, episode, ending)
        info: dict[str, Any] = {"episode": {"r": episode.total_reward, "l": episode.length}}
        if episode.success is not None:
            info["is_success"] = episode.success
        self._add_info(infos, info, row)
        return row

    def _log_unfinished(self, client: PoolClient, ending: str) -> None:
        session = client.peer.session
        for slot in np.flatnonzero(session.lengths).tolist():
            total_reward, length = float(session.total_rewards[slot]), int(session.lengths[slot])
            self._log_episode(client, EpisodeSummary(slot, total_reward, length, None), ending)
        session.lengths[:] = 0

    def _log_episode(self, client: PoolClient, episode: EpisodeSummary, ending: str) -> int:
        row = self._pool.row_of(client, episode.slot)
        if self._log:
            line = {
                "format": _LOG_FORMAT,
                "time": round(time(), 3),
                "step": self._steps,
                "env": row,
                "client": client.peer.channel.peer,
                "return": episode.total_reward,
                "length": episode.length,
                "success": episode.success,
                "ending": ending,
            }
            self._log.write(json.dumps(line) + "\n")
        return row


def _open_log(path: Path) -> TextIO:
    """For appending, with each line written at once, so that a killed trainer loses nothing."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        return path.open("a", encoding="utf-8", buffering=1)
    except OSError as error:
        raise LinkError(f"episode_log {path} cannot be written: {error}") from error


def _row_of(arrays: Arrays, row: int) -> Arrays:
    return {key: value[row : row + 1] for key, value in arrays.items()}
