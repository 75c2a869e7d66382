"""`robot.curriculum`, which is written in the robot's section but belongs to the run."""

import inspect
import math
from collections.abc import Mapping
from dataclasses import fields, replace
from typing import Any

from greenroom.config.recipes import checked_arguments
from robots.curriculum import TERMS, CurriculumEntry
from robots.errors import InputError
from robots.recipe import Recipe
from robots.settings.arguments import find_term
from robots.settings.validation import validated

_KEY = "curriculum"
_OWN = [item.name for item in fields(CurriculumEntry) if item.name != "arguments"]


def without_curriculum(robot: Any) -> Any:
    """A robot's section as its class takes it."""
    if not _has_curriculum(robot):
        return robot
    return {key: value for key, value in robot.items() if key != _KEY}


def curriculum_of(robot: Any) -> dict[str, CurriculumEntry]:
    given = (robot[_KEY] if _has_curriculum(robot) else None) or {}
    if not isinstance(given, dict):
        raise InputError(f"robot.curriculum={given}: a name and settings for each entry is wanted.")
    entries: dict[str, CurriculumEntry] = {}
    for name, values in given.items():
        if values is not None:
            entry = _checked(f"robot.curriculum.{name}", values)
            if rivals := [other for other in entries if entries[other].setting == entry.setting]:
                raise InputError(
                    f"robot.curriculum.{rivals[0]} and {name} both set {entry.setting}. "
                    "Set one of them to null."
                )
            entries[str(name)] = entry
    return entries


def with_curriculum(robot: Any, entries: Mapping[str, Mapping[str, Any]]) -> Any:
    """The section as a user writes it, given each entry's fields."""
    written = {
        name: {key: entry[key] for key in _OWN} | entry["arguments"]
        for name, entry in entries.items()
    }
    return robot | {_KEY: written} if written else robot


def _has_curriculum(robot: Any) -> bool:
    """A class whose constructor has a `curriculum` of its own keeps it."""
    if not (isinstance(robot, dict) and _KEY in robot and "_target_" in robot):
        return False
    classes = Recipe.from_json(robot).resolve(object).__mro__
    return not any(_KEY in inspect.signature(base.__init__).parameters for base in classes)  # type: ignore[misc]


def _checked(key: str, values: Any) -> CurriculumEntry:
    if not isinstance(values, dict):
        raise InputError(f"{key}={values}: {{setting: ..., term: ..., start: ...}} is wanted.")
    own = {name: value for name, value in values.items() if name in _OWN}
    entry = validated(CurriculumEntry, own, f"{key}.")
    if not math.isfinite(entry.start):
        raise InputError(f"{key}.start={entry.start}: a finite number is wanted.")
    try:
        term = find_term(entry.term, TERMS)
    except InputError as error:
        raise InputError(f"{key}.term={entry.term}: {error}") from error
    others = {name: value for name, value in values.items() if name not in _OWN}
    return replace(entry, arguments=checked_arguments(key, term, others, _OWN))
