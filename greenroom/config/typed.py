"""Plain config values to a typed `Config`, and back to what `config.yaml` holds."""

from collections.abc import Mapping
from dataclasses import fields, is_dataclass, replace
from pathlib import Path
from typing import Any

from greenroom.config.curriculum import curriculum_of, with_curriculum, without_curriculum
from greenroom.config.recipes import checked_section
from greenroom.config.schema import Config, LearnerSettings
from greenroom.config.tasks import expanded
from robots.errors import InputError
from robots.paths import user_path
from robots.settings.validation import as_stored, validated


def to_config(values: Mapping[str, Any]) -> Config:
    """Check resolved values, and make their paths absolute so that they mean the same anywhere."""
    values = dict(values)
    if "algorithm" in values or not isinstance(values.get("learner"), dict):
        raise InputError("Choose the algorithm with learner=NAME.")
    algorithm = dict(values["learner"])
    own = [item.name for item in fields(LearnerSettings)]
    values["learner"] = {key: algorithm.pop(key) for key in own if key in algorithm}
    values["algorithm"] = checked_section("learner", algorithm, siblings=own)
    values["policy"] = checked_section("policy", values.get("policy"))
    values["tasks"] = expanded(values.get("tasks"))
    if "curriculum" in values:
        raise InputError("There is no setting curriculum. Did you mean robot.curriculum?")
    values["curriculum"] = curriculum_of(values.get("robot"))
    values["robot"] = without_curriculum(values.get("robot"))
    for name in ("robot", "expert"):
        if values.get(name) is not None:
            values[name] = checked_section(name, values[name])
    if isinstance(values.get("eval"), dict) and (robot := values["eval"].get("robot")):
        robot = without_curriculum(robot)
        values["eval"] = values["eval"] | {"robot": checked_section("eval.robot", robot)}
    values["callbacks"] = _checked_callbacks(values.get("callbacks") or [])
    config = with_absolute_paths(validated(Config, values))
    # A path that leads nowhere stays as typed: it may be a Hub id, which the error then says.
    pairs = zip(config.data.paths, config.data.absolute().paths, strict=True)
    paths = tuple(whole if Path(whole).exists() else typed for typed, whole in pairs)
    return replace(config, data=replace(config.data, paths=paths))


def _checked_callbacks(given: Any) -> list[dict[str, Any]]:
    if not (
        isinstance(given, list) and all(isinstance(c, dict) and "_target_" in c for c in given)
    ):
        raise InputError(f"callbacks={given}: a list like [{{_target_: module.Class}}] is wanted.")
    return [
        checked_section(f"callbacks.{n}", section, positional=0) for n, section in enumerate(given)
    ]


def to_values(config: Config) -> dict[str, Any]:
    values = as_stored(config)
    values["learner"] = values.pop("algorithm") | values["learner"]
    values["robot"] = with_curriculum(values["robot"], values.pop("curriculum"))
    return values


def with_absolute_paths(value: Any) -> Any:
    if isinstance(value, Path):
        return user_path(value).resolve()
    if isinstance(value, tuple):
        return tuple(map(with_absolute_paths, value))
    if is_dataclass(value) and not isinstance(value, type):
        parts = {item.name: getattr(value, item.name) for item in fields(value)}
        return replace(value, **{name: with_absolute_paths(part) for name, part in parts.items()})
    return value
