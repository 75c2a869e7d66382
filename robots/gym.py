"""Any Gymnasium task as a batch of robots."""

import importlib
import os
import sys
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import gymnasium
import numpy as np

from robots.errors import InputError, suggest
from robots.gym_spaces import ObservationReader, action_feature, native_actions, spec_from_spaces
from robots.opengl import prepare_for_opengl
from robots.robot import Robot, Step
from robots.spec import Arrays, RobotSpec
from robots.task import Task

__all__ = ["GymRobot", "make_environment", "spec_from_spaces"]


class GymRobot(Robot):
    """One environment per row. A task's parameters reach it as the `options` of `reset`."""

    def __init__(
        self,
        size: int,
        id: str,
        kwargs: Mapping[str, Any] = {},
        max_episode_steps: int | None = None,
        privileged: Sequence[str] = (),
    ) -> None:
        super().__init__(size)
        self._environments = [
            make_environment(id, max_episode_steps=max_episode_steps, **kwargs) for _ in range(size)
        ]
        first = self._environments[0]
        self._action_space = first.action_space
        self._reader = ObservationReader(first.observation_space, privileged)
        self.time_limit = first.spec.max_episode_steps if first.spec else None
        period = getattr(first.unwrapped, "dt", None)
        self.spec = RobotSpec(
            name=id.rpartition(":")[2],
            observations=self._reader.features,
            action=action_feature(self._action_space),
            fps=1 / period if period else first.metadata.get("render_fps"),
        )

    def reset(self, rows: np.ndarray, seeds: Sequence[int], tasks: Sequence[Task]) -> Arrays:
        observations = []
        for row, seed, task in zip(rows, seeds, tasks, strict=True):
            options = dict(task.params) or None
            observations.append(self._environments[row].reset(seed=seed, options=options)[0])
        return self._reader.read(observations)

    def step(self, actions: np.ndarray) -> Step:
        pairs = zip(self._environments, native_actions(self._action_space, actions), strict=True)
        results = [environment.step(action) for environment, action in pairs]
        observations, rewards, terminated, truncated, infos = zip(*results, strict=True)
        success = [info.get("is_success", info.get("success")) for info in infos]
        return Step(
            observation=self._reader.read(observations),
            rewards=np.array(rewards, np.float64).reshape(self.size),
            terminated=np.array(terminated, bool).reshape(self.size),
            truncated=np.array(truncated, bool).reshape(self.size),
            executed=actions.copy(),
            success=np.array(success, bool) if any(s is not None for s in success) else None,
        )

    def render(self, row: int) -> np.ndarray:
        environment = self._environments[row].unwrapped
        if "rgb_array" not in environment.metadata.get("render_modes", ()):
            return super().render(row)
        environment.render_mode = "rgb_array"  # only now, so that training never pays for it
        prepare_for_opengl()
        if sys.platform == "linux" and not os.environ.get("DISPLAY"):
            os.environ.setdefault("MUJOCO_GL", "egl")  # else Gymnasium tries to open a window
        return np.asarray(environment.render())

    def stop(self) -> None:
        for environment in self._environments:
            environment.close()


def make_environment(id: str, **kwargs: Any) -> gymnasium.Env:
    """`gymnasium.make`, with errors that name the setting to change."""
    module, _, name = id.rpartition(":")
    try:
        if module:
            importlib.import_module(module)
    except ImportError as error:
        raise InputError(f"robot.id={id}: {module} cannot be imported: {error}") from error
    if "mujoco" in str(getattr(gymnasium.registry.get(name), "entry_point", "")):
        from robots.mujoco_batch import silence_mujoco  # only such tasks pay for MuJoCo's import

        silence_mujoco()
        warnings.filterwarnings("ignore", ".*settotalmass")  # in Gymnasium's own model file
    try:
        return gymnasium.make(name, disable_env_checker=True, **kwargs)
    except (gymnasium.error.UnregisteredEnv, gymnasium.error.DeprecatedEnv) as error:
        raise InputError(
            f"robot.id={id} is not a registered task. {suggest(name, gymnasium.registry)} "
            "Name a task of your own as module:ID."
        ) from error
    except (gymnasium.error.Error, ImportError, TypeError) as error:
        raise InputError(f"robot.id={id} cannot be made: {error}") from error
