"""Hydra's composition, over the built-in config files and the user's own."""

import re
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, cast

import hydra
from hydra.core.global_hydra import GlobalHydra
from hydra.errors import HydraException, MissingConfigException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import MissingMandatoryValue, OmegaConfBaseException

from greenroom.config.overrides import for_hydra, parse_override, quote_value
from greenroom.config.staging import BUILT_IN, GLOBAL, stage, user_files, write_staged
from robots.errors import InputError, suggest
from robots.paths import user_path
from robots.settings.spelling import marked, unmarked


def compose(
    overrides: Sequence[str], config_dirs: Sequence[Path] = (), primary: str = "config"
) -> dict[str, Any]:
    """The config as plain values, with `${...}` still in it.

    Users' files are found in `config_dirs`, in `./conf`, and by `+exp=path/to/file.yaml`. A key
    needs no `+`, because the typed config refuses unknown ones with a better message.
    """
    with _composing(overrides, config_dirs) as (words, staging, _):
        composed = hydra.compose(primary, words)
        if variant := _for_learner(composed, words):
            write_staged(staging / "variant/chosen.yaml", variant, GLOBAL)
            composed = hydra.compose(primary, [*words, "+variant=chosen"])
    values = unmarked(OmegaConf.to_container(composed))
    values.pop("for_learner", None)
    for word in words:
        if word.startswith("+exp=") and not values.get("experiment"):
            values["experiment"] = word.removeprefix("+exp=").strip("'")
    return values


def composed_files(
    overrides: Sequence[str], config_dirs: Sequence[Path], primary: str
) -> list[tuple[Path, str]]:
    """The files that `compose` merges, in order, each with the section that it fills."""
    with _composing(overrides, config_dirs) as (words, _, files):
        loader = GlobalHydra.instance().config_loader()
        defaults = loader.compute_defaults_list(primary, words, RunMode.RUN).defaults
    names = [(str(default.config_path), default.package or "") for default in defaults]
    found = [(files.get(name, BUILT_IN / f"{name}.yaml"), package) for name, package in names]
    return [(path, package) for path, package in found if path.is_file()]


@contextmanager
def _composing(
    overrides: Sequence[str], config_dirs: Sequence[Path]
) -> Iterator[tuple[list[str], Path, dict[str, Path]]]:
    """Hydra, ready for these words, the folder of staged files, and the user's own by name."""
    files = user_files(config_dirs)
    words = [_normalised(override, files) for override in overrides]
    with tempfile.TemporaryDirectory() as staging, _own_hydra():
        faults = stage(files, Path(staging))
        try:
            with hydra.initialize_config_dir(str(BUILT_IN), version_base="1.3"):
                yield [*words, f"hydra.searchpath=['{staging}']"], Path(staging), files
        except (HydraException, OmegaConfBaseException, ValueError) as error:
            if isinstance(error, MissingConfigException) and error.missing_cfg_file in faults:
                raise faults[error.missing_cfg_file] from None
            cause = f"\n{error.__cause__}" if error.__cause__ else ""
            message = str(error).partition("\nConfig search path")[0].strip()
            message = re.sub(r"'(\S+/\S+)'", lambda m: f"'{files.get(m[1], m[1])}'", message)
            raise InputError(
                unmarked(f"The config cannot be composed: {message}{cause}")
            ) from error


def resolved(values: dict[str, Any]) -> dict[str, Any]:
    """The config with every `${...}` replaced."""
    try:
        config = OmegaConf.create(marked(values))
        return unmarked(OmegaConf.to_container(config, resolve=True, throw_on_missing=True))
    except MissingMandatoryValue as error:
        raise InputError(f"{error.full_key} must be given.") from error
    except OmegaConfBaseException as error:
        raise InputError(f"{error.full_key}: {str(error).splitlines()[0]}") from error


def is_group(key: str) -> bool:
    """Whether `key=value` picks a file rather than sets a value."""
    return (BUILT_IN / key.partition("@")[0]).is_dir()


def options(group: str) -> list[str]:
    return sorted(path.stem for path in (BUILT_IN / group).glob("*.yaml"))


def _for_learner(composed: DictConfig, words: Sequence[str]) -> dict[str, Any] | None:
    """What an experiment sets for the chosen learner, or for its first if none is.

    Hydra reads an appended experiment before it knows that choice, so cannot pick by it.
    """
    if not isinstance(variants := composed.get("for_learner"), DictConfig) or not variants:
        return None
    chosen = [word.removeprefix("learner=") for word in words if word.startswith("learner=")]
    name = chosen[-1] if chosen else next(iter(variants))
    return cast(dict, OmegaConf.to_container(variants[name])) if variants.get(name) else None


def _normalised(override: str, files: dict[str, Path]) -> str:
    if override.startswith("~"):
        return override
    signed, equals, value = override.partition("=")
    key = signed.lstrip("+")
    if not (key and equals):
        raise InputError(f"'{override}' is not of the form key=value. See --help.")
    group = key.partition("@")[0]
    own = [name.removeprefix(f"{group}/") for name in files if name.startswith(f"{group}/")]
    if not (own or is_group(key)) or value.startswith("{"):
        parse_override(override)
        return for_hydra(f"++{key}={value}")
    if value.lower().endswith((".yaml", ".yml")) and (path := user_path(value)).is_file():
        value = "file_" * (path.stem in options(group)) + path.stem
        files[f"{group}/{value}"] = path
    elif value != "null":
        value = value.removesuffix(".yaml")
        if value not in (known := own + options(group)):
            hint = "For a run with each, add --multirun." if "," in value else suggest(value, known)
            raise InputError(f"There is no {group} '{value}'. {hint}")
        if value in own and value in options(group):
            raise InputError(
                f"{files[f'{group}/{value}']} has the name of a built-in {group}, which Hydra "
                "would take in its place. Rename the file."
            )
    appended = group == "exp" or "@" in key
    return quote_value(f"{'+' if appended else signed.removesuffix(key)}{key}={value}")


@contextmanager
def _own_hydra() -> Iterator[None]:
    """Step around the Hydra of a program that calls `greenroom.train`."""
    outer = GlobalHydra.instance().hydra
    GlobalHydra.instance().clear()
    try:
        yield
    finally:
        GlobalHydra.instance().hydra = outer


def robot_section(name: str) -> dict[str, Any]:
    """What `robot=NAME` chooses."""
    return resolved(compose([f"robot={name}"]))["robot"]
