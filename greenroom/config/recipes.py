"""Sections with a `_target_`, checked against what that class takes."""

import pkgutil
from collections.abc import Callable, Sequence
from dataclasses import fields
from typing import Any

from pydantic_core import to_jsonable_python

from policies.lerobot.settings import LEROBOT_POLICY
from policies.network_settings import NETWORK_POLICY, RESIDUAL_POLICY, SQUASHED_POLICY
from policies.overlay_settings import OVERLAYS
from robots.errors import InputError
from robots.recipe import Recipe
from robots.settings.arguments import arguments_of, schema_of
from robots.settings.spelling import plain
from robots.settings.validation import validated

# Importing these classes would load torch into the driver, so their settings stand in for them.
_SETTINGS_OF = {
    NETWORK_POLICY: "policies.network_settings.NetworkSettings",
    SQUASHED_POLICY: "policies.network_settings.NetworkSettings",
    LEROBOT_POLICY: "policies.lerobot.settings.LeRobotSettings",
    RESIDUAL_POLICY: "policies.network_settings.ResidualSettings",
    **dict.fromkeys(OVERLAYS.values(), "policies.overlay_settings.OverlaySettings"),
    "learner.ppo.PPO": "learner.settings.PPOSettings",
    "learner.bc.BC": "learner.settings.BCSettings",
    "learner.sac.SAC": "learner.settings.SACSettings",
    "learner.reach_sac.ReachSAC": "learner.settings.SACSettings",
    "learner.adversarial.AdversarialPPO": "learner.settings.AdversarialPPOSettings",
    "learner.adversarial.AdversarialSAC": "learner.settings.AdversarialSACSettings",
}


def checked_section(
    name: str, section: Any, siblings: Sequence[str] = (), positional: int = 1
) -> dict[str, Any]:
    """The section with its values converted and its defaults filled in.

    `siblings` are further keys of the section, which are not for the class. The constructor's
    first `positional` arguments are no settings: Greenroom gives them.
    """
    if not isinstance(section, dict) or "_target_" not in section:
        group = name.rpartition(".")[2]
        raise InputError(f"{name} has settings but no _target_. Choose one with {group}=NAME.")
    recipe = Recipe.from_json(section)
    known, others = dict(recipe.settings), {}
    if recipe.target in _SETTINGS_OF:
        schema = pkgutil.resolve_name(_SETTINGS_OF[recipe.target])
    else:
        schema, takes_any = schema_of(recipe.resolve(object), positional)
        if takes_any:
            names = {item.name for item in fields(schema)}
            others = {key: known.pop(key) for key in recipe.settings if key not in names}
    values = validated(schema, known, f"{name}.", siblings)
    settings = {item.name: getattr(values, item.name) for item in fields(schema)}
    # A dataclass or other object that a user's class wants is left to the class to make.
    built_in = recipe.target in _SETTINGS_OF
    simple = {key: value for key, value in settings.items() if built_in or _is_plain(value)}
    merged = known | to_jsonable_python(simple, inf_nan_mode="constants") | others
    if built_in and (terms := merged.get("extra_losses")):
        merged["extra_losses"] = [
            checked_section(f"{name}.extra_losses.{index}", term)
            for index, term in enumerate(terms)
        ]
    for key in ("body", "critic"):
        if built_in and merged.get(key):
            merged[key] = checked_section(f"{name}.{key}", merged[key])
    return Recipe(recipe.target, plain(merged)).to_json()


def takes(section: dict[str, Any], key: str) -> bool:
    """Whether the class of a section has such a setting."""
    recipe = Recipe.from_json(section)
    if recipe.target in _SETTINGS_OF:
        schema, takes_any = pkgutil.resolve_name(_SETTINGS_OF[recipe.target]), False
    else:
        schema, takes_any = schema_of(recipe.resolve(object), 1)
    return takes_any or key in {item.name for item in fields(schema)}


def checked_arguments(
    name: str, function: Callable[..., Any], given: dict[str, Any], siblings: Sequence[str]
) -> dict[str, Any]:
    """The same for the settings that a function takes after its first argument."""
    values = arguments_of(name, function, given, siblings)
    simple = {key: value for key, value in values.items() if _is_plain(value)}
    return plain(given) | to_jsonable_python(simple, inf_nan_mode="constants")


def _is_plain(value: Any) -> bool:
    if isinstance(value, dict):
        return all(map(_is_plain, value.values()))
    if isinstance(value, list | tuple):
        return all(map(_is_plain, value))
    return value is None or isinstance(value, str | int | float)
