"""What a resume must find in a run's folder before it changes anything there."""

from pathlib import Path
from typing import Any

from greenroom.checkpoints.format import CheckpointSeries
from greenroom.checkpoints.loading import read_origin
from greenroom.checkpoints.run_folder import CONFIG, RunFolder, moved
from greenroom.checkpoints.store import SAVED_MARK
from greenroom.config.resuming import differences, is_changeable
from robots.errors import InputError
from robots.terminal import argument


def stored_config(folder: RunFolder) -> dict[str, Any]:
    """`config.yaml`, if it is what the checkpoints were made with. Without it, their copy."""
    path, saved = folder.path / CONFIG, _checkpoints(folder.path).newest(read_origin, quiet=True)
    if not saved:
        return moved(folder.read_config(), folder.path)
    made_with = moved(saved.config, folder.path)
    if not path.exists():
        return made_with
    way_on = "Delete it, and the resume takes the checkpoint's copy."
    try:
        stored = moved(folder.read_config(), folder.path)
    except InputError as error:
        raise InputError(f"{error} {way_on}") from error
    for key, old, new in differences(made_with, stored):
        if key != "run_dir" and not is_changeable(key) and _has(made_with, key):
            raise InputError(
                f"{path} has been edited or cut short: it says {key}={new}, and the run was "
                f"trained with {key}={old}. {way_on} For other settings, start a new run with "
                "init_from."
            )
    return stored


def require_checkpoints(folder: RunFolder) -> None:
    """A run that once saved one would otherwise start again from 0, over its own logs."""
    had_one = (folder.path / SAVED_MARK).exists() or "checkpoint" in folder.read_summary()
    if had_one and not _checkpoints(folder.path).paths():
        best = folder.path / "best"
        other = f" with {argument('init_from', best)}" if CheckpointSeries(best).paths() else ""
        raise InputError(
            f"{folder.path}/checkpoints has lost its checkpoints, so a resume would start from 0 "
            f"and wipe the run's logs. Put them back, or start a new run{other}."
        )


def _checkpoints(run_dir: Path) -> CheckpointSeries:
    return CheckpointSeries(run_dir / "checkpoints")


def _has(values: Any, key: str) -> bool:
    """A key that a checkpoint lacks was added by a later release, when the run was resumed."""
    for name in values if isinstance(values, dict) else ():
        if key == name or (key.startswith(f"{name}.") and _has(values[name], key[len(name) + 1 :])):
            return True
    return False
