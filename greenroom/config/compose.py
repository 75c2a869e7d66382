"""Hydra's composition, over the built-in config files and the user's own."""

import re
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, cast

import hydra
import yaml
from hydra.core.global_hydra import GlobalHydra
from hydra.errors import HydraException
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import MissingMandatoryValue, OmegaConfBaseException

from greenroom.config.overrides import parse_override, quote_value
from robots.errors import InputError, suggest

_PACKAGE = Path(__file__).resolve().parent.parent
# Inside the package in a wheel; beside it in a checkout.
BUILT_IN = _PACKAGE / "conf" if (_PACKAGE / "conf").is_dir() else _PACKAGE.parent / "conf"
_GLOBAL_HEADER = "# @package _global_\n"


def compose(
    overrides: Sequence[str], config_dirs: Sequence[Path] = (), primary: str = "config"
) -> dict[str, Any]:
    """The config as plain values, with `${...}` still in it.

    Users' files are found in `config_dirs`, in `./conf`, and by `+exp=path/to/file.yaml`. A key
    needs no `+`, because the typed config refuses unknown ones with a better message.
    """
    files = _user_files(config_dirs)
    words = [_normalised(override, files) for override in overrides]
    with tempfile.TemporaryDirectory() as staging, _own_hydra():
        for name, source in files.items():
            _stage(source, Path(staging, f"{name}.yaml"))
        try:
            with hydra.initialize_config_dir(str(BUILT_IN), version_base="1.3"):
                given = [*words, f"hydra.searchpath=['{staging}']"]
                composed = hydra.compose(primary, given)
                if variant := _for_learner(composed, words):
                    Path(staging, "variant").mkdir()
                    Path(staging, "variant/chosen.yaml").write_text(_GLOBAL_HEADER + variant)
                    composed = hydra.compose(primary, [*given, "+variant=chosen"])
        except (HydraException, OmegaConfBaseException, ValueError) as error:
            cause = f"\n{error.__cause__}" if error.__cause__ else ""
            message = str(error).partition("\nConfig search path")[0].strip()
            raise InputError(f"The config cannot be composed: {message}{cause}") from error
    values = cast(dict[str, Any], OmegaConf.to_container(composed))
    values.pop("for_learner", None)
    for word in words:
        if word.startswith("+exp=") and not values.get("experiment"):
            values["experiment"] = word.removeprefix("+exp=").strip("'")
    return values


def resolved(values: dict[str, Any]) -> dict[str, Any]:
    """The config with every `${...}` replaced."""
    try:
        config = OmegaConf.create(values)
        return cast(dict, OmegaConf.to_container(config, resolve=True, throw_on_missing=True))
    except MissingMandatoryValue as error:
        raise InputError(f"{error.full_key} must be given.") from error
    except OmegaConfBaseException as error:
        raise InputError(f"{error.full_key}: {str(error).splitlines()[0]}") from error


def is_group(key: str) -> bool:
    """Whether `key=value` picks a file rather than sets a value."""
    return (BUILT_IN / key.partition("@")[0]).is_dir()


def options(group: str) -> list[str]:
    return sorted(path.stem for path in (BUILT_IN / group).glob("*.yaml"))


def _for_learner(composed: DictConfig, words: Sequence[str]) -> str | None:
    """As YAML, what an experiment sets for the chosen learner, or for its first if none is.

    Hydra reads an appended experiment before it knows that choice, so cannot pick by it.
    """
    if not isinstance(variants := composed.get("for_learner"), DictConfig) or not variants:
        return None
    chosen = [word.removeprefix("learner=") for word in words if word.startswith("learner=")]
    name = chosen[-1] if chosen else next(iter(variants))
    return OmegaConf.to_yaml(variants[name]) if variants.get(name) else None


def _normalised(override: str, files: dict[str, Path]) -> str:
    if override.startswith("~"):
        return override
    marked, equals, value = override.partition("=")
    key = marked.lstrip("+")
    if not (key and equals):
        raise InputError(f"'{override}' is not of the form key=value. See --help.")
    group = key.partition("@")[0]
    own = [name.removeprefix(f"{group}/") for name in files if name.startswith(f"{group}/")]
    if not (own or is_group(key)) or value.startswith("{"):
        parse_override(override)
        return quote_value(f"++{key}={value}")
    if value.lower().endswith((".yaml", ".yml")) and (path := Path(value).expanduser()).is_file():
        value = "file_" * (path.stem in options(group)) + path.stem
        files[f"{group}/{value}"] = path
    elif value != "null":
        value = value.removesuffix(".yaml")
        if value not in (known := own + options(group)):
            raise InputError(f"There is no {group} '{value}'. {suggest(value, known)}")
        if value in own and value in options(group):
            raise InputError(
                f"{files[f'{group}/{value}']} has the name of a built-in {group}, which Hydra "
                "would take in its place. Rename the file."
            )
    appended = group == "exp" or "@" in key
    return quote_value(f"{'+' if appended else marked.removesuffix(key)}{key}={value}")


def _user_files(config_dirs: Sequence[Path]) -> dict[str, Path]:
    for folder in config_dirs:
        if not folder.is_dir():
            raise InputError(f"--config-dir {folder} is not a folder.")
    return {
        path.relative_to(folder).with_suffix("").as_posix(): path
        for folder in (Path("conf"), *config_dirs)
        if folder.resolve() != BUILT_IN
        for path in folder.glob("*/*.y*ml")
    }


def _stage(source: Path, target: Path) -> None:
    """Copy a user's file with its header first: Hydra misses one behind a byte-order mark."""
    try:
        raw = source.read_bytes()
        text = raw.decode("utf-16" if raw[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig")
    except (OSError, UnicodeError) as error:
        raise InputError(f"{source} cannot be read as UTF-8 text: {error}") from error
    try:
        yaml.compose(text)
    except yaml.YAMLError as error:
        raise InputError(f"{source} is not valid YAML: {error}") from error
    if header := re.search(r"^#\s*@package .*", text, re.MULTILINE):
        text = f"{header[0]}\n{text}"
    elif target.parent.name == "exp":
        text = _GLOBAL_HEADER + text
    target.parent.mkdir(exist_ok=True)
    target.write_text(text, encoding="utf-8")


@contextmanager
def _own_hydra() -> Iterator[None]:
    """Step around the Hydra of a program that calls `greenroom.train`."""
    outer = GlobalHydra.instance().hydra
    GlobalHydra.instance().clear()
    try:
        yield
    finally:
        GlobalHydra.instance().hydra = outer
