"""A run folder's own copy of the files that its robots are made from."""

import hashlib
import logging
import os
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from greenroom.checkpoints.run_folder import MODELS
from replay.durable import write_durably
from robots.paths import KEPT_PREFIX
from robots.recipe import Recipe
from robots.robot import Robot

log = logging.getLogger(__name__)


def with_models_kept(values: Mapping[str, Any], run_dir: Path) -> dict[str, Any]:
    """Copy the files, and return a config that names the copies. Stages get them as well."""
    values = dict(values)
    if values.get("robot"):
        values["robot"] = _kept(values["robot"], run_dir)
    if robot := values.get("eval", {}).get("robot"):
        values["eval"] = values["eval"] | {"robot": _kept(robot, run_dir)}
    if stages := values.get("stages"):
        values["stages"] = {name: with_models_kept(own, run_dir) for name, own in stages.items()}
    return values


def _kept(section: Mapping[str, Any], run_dir: Path) -> dict[str, Any]:
    if "_target_" not in section:  # a recording's changes to the robot of its checkpoint
        return dict(section)
    recipe = Recipe.from_json(section)
    robot = recipe.resolve(Robot)  # type: ignore[type-abstract]
    copies = {
        key: str(_copy(files, run_dir)) for key, files in robot.files(recipe.settings).items()
    }
    for key, files in robot.files({**recipe.settings, **copies}).items():
        if outside := [str(file) for file in files if not file.is_relative_to(run_dir)]:
            log.warning(
                "robot.%s names %s by an absolute path, so the run needs it to stay there.",
                *(key, ", ".join(outside)),
            )
    return {**section, **copies}


def _copy(files: Sequence[Path], run_dir: Path) -> Path:
    """Where the first of them now is. The folder is named after the contents."""
    common = Path(os.path.commonpath([file.parent for file in files]))
    contents = {Path(common.name, f.relative_to(common)): f.read_bytes() for f in files}
    digest = hashlib.sha256()
    for name, content in sorted(contents.items()):
        digest.update(os.fsencode(name) + hashlib.sha256(content).digest())
    folder = run_dir / MODELS / f"{KEPT_PREFIX}{digest.hexdigest()[:12]}"
    for name, content in contents.items():
        if not (path := folder / name).exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            write_durably(path, content)
    for licence in common.glob("LICEN[CS]E*"):  # a maker's terms go with its files
        if licence.is_file():
            shutil.copyfile(licence, folder / common.name / licence.name)
    return folder / next(iter(contents))
