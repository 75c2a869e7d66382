"""The Gymnasium wrappers around a task."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Self, SupportsFloat

import gymnasium
from gymnasium.wrappers import NormalizeObservation, NormalizeReward

from robots.errors import InputError
from robots.recipe import Recipe


def wrapped(environment: gymnasium.Env, wrappers: Sequence[Mapping[str, Any]]) -> gymnasium.Env:
    """Inside each of `wrappers` in turn, which are sections with a `_target_`."""
    for index, section in enumerate(wrappers):
        key = f"robot.wrappers.{index}"
        if "_target_" not in section:
            raise InputError(f"{key} needs a _target_, such as gymnasium.wrappers.ClipAction.")
        recipe = Recipe.from_json(section)
        # Gymnasium asserts that shapes are tuples, which a config cannot say.
        settings = dict(recipe.settings)
        if isinstance(settings.get("shape"), list):
            settings["shape"] = tuple(settings["shape"])
        try:
            environment = recipe.resolve(gymnasium.Wrapper)(environment, **settings)
        except InputError as error:
            raise InputError(f"{key}: {error}") from error
        except Exception as error:  # Gymnasium's wrappers refuse with any kind, bare asserts too
            raise InputError(
                f"{key}: {recipe.target} cannot wrap a task that shows "
                f"{environment.observation_space!s:.200} and takes "
                f"{environment.action_space!s:.200}: {error!r}"
            ) from error
    return environment


class RewardTap(gymnasium.RewardWrapper):
    """Keeps the task's own reward, which `NormalizeReward` would hide behind a drifting scale."""

    latest: SupportsFloat = 0.0

    @classmethod
    def inserted(cls, environments: Sequence[gymnasium.Env]) -> list[Self]:
        """One beneath each environment's `NormalizeReward`, or none if they have none."""
        taps = []
        for environment in environments:
            if scalers := [w for w in _layers(environment) if isinstance(w, NormalizeReward)]:
                taps.append(cls(scalers[-1].env))
                scalers[-1].env = taps[-1]
        return taps

    def reward(self, reward: SupportsFloat) -> SupportsFloat:
        self.latest = reward
        return reward


def statistics_notes(environment: gymnasium.Env) -> tuple[str, ...]:
    """What a user should know of wrappers that gather statistics as they run."""
    notes = {
        NormalizeObservation: "The task is inside NormalizeObservation, whose statistics are not "
        "saved, so evaluators, a resume and the saved policy each see other observations than "
        "training did. Remove it: the policy normalises its inputs, and keeps the statistics.",
        NormalizeReward: "The task is inside NormalizeReward, whose statistics are not saved. "
        "Its scale would make every return wrong, so the reward beneath it is used.",
    }
    layers = list(_layers(environment))
    return tuple(note for kind, note in notes.items() if any(isinstance(w, kind) for w in layers))


def _layers(environment: gymnasium.Env) -> Iterator[gymnasium.Wrapper]:
    """Outermost first."""
    while isinstance(environment, gymnasium.Wrapper):
        yield environment
        environment = environment.env
