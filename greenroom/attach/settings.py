"""Reads the words of `attach` and `check` into their settings."""

import re
from collections.abc import Sequence
from dataclasses import replace

from actors.robot.settings import AttachSettings
from greenroom.checkpoints.policy_changes import policy_words
from greenroom.config.compose import compose, resolved
from greenroom.config.overrides import with_overrides
from greenroom.config.places import placing_errors
from robots.errors import InputError
from robots.paths import user_path
from robots.settings.validation import validated

_REAL_ROBOT = "robots.hardware.real_robot.RealRobot"
_SENTENCE = re.compile(r"task=(?!\s*\{)")


def read_settings(arguments: Sequence[str]) -> AttachSettings:
    # A task sentence is taken as it was typed: Hydra would trip over its commas and apostrophes.
    sentences = [word for word in arguments if _SENTENCE.match(word)]
    changes = policy_words(arguments)
    words = [word for word in arguments if word not in (*sentences, *changes)]
    with placing_errors(words, primary="attach"):
        settings = _settings(words, sentences)
    if changes and not settings.checkpoint:
        raise InputError(f"{changes[0]} is for checkpoint=. Give a job's policy its keys there.")
    return replace(settings, policy_changes=tuple(changes))


def _settings(words: Sequence[str], sentences: Sequence[str]) -> AttachSettings:
    values = resolved(compose(words, primary="attach"))
    if sentences:
        values["task"]["id"] = sentences[-1].partition("=")[2].strip()
    linked = isinstance(values["link"], dict) and values["link"].get("address")
    values["role"] = values["role"] or ("collect" if linked else "evaluate")
    if isinstance(robot := values.get("robot"), dict):
        if "_target_" not in robot and "motors" not in robot:
            raise InputError("robot has settings but is not chosen. Add robot=so101_real.")
        if (target := robot.pop("_target_", _REAL_ROBOT)) != _REAL_ROBOT:
            raise InputError(f"{target} is a simulated robot. Choose one like robot=so101_real.")
    settings = validated(AttachSettings, values)
    dataset = settings.dataset and user_path(settings.dataset)
    return replace(settings, dataset=dataset, homes_given=_homes_given(words))


def _homes_given(arguments: Sequence[str]) -> tuple[str, ...]:
    words = [word for word in arguments if word.lstrip("+").startswith(("robot.motors", "robot={"))]
    motors = with_overrides({}, words).get("robot", {}).get("motors") or {}
    return tuple(name for name in motors if "home" in (motors[name] or ()))
