"""A client's environments behind one way of stepping and resetting, however they autoreset."""

from copy import deepcopy
from typing import Any, NamedTuple

import gymnasium
import numpy as np
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv, VectorEnv
from gymnasium.vector.utils import concatenate, create_empty_array

from greenroom_link.errors import LinkError, ProtocolError
from greenroom_link.layout import Layout
from greenroom_link.messages import Arrays


class VectorStep(NamedTuple):
    observation: Arrays  # [B, ...] final where an episode ended; good until the next call
    rewards: np.ndarray  # [B]
    terminated: np.ndarray
    truncated: np.ndarray
    info: dict[str, Any]


class VectorAdapter:
    """A Gymnasium `Env` or `VectorEnv`, with observations as the arrays that the wire carries."""

    def __init__(self, env: gymnasium.Env | VectorEnv) -> None:
        if not isinstance(env, VectorEnv):
            single = env
            env = SyncVectorEnv([lambda: single], copy=False, autoreset_mode=AutoresetMode.DISABLED)
        self._env = env
        self.size = env.num_envs
        self.layout = Layout(env.single_observation_space)
        self._actions = env.single_action_space
        if self._actions.shape is None:
            raise LinkError(f"The actions are {self._actions}; they must fit in one array.")
        self._dtype = np.dtype(self._actions.dtype)
        # Gymnasium's own vectors write their mode into metadata that a whole class shares.
        declared = env.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP)
        self._mode = AutoresetMode(getattr(env.unwrapped, "autoreset_mode", declared))
        # Such an environment spends a step on each reset, and ignores that step's action.
        self.resets_by_stepping = self._mode is AutoresetMode.NEXT_STEP and not isinstance(
            env.unwrapped, SyncVectorEnv | AsyncVectorEnv
        )
        self.idle_action = deepcopy(self._actions).sample()  # ignored, yet it must be valid
        self._latest: Arrays = {}

    def reset(self, seed: int | None) -> Arrays:
        return self.layout.to_arrays(self._env.reset(seed=seed)[0])

    def fit(self, actions: Any, rows: int) -> np.ndarray:
        """A server's actions as `[horizon, rows, *shape]`, in a type that the space admits."""
        shape = self._actions.shape or ()
        if not isinstance(actions, np.ndarray) or actions.ndim < 2 or len(actions) == 0:
            raise ProtocolError("the action must be an array of shape [horizon, n, ...]")
        if actions.shape[1:] != (rows, *shape):
            if actions.shape[1] != rows or actions[0].size != rows * np.prod(shape):
                raise LinkError(
                    f"The server sent actions of shape {list(actions.shape[1:])} for {rows} "
                    f"environments that take {self._actions}. Serve the task that it trains."
                )
            actions = actions.reshape(len(actions), rows, *shape)
        if actions.dtype == self._dtype or np.can_cast(actions.dtype, self._dtype):
            return actions.copy()  # an environment may write to its action
        return actions.astype(self._dtype)

    def step(self, actions: np.ndarray) -> VectorStep:
        batch, rewards, terminated, truncated, info = self._env.step(actions)
        observation = self._latest = self.layout.to_arrays(batch)
        if self._mode is AutoresetMode.SAME_STEP and "final_obs" in info:
            rows = np.flatnonzero(np.logical_or(terminated, truncated))
            observation = {key: value.copy() for key, value in observation.items()}
            for key, value in self._finals(info["final_obs"], rows).items():
                observation[key][rows] = value
            info = info.get("final_info", {})
        flags = np.asarray(terminated, bool), np.asarray(truncated, bool)
        return VectorStep(observation, np.asarray(rewards, np.float64), *flags, info)

    def restart(self, ended: np.ndarray) -> Arrays:
        """All observations once those that `ended` have been reset, unless that takes a step."""
        if self.resets_by_stepping or self._mode is AutoresetMode.SAME_STEP:
            return self._latest
        return self.layout.to_arrays(self._env.reset(options={"reset_mask": ended.copy()})[0])

    def _finals(self, finals: Any, rows: np.ndarray) -> Arrays:
        space = self._env.single_observation_space
        chosen = [finals[row] for row in rows]
        return self.layout.to_arrays(
            concatenate(space, chosen, create_empty_array(space, len(chosen)))
        )
