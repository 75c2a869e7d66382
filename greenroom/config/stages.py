"""An experiment's earlier stages, each made into the whole config of a run."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from greenroom.config.compose import compose, resolved
from greenroom.config.recording import SHARED, RecordConfig, to_record_config, to_record_values
from greenroom.config.schema import Config
from greenroom.config.typed import to_config, to_values
from robots.errors import InputError

# Where a stage runs and who watches: the experiment's at that time, since a resume may change them.
INHERITED = ("cluster", "actors", "faults", "wandb", "tensorboard", "experience")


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


def stage_configs(config: Config) -> dict[str, Config | RecordConfig]:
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
    if command not in ("train", "record"):
        raise InputError(f"command={command}: it should be train or record.")
    for key in (*INHERITED, "run_dir"):
        if key in settings or key in choices:
            raise InputError(f"a stage takes its {key} from the experiment. Set it there.")
    values = compose([f"{group}={choice}" for group, choice in choices.items()], config_dirs)
    values |= {key: experiment[key] for key in (*INHERITED, "seed")}
    values["run_dir"] = f"{experiment['run_dir']}/stages/{name}"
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


def _typed(values: Mapping[str, Any], experiment: Mapping[str, Any]) -> Config | RecordConfig:
    if values.get("command") == "record":
        return to_record_config({**values, **{k: experiment[k] for k in INHERITED if k in SHARED}})
    return to_config({**values, **{key: experiment[key] for key in INHERITED}})
