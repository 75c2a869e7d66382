"""Connected clients as a Stable-Baselines3 `VecEnv`. Only this module needs that library."""

from typing import Any

import numpy as np
from gymnasium import Space
from gymnasium.vector import AutoresetMode
from stable_baselines3.common.vec_env import VecEnv

from greenroom_link.vector_env import LinkVectorEnv


class LinkVecEnv(VecEnv):
    """Takes the arguments of `LinkVectorEnv`, and reports episodes as `Monitor` would."""

    def __init__(
        self, observation_space: Space, action_space: Space, num_envs: int, **options: Any
    ) -> None:
        self._link = LinkVectorEnv(
            observation_space,
            action_space,
            num_envs,
            autoreset_mode=AutoresetMode.SAME_STEP,
            **options,
        )
        self.address = self._link.address
        super().__init__(num_envs, observation_space, action_space)

    def reset(self) -> Any:
        return self._link.reset()[0]

    def step_async(self, actions: np.ndarray) -> None:
        self._link.step_async(actions)

    def step_wait(self) -> tuple[Any, np.ndarray, np.ndarray, list[dict[str, Any]]]:
        observation, rewards, terminated, truncated, found = self._link.step_wait()
        timed_out = (truncated & ~terminated).tolist()
        infos: list[dict[str, Any]] = [{"TimeLimit.truncated": flag} for flag in timed_out]
        dones = terminated | truncated
        for row in np.flatnonzero(dones):
            infos[row]["terminal_observation"] = found["final_obs"][row]
            if "episode" in found and found["_episode"][row]:
                infos[row]["episode"] = {name: found["episode"][name][row].item() for name in "rl"}
            for name in ("is_success", "lost"):
                if name in found and found[f"_{name}"][row]:
                    infos[row][name] = bool(found[name][row])
        return observation, rewards.astype(np.float32), dones, infos

    def close(self) -> None:
        self._link.close()

    def get_attr(self, attr_name: str, indices: Any = None) -> list[Any]:
        if attr_name != "render_mode":
            raise AttributeError(_elsewhere(attr_name))
        return [None for _ in self._get_indices(indices)]

    def set_attr(self, attr_name: str, value: Any, indices: Any = None) -> None:
        raise AttributeError(_elsewhere(attr_name))

    def env_method(self, method_name: str, *args: Any, **kwargs: Any) -> list[Any]:
        raise AttributeError(_elsewhere(method_name))

    def env_is_wrapped(self, wrapper_class: type, indices: Any = None) -> list[bool]:
        return [False for _ in self._get_indices(indices)]


def _elsewhere(name: str) -> str:
    return f"{name} cannot be reached: the environments live in their clients."
