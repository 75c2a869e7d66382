"""An experiment's earlier stages, each made into the whole config of a run."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from greenroom.config.classifier import (
    CLASSIFIER,
    ClassifierConfig,
    to_classifier_config,
    to_classifier_values,
)
from greenroom.config.compose import compose, resolved
from greenroom.config.recording import SHARED, RecordConfig, to_record_config, to_record_values
from greenroom.config.schema import Config
from greenroom.config.typed import to_config, to_values
from robots.errors import InputError

# Where a stage runs and who watches: the experiment's at that time, since a resume may change them.
INHERITED = ("cluster", "actors", "faults", "wandb", "tensorboard", "experience")
OFFLINE = "offline"

type Stage = Config | RecordConfig | ClassifierConfig


def with_stages(values: Mapping[str, Any], config_dirs: Sequence[Path]) -> dict[str, Any]:
    """Resolved values, with every stage checked and its defaults filled in."""
    given, stages = values.get("stages") or {}, {}
    if not isinstance(given, dict):
        raise InputError(f"stages={given}: a name and settings for each stage are wanted.")
    for name, settings in given.items():
        if settings is not None:
            with in_stage(name):
                stages[name] = _completed(values, str(name), settings, config_dirs)
    return dict(values) | {"stages": stages}


def with_offline_stage(values: dict[str, Any]) -> dict[str, Any]:
    """`learner.offline_updates` as a last stage, whose policy and critics the run takes over."""
    config = to_config(values)
    if not (updates := config.learner.offline_updates):
        return values
    if "iql" not in config.algorithm.settings or config.offline or not config.data.paths:
        raise InputError(
            "learner.offline_updates needs learner=sac, rewarded demonstrations in data.paths, and "
            "a run that goes on online. To stay offline, give replay=offline total_updates=N."
        )
    if OFFLINE in config.stages:
        raise InputError(f"learner.offline_updates makes the stage '{OFFLINE}'. Rename yours.")
    run_dir, learner = f"{values['run_dir']}/stages/{OFFLINE}", values["learner"] | {"iql": True}
    stage: dict[str, Any] = values | {
        "experiment": f"{values['experiment'] or 'run'}_{OFFLINE}",
        "run_dir": run_dir,
        "total_updates": updates,
        "learner": learner | {"offline_updates": 0},
        "replay": values["replay"] | {"tables": {}, "updates_per_round": 100},
        "eval": values["eval"] | {"target": None},
        "link": {},
        "virtual_arm": None,
        "stages": {},
    }
    whole = {
        key: value for key, value in to_values(to_config(stage)).items() if key not in INHERITED
    }
    return values | {
        "stages": values["stages"] | {OFFLINE: whole},
        "init_from": run_dir,
        "learner": learner | {"keep_critic": True},
    }


def stage_configs(config: Config) -> dict[str, Stage]:
    experiment = to_values(config)
    return {name: _typed(values, experiment) for name, values in config.stages.items()}


@contextmanager
def in_stage(name: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"stages.{name}: {error}") from error


def _completed(
    experiment: Mapping[str, Any], name: str, settings: Any, config_dirs: Sequence[Path]
) -> dict[str, Any]:
    if not re.fullmatch(r"\w[\w-]*", name):
        raise InputError("a stage's name is made of letters, digits, _ and -.")
    if not isinstance(settings, dict) or not isinstance(settings.get("choose", {}), dict):
        raise InputError(f"{settings} is not of the form {{command: ..., choose: {{...}}, ...}}.")
    settings = dict(settings)
    command, choices = settings.pop("command", "train"), settings.pop("choose", {})
    if command not in ("train", "record", CLASSIFIER):
        raise InputError(f"command={command}: it should be train, record or classifier.")
    for key in (*INHERITED, "run_dir"):
        if key in settings or key in choices:
            raise InputError(f"a stage takes its {key} from the experiment. Set it there.")
    run_dir = f"{experiment['run_dir']}/stages/{name}"
    if command == CLASSIFIER:
        own = {"seed": experiment["seed"], "output": run_dir} | settings
        return to_classifier_values(to_classifier_config(own))
    values = compose([f"{group}={choice}" for group, choice in choices.items()], config_dirs)
    values |= {key: experiment[key] for key in (*INHERITED, "seed")}
    values["run_dir"] = run_dir
    values["experiment"] = values["experiment"] or f"{experiment['experiment'] or 'run'}_{name}"
    if command == "record":
        values = {key: values.get(key) for key in SHARED}
        whole = to_record_values(to_record_config(resolved(merged(values, settings))))
    else:
        whole = to_values(to_config(with_stages(resolved(merged(values, settings)), config_dirs)))
    return {key: value for key, value in whole.items() if key not in INHERITED}


def merged(base: Any, changes: Any) -> Any:
    """A section that names its `_target_` is whole, so it takes the place of another's."""
    if not (isinstance(base, dict) and isinstance(changes, dict)):
        return changes
    if changes.get("_target_", base.get("_target_")) != base.get("_target_"):
        return changes
    return base | {key: merged(base.get(key), value) for key, value in changes.items()}


def _typed(values: Mapping[str, Any], experiment: Mapping[str, Any]) -> Stage:
    if values.get("command") == CLASSIFIER:
        return to_classifier_config(values)
    if values.get("command") == "record":
        return to_record_config({**values, **{k: experiment[k] for k in INHERITED if k in SHARED}})
    return to_config({**values, **{key: experiment[key] for key in INHERITED}})
