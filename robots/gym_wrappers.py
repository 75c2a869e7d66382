"""The Gymnasium wrappers around a task."""

from collections.abc import Mapping, Sequence
from typing import Any

import gymnasium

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
