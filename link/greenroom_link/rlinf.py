"""Connected clients as an environment of RLinf's. Only this module needs torch.

The contract is that of its `rlinf/workers/env/env_worker.py`, at commit 00c8f73.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor

from greenroom_link.errors import LinkError
from greenroom_link.vector_env import LinkVectorEnv

Observation = dict[str, Any]
Infos = dict[str, Any]

_VIEWS = ("main_images", "wrist_images", "extra_view_images")  # all that RLinf passes on
_PARAMS = ("states", "action_dim", "task_description", *_VIEWS)
# RLinf's settings that have only one value here, and why.
_FIXED = {
    "ignore_terminations": (False, "a client resets an environment that has terminated"),
    "group_size": (1, "clients choose their own seeds"),
    "use_fixed_reset_state_ids": (False, "clients choose their own seeds"),
}


class LinkEnv:
    """Built as RLinf's worker builds any. `examples/link/rlinf_env.yaml` explains `cfg`.

    An environment whose episode ends waits out the rest of the chunk, so no action meant for one
    episode reaches the next. Without `auto_reset` it waits until `reset`.
    """

    def __init__(
        self,
        cfg: Mapping[str, Any],
        num_envs: int,
        seed_offset: int = 0,
        total_num_processes: int = 1,
        worker_info: Any = None,
    ) -> None:
        for name, (only, why) in _FIXED.items():
            if cfg.get(name, only) != only:
                raise LinkError(f"{name} is {cfg[name]}; it must be {only}, because {why}.")
        self._params = params = cfg.get("init_params") or {}
        options = {"port": 8000, "max_envs": 1, "on_lost": "raise", **(cfg.get("link") or {})}
        if options["on_lost"] not in ("raise", "mask"):
            raise LinkError(f"on_lost is {options['on_lost']!r}; it must be 'raise' or 'mask'.")
        if options["on_lost"] == "mask":
            options["on_lost"] = "truncate"
        if options["port"]:
            options["port"] += seed_offset  # which counts RLinf's workers and their stages
        self.num_envs, self.auto_reset = num_envs, bool(cfg.get("auto_reset", True))
        self._can_wait = options["max_envs"] == 1
        if not self.auto_reset:
            self._require_waiting("auto_reset is False")
        self._link = LinkVectorEnv(*_spaces(params), num_envs, **options)
        self.address = self._link.address
        self._seen: dict[str, np.ndarray] = {}  # by the wire's names; final ones where it ended
        self._firsts: dict[str, np.ndarray] = {}  # of the next episode, in those rows
        self._terminated, self._truncated, self._lost, self._success = np.zeros((4, num_envs), bool)
        self._returns, self._lengths = np.zeros((2, num_envs))

    def reset(self) -> tuple[Observation, Infos]:
        self._firsts, _ = self._link.reset()
        self._begin(np.ones(self.num_envs, bool))
        return self._observation(), {}

    def step(self, actions: Any) -> tuple[Observation, Tensor, Tensor, Tensor, Infos]:
        """`[B, action_dim]`, as a chunk of one."""
        seen, rewards, terminated, truncated, infos = self.chunk_step(actions[:, None])
        return seen[0], rewards[:, 0], terminated[:, 0], truncated[:, 0], infos[0]

    def chunk_step(
        self, chunk_actions: Any
    ) -> tuple[list[Observation], Tensor, Tensor, Tensor, list[Infos]]:
        """`[B, C, action_dim]` to C observations, `[B, C]` rewards and endings, and C infos.

        An ending anywhere in the chunk is flagged in the last column, where RLinf looks for it.
        """
        chunk = torch.as_tensor(chunk_actions).detach().to("cpu", torch.float32).numpy()
        if chunk.ndim != 3 or not chunk.shape[1]:
            raise LinkError(f"The actions have shape {chunk.shape}, not [envs, steps, action_dim].")
        if chunk.shape[1] > 1:
            self._require_waiting(f"a chunk has {chunk.shape[1]} actions")
        rewards = torch.zeros(chunk.shape[:2])
        observations, infos = [], []
        for t in range(chunk.shape[1]):
            rewards[:, t] = torch.from_numpy(self._advance(chunk[:, t]))
            observations.append(self._observation())
            infos.append(self._infos())
        terminations, truncations = torch.zeros((2, *rewards.shape), dtype=torch.bool)
        terminations[:, -1] = torch.from_numpy(self._terminated)
        truncations[:, -1] = torch.from_numpy(self._truncated)
        ended = self._terminated | self._truncated
        if self.auto_reset and ended.any():
            finals = {"final_observation": observations[-1], "final_info": infos[-1]}
            masks = {f"_{name}": torch.tensor(ended) for name in finals}
            infos[-1] = {**finals, **masks, "lost": infos[-1]["lost"]}
            self._begin(ended)
            observations[-1] = self._observation()
        return observations, rewards, terminations, truncations, infos

    def update_reset_state_ids(self) -> None:
        """Called after each rollout. There are none: start states are the clients'."""

    def close(self) -> None:
        self._link.close()

    def _advance(self, actions: np.ndarray) -> np.ndarray:
        """One step of the rows that have not ended. Returns the rewards."""
        held = self._terminated | self._truncated
        self._link.step_async(actions, held)
        self._firsts, rewards, terminated, truncated, found = self._link.step_wait()
        for key, seen in self._seen.items():
            seen[~held] = self._firsts[key][~held]
            for row in np.flatnonzero(terminated | truncated):
                seen[row] = found["final_obs"][row][key]
        self._terminated |= terminated
        self._truncated |= truncated
        self._lost |= found.get("lost", False)
        self._success |= found.get("is_success", False)
        self._returns += rewards
        self._lengths += ~held & ~self._lost
        return rewards

    def _begin(self, rows: np.ndarray) -> None:
        for key, first in self._firsts.items():
            self._seen.setdefault(key, first.copy())[rows] = first[rows]
        flags = self._terminated, self._truncated, self._lost, self._success
        for column in (*flags, self._returns, self._lengths):
            column[rows] = 0

    def _observation(self) -> Observation:
        params, observation = self._params, {}
        if states := params.get("states"):
            observation["states"] = torch.cat([torch.tensor(self._seen[key]) for key in states], 1)
        for view in _VIEWS:
            if frames := [torch.tensor(self._seen[key]) for key in params.get(view) or ()]:
                is_single = len(frames) == 1 and view != "extra_view_images"
                observation[view] = frames[0] if is_single else torch.stack(frames, 1)
        text = params.get("task_description")
        return {**observation, **({"task_descriptions": [text] * self.num_envs} if text else {})}

    def _infos(self) -> Infos:
        episode = {
            "return": self._returns,
            "episode_len": self._lengths,
            "reward": self._returns / np.maximum(self._lengths, 1),
            "success_once": self._success,
        }
        return {
            "episode": {key: torch.tensor(v, dtype=torch.float32) for key, v in episode.items()},
            "lost": torch.tensor(self._lost),
        }

    def _require_waiting(self, cause: str) -> None:
        if not self._can_wait:
            raise LinkError(
                f"link.max_envs must be 1 when {cause}: an environment that has ended must wait, "
                "and the wire cannot leave one of a client's without an action."
            )


def _spaces(params: Mapping[str, Any]) -> tuple[spaces.Dict, spaces.Box]:
    if unknown := [name for name in params if name not in _PARAMS]:
        raise LinkError(f"init_params has {unknown[0]}; it may have {', '.join(_PARAMS)}.")
    found: dict[str, spaces.Space] = {}
    for group in ("states", *_VIEWS):
        given, is_state = params.get(group) or {}, group == "states"
        try:
            shapes = {k: (int(v),) if is_state else tuple(map(int, v)) for k, v in given.items()}
        except (AttributeError, TypeError, ValueError):
            shapes = {"": ()}
        if any(len(s) != (1 if is_state else 3) or min(s) < 1 for s in shapes.values()):
            wanted = "{NAME: size, ...}" if is_state else "{NAME: [height, width, 3], ...}"
            raise LinkError(f"init_params.{group} is {given}; {wanted} is wanted.")
        if not is_state and len(set(shapes.values())) > 1:
            raise LinkError(f"init_params.{group} is {given}; its cameras need one size.")
        low, high, dtype = (-np.inf, np.inf, np.float32) if is_state else (0, 255, np.uint8)
        found |= {key: spaces.Box(low, high, shape, dtype) for key, shape in shapes.items()}
    size = params.get("action_dim")
    if not (found and isinstance(size, int) and size > 0):
        raise LinkError("init_params needs an action_dim above 0, and states or main_images.")
    return spaces.Dict(found), spaces.Box(-np.inf, np.inf, (size,))
