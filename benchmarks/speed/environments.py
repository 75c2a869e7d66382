"""A job's environments as Stable-Baselines3's `VecEnv`, which SBX and rsl_rl are given too."""

from abc import abstractmethod
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from typing import Any

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv, VecEnv

from benchmarks.speed.peer import Job
from policies.action_map import ActionMap
from robots.episodes import Episodes
from robots.recipe import Recipe
from robots.robot import Robot
from robots.spec import STATE
from robots.task import DEFAULT_TASK


def environments(job: Job) -> VecEnv:
    if job.source == "gymnasium":
        makers = [job.environment] * job.envs
        return SubprocVecEnv(makers, "fork") if job.workers else DummyVecEnv(makers)
    return (_EnvPool if job.source == "envpool" else _Robots)(job)


class _Batched(VecEnv):
    def __init__(self, job: Job, observations: spaces.Space, actions: spaces.Space) -> None:
        super().__init__(job.envs, observations, actions)
        self._job, self._returns = job, np.zeros(job.envs)

    @abstractmethod
    def _start(self, rows: np.ndarray) -> Any: ...

    @abstractmethod
    def _step(self, actions: np.ndarray) -> tuple[Any, np.ndarray, np.ndarray, np.ndarray]: ...

    def reset(self) -> Any:
        return self._start(np.arange(self.num_envs))

    def step_async(self, actions: np.ndarray) -> None:
        self._actions = actions

    def step_wait(self) -> tuple[Any, np.ndarray, np.ndarray, list[dict[str, Any]]]:
        seen, rewards, terminated, truncated = self._step(self._actions)
        self._returns += rewards
        ended, infos = terminated | truncated, [{} for _ in rewards]
        if len(rows := np.flatnonzero(ended)):
            for row in rows:
                infos[row]["terminal_observation"] = _each(seen, lambda v, row=row: v[row].copy())
                infos[row]["TimeLimit.truncated"] = not terminated[row]
                self._job.log_episode(self._returns[row])
            self._returns[rows], first, seen = 0, self._start(rows), _each(seen, np.copy)
            for key in seen if isinstance(seen, dict) else [...]:
                seen[key][rows] = first[key]
        return seen, rewards, ended, infos

    def get_attr(self, name: str, indices: Any = None) -> list[None]:
        return [None] * self.num_envs

    def env_is_wrapped(self, kind: type, indices: Any = None) -> list[bool]:
        return [False] * self.num_envs

    close = set_attr = env_method = lambda *_: None


class _EnvPool(_Batched):
    def __init__(self, job: Job) -> None:
        import envpool

        self._pool = envpool.make_gymnasium(
            job.task, num_envs=job.envs, num_threads=job.workers, seed=job.seed
        )
        actions = self._pool.action_space
        if isinstance(actions, spaces.Box):
            actions = spaces.Box(actions.low.astype(np.float32), actions.high.astype(np.float32))
        super().__init__(job, self._pool.observation_space, actions)

    def _start(self, rows: np.ndarray) -> np.ndarray:
        return self._pool.reset(rows.astype(np.int32))[0]

    def _step(self, actions: np.ndarray) -> tuple[Any, np.ndarray, np.ndarray, np.ndarray]:
        return self._pool.step(actions)[:4]


class _Robots(_Batched):
    """Greenroom's simulator, in a batch for each thread. All vectors come as one state."""

    def __init__(self, job: Job) -> None:
        recipe, self._size = Recipe.from_json(job.robot), job.envs // job.workers
        self._batches = [
            Episodes(recipe.build(Robot, self._size), [DEFAULT_TASK]) for _ in range(job.workers)
        ]
        self._map = ThreadPoolExecutor(job.workers).map if job.workers > 1 else map
        self._episode_seeds, spec = count(job.seed << 32), self._batches[0].robot.spec
        self._goals = ActionMap.of(spec, tuple(spec.observations), 1)
        self._cameras = [key for key, feature in spec.observations.items() if feature.is_image]
        shown = _each(self._observe(), _space)
        shown = spaces.Dict(shown) if self._cameras else shown
        super().__init__(job, shown, spaces.Box(-1, 1, spec.action.shape))

    def _start(self, rows: np.ndarray) -> Any:
        for index, batch in enumerate(self._batches):
            if len(own := rows[rows // self._size == index] % self._size):
                batch.start(own, [next(self._episode_seeds) for _ in own], [0] * len(own))
        return _each(self._observe(), lambda values: values[rows])

    def _step(self, actions: np.ndarray) -> tuple[Any, np.ndarray, np.ndarray, np.ndarray]:
        def step(batch: Episodes, own: np.ndarray) -> tuple[np.ndarray, ...]:
            made = batch.step(self._goals.apply(own[:, None], batch.observation.get(STATE))[:, 0])
            return made.rewards, made.terminated, made.truncated

        steps = [*self._map(step, self._batches, np.split(actions, len(self._batches)))]
        rewards, terminated, truncated = map(np.concatenate, zip(*steps, strict=True))
        return self._observe(), rewards, terminated, truncated

    def _observe(self) -> Any:
        keys = self._batches[0].observation
        seen = {key: np.concatenate([b.observation[key] for b in self._batches]) for key in keys}
        pictures = {key.replace(".", "_"): seen.pop(key) for key in self._cameras}
        state = np.concatenate([*seen.values()], 1)
        return pictures | {"state": state} if pictures else state


def _each(observation: Any, change: Any) -> Any:
    if isinstance(observation, dict):
        return {key: change(values) for key, values in observation.items()}
    return change(observation)


def _space(values: np.ndarray) -> spaces.Box:
    low, high = (0, 255) if values.dtype == np.uint8 else (-np.inf, np.inf)
    return spaces.Box(low, high, values.shape[1:], values.dtype.type)
