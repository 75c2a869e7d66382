"""A stored config with the overrides that a resume can take."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from greenroom.config.compose import compose, is_group, options
from greenroom.config.overrides import overlaid, parse_override, with_overrides
from greenroom.config.schema import Config
from greenroom.config.typed import to_config, to_values
from robots.errors import InputError

log = logging.getLogger(__name__)

# These say where and how a run is watched or how long it is, not what it learns in a round.
CHANGEABLE = (
    "total_steps",
    "total_updates",
    "cluster",
    "actors",
    "faults",
    "checkpoint",
    "callbacks",
    "link",
    "virtual_arm",
    "wandb",
    "tensorboard",
    "experience",
    "learner.device",
    "eval.actors",
    "eval.device",
    "eval.every",
    "eval.robot_episodes",
    "eval.target",
    "eval.video",
    "eval.video_every",
    "eval.video_episodes",
)


def resumed_config(
    stored: Mapping[str, Any], run_dir: Path, original: Sequence[str], overrides: Sequence[str]
) -> Config:
    """`original` are the overrides that the run began with. Saying them again does no harm."""
    values = _with_new_keys(dict(stored) | {"run_dir": str(run_dir)})
    # Without its callbacks, which the overrides may be dropping because they are gone.
    before = to_config(values | {"callbacks": []})
    for word in sorted(overrides, key=lambda word: not word.startswith("cluster=")):
        key, _ = parse_override(word)
        if key == "cluster":
            values["cluster"] = compose([word])["cluster"]
        elif key.partition(".")[0] == "tasks" and word in original:
            continue  # the config has the tasks that came of it, and no sampler
        elif not is_group(key):
            values = with_overrides(values, [word])
        elif word.lstrip("+") not in (earlier.lstrip("+") for earlier in original):
            raise _refusal(f"{word} cannot apply")
    config = to_config(values)
    for key, old, new in differences(to_values(before), to_values(config)):
        if not is_changeable(key):
            raise _refusal(f"{key}={new} cannot apply: the run has {key}={old}")
    if config.budget < before.budget:
        raise InputError(
            f"total_{config.unit}={config.budget} cannot apply: a resume can only extend the "
            f"run's {before.budget}."
        )
    if config.budget > before.budget:
        log.info(
            "Extending the run from %d to %d %s. A linear schedule now spans the new budget, so "
            "the learning rate steps up and falls to 0 at the new end; other schedules go on as "
            "they were. The weights will differ from those of a run that had this budget at first.",
            before.budget,
            config.budget,
            config.unit,
        )
    return config


def is_changeable(key: str) -> bool:
    return any(f"{key}.".startswith(f"{changeable}.") for changeable in CHANGEABLE)


def differences(old: Any, new: Any, key: str = "") -> Iterator[tuple[str, Any, Any]]:
    if isinstance(old, dict) and isinstance(new, dict):
        for name in {**old, **new}:
            yield from differences(old.get(name), new.get(name), f"{key}.{name}".lstrip("."))
    elif old != new:
        yield key, old, new


def _with_new_keys(stored: dict[str, Any]) -> dict[str, Any]:
    """A run of an earlier release gets the defaults of the run's settings added since."""
    defaults = compose([])
    for section in ("policy", "replay", "cluster"):  # their keys depend on the file chosen
        del defaults[section]
    target = stored.get("learner", {}).get("_target_")
    if target != defaults["learner"]["_target_"]:
        built_in = (compose([f"learner={name}"])["learner"] for name in options("learner"))
        defaults["learner"] = next((own for own in built_in if own["_target_"] == target), {})
    return overlaid(defaults, stored)


def _refusal(what: str) -> InputError:
    return InputError(
        f"{what}. A resume may change only {', '.join(CHANGEABLE)}. To go on with other "
        "settings, start a new run with init_from."
    )
