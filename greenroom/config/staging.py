"""Users' config files, copied in a plain form to where Hydra looks."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import yaml

from greenroom.config.yaml_file import YamlFile, read_yaml
from robots.errors import InputError
from robots.settings.spelling import marked

_PACKAGE = Path(__file__).resolve().parent.parent
# Inside the package in a wheel; beside it in a checkout.
BUILT_IN = _PACKAGE / "conf" if (_PACKAGE / "conf").is_dir() else _PACKAGE.parent / "conf"
GLOBAL = "_global_"
# Null is no value for these, so a name with all its lines commented out changes nothing.
_SECTIONS = (
    "actors", "checkpoint", "cluster", "continual", "data", "eval", "experience", "faults",
    "learner", "link", "policy", "replay", "rollout", "tasks", "wandb",
)  # fmt: skip


def user_files(config_dirs: Sequence[Path]) -> dict[str, Path]:
    """By `GROUP/NAME`."""
    for folder in config_dirs:
        if not folder.is_dir():
            raise InputError(f"--config-dir {folder} is not a folder.")
    return {
        path.relative_to(folder).with_suffix("").as_posix(): path
        for folder in (Path("conf"), *config_dirs)
        if folder.resolve() != BUILT_IN
        for path in folder.glob("*/*.y*ml")
    }


def stage(files: Mapping[str, Path], folder: Path) -> dict[str, InputError]:
    """Returns why any could not be, which matters only if the config asks for that one."""
    faults = {}
    for name, source in files.items():
        try:
            file = read_yaml(source)
            package = file.package or (GLOBAL if name.startswith("exp/") else None)
            write_staged(folder / f"{name}.yaml", _nested(file, source, package), package)
        except InputError as error:
            faults[name] = error
    return faults


def write_staged(path: Path, values: Mapping[str, Any], package: str | None) -> None:
    # Every text in quotes, so that Hydra's own dialect of YAML reads it as text.
    text = yaml.dump(marked(values), Dumper=yaml.CSafeDumper, default_style='"', sort_keys=False)
    path.parent.mkdir(exist_ok=True)
    path.write_text((f"# @package {package}\n" if package else "") + text)


def _nested(file: YamlFile, source: Path, package: str | None) -> dict[str, Any]:
    """With `learner.epochs: 3` as on the command line, and without sections left blank."""
    if package != GLOBAL:
        return file.values
    chooses_robot = "robot" in str(file.values.get("defaults"))
    idle = file.blank & {*_SECTIONS, *["robot"] * chooses_robot}
    values = {k: v for k, v in file.values.items() if k not in idle and "." not in str(k)}
    for key in [key for key in file.values if "." in str(key)]:
        holder, (*sections, last) = values, key.split(".")
        for section in sections:
            holder = holder.setdefault(section, {}) if isinstance(holder, dict) else holder
        if not isinstance(holder, dict) or last in holder:
            raise InputError(f"{source}: {key} is set twice, once on line {file.lines[key]}.")
        holder[last] = file.values[key]
    return values
