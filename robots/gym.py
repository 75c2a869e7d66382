"""Any Gymnasium task as a batch of robots, with its spaces as named features."""

import importlib
import warnings
from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any, Literal

import gymnasium
import numpy as np

from robots.errors import InputError, hidden_hint, suggest
from robots.gym_attributes import set_attribute
from robots.gym_info import InfoReader
from robots.gym_wrappers import RewardTap, statistics_notes, wrapped
from robots.opengl import draw_without_screen, prepare_for_opengl, recover_from_opengl
from robots.recipe import Recipe
from robots.robot import Robot, Step
from robots.spaces.space_map import SpaceMap
from robots.spec import Arrays
from robots.task import Task

__all__ = ["GymRobot", "make_environment"]

_GOALS = {"observation.achieved_goal", "observation.desired_goal"}


class GymRobot(Robot):
    """One environment per row. A task's parameters reach it as the `options` of `reset`.

    `version=1` treats a task as the runs in format 1 did, so that they go on as they were.
    """

    def __init__(
        self,
        size: int,
        id: str,
        kwargs: Mapping[str, Any] = {},
        max_episode_steps: int | None = None,
        privileged: Sequence[str] = (),
        wrappers: Sequence[Mapping[str, Any]] = (),
        info: Sequence[str] = (),
        fps: float | None = None,
        version: Literal[1, 2] = 2,
    ) -> None:
        super().__init__(size)
        self._environments = [
            wrapped(make_environment(id, max_episode_steps=max_episode_steps, **kwargs), wrappers)
            for _ in range(size)
        ]
        recover_from_opengl()
        self._info = InfoReader(info)
        first = self._environments[0]
        self._map = SpaceMap(first.observation_space, first.action_space, version)
        self._taps = RewardTap.inserted(self._environments) if version > 1 else []
        self.notes = statistics_notes(first)
        self.time_limit = first.spec.max_episode_steps if first.spec else None
        self.spec = self._map.spec(id.rpartition(":")[2], fps or _rate(first, version), privileged)
        if first.has_wrapper_attr("compute_reward") and self.spec.observations.keys() >= _GOALS:
            task = {"id": id, "kwargs": dict(kwargs), "wrappers": list(wrappers)}
            self.goals = Recipe("robots.gym_goals.GymGoals", task)

    def reset(self, rows: np.ndarray, seeds: Sequence[int], tasks: Sequence[Task]) -> Arrays:
        observations = []
        for row, seed, task in zip(rows, seeds, tasks, strict=True):
            options = dict(task.params) or None
            observations.append(_reset(self._environments[row], seed, options))
        return self._map.observations.read(observations)

    def step(self, actions: np.ndarray) -> Step:
        sent, executed = self._map.actions.send(actions)
        pairs = zip(self._environments, sent, strict=True)
        results = [environment.step(action) for environment, action in pairs]
        observations, rewards, terminated, truncated, infos = zip(*results, strict=True)
        success = [info.get("is_success", info.get("success")) for info in infos]
        return Step(
            observation=self._map.observations.read(observations),
            rewards=np.array([tap.latest for tap in self._taps] or rewards, np.float64).reshape(
                self.size
            ),
            terminated=np.array(terminated, bool).reshape(self.size),
            truncated=np.array(truncated, bool).reshape(self.size),
            executed=executed,
            success=np.array(success, bool) if any(s is not None for s in success) else None,
            metrics=self._info.read(infos, any(terminated) or any(truncated)),
        )

    def adjust(self, settings: Mapping[str, float]) -> None:
        for environment in self._environments:
            for name, value in settings.items():
                set_attribute(environment, name, value)

    def render(self, row: int) -> np.ndarray:
        environment = self._environments[row].unwrapped
        if "rgb_array" not in environment.metadata.get("render_modes", ()):
            return super().render(row)
        environment.render_mode = "rgb_array"  # only now, so that training never pays for it
        prepare_for_opengl()
        draw_without_screen()
        return np.asarray(environment.render())

    def stop(self) -> None:
        for environment in self._environments:
            environment.close()


def make_environment(id: str, **kwargs: Any) -> gymnasium.Env:
    """`gymnasium.make`, with errors that name the setting to change."""
    module, _, name = id.rpartition(":")
    try:
        if module:
            draw_without_screen()  # dm_control chooses as it is imported
            importlib.import_module(module)
    except ImportError as error:
        cause = f"{error}{hidden_hint(module)}"
        raise InputError(f"robot.id={id}: {module} cannot be imported: {cause}") from error
    if "mujoco" in str(getattr(gymnasium.registry.get(name), "entry_point", "")):
        from robots.mujoco_batch import silence_mujoco  # only such tasks pay for MuJoCo's import

        silence_mujoco()
        warnings.filterwarnings("ignore", ".*settotalmass")  # in Gymnasium's own model file
    # dm_control makes Python repeat every deprecation, and earns thousands a second itself.
    warnings.filterwarnings("ignore", category=DeprecationWarning, module="dm_control")
    try:
        return gymnasium.make(name, disable_env_checker=True, **kwargs)
    except (gymnasium.error.UnregisteredEnv, gymnasium.error.DeprecatedEnv) as error:
        raise InputError(
            f"robot.id={id} is not a registered task. {suggest(name, gymnasium.registry)} "
            "Name a task of your own as module:ID."
        ) from error
    except (gymnasium.error.Error, ImportError, TypeError) as error:
        raise InputError(f"robot.id={id} cannot be made: {error}") from error


def _reset(environment: gymnasium.Env, seed: int, options: dict[str, Any] | None) -> Any:
    """Our seeds have 63 bits. A task that refuses so many gets the lowest 31 of them."""
    try:
        return environment.reset(seed=seed, options=options)[0]
    except Exception as error:  # numpy's old generator, pybind11 and ctypes each have their own
        words = str(error).lower()
        if not (isinstance(error, OverflowError) or "seed" in words or str(seed) in words):
            raise
    return environment.reset(seed=seed % 2**31, options=options)[0]


def _rate(environment: gymnasium.Env, version: int) -> float | None:
    """`dt` is the control period in MuJoCo's tasks, but the physics step where a rate is named."""
    task = environment.unwrapped
    for name in ("control_hz", "control_freq") if version > 1 else ():
        if isinstance(rate := getattr(task, name, None), Real):
            return float(rate)
    period = getattr(task, "dt", None)
    return 1 / period if period else environment.metadata.get("render_fps")
