"""Paths as people type them, and as other nodes find them."""

import re
import sys
from pathlib import Path

from robots.errors import InputError

KEPT_PREFIX = "model_"  # and a digest: a folder in which a run keeps a robot's files


def user_path(path: str | Path) -> Path:
    """With a leading `~` made the home folder."""
    try:
        return Path(path).expanduser()
    except RuntimeError as error:
        name = Path(path).parts[0][1:]
        raise InputError(
            f"{path} means the home folder of a user '{name}', and there is none. Write "
            f"~/{str(path)[1:]} for your own home, or ./{path} for a name that starts with ~."
        ) from error


def kept_root(path: Path) -> Path | None:
    """The folder that a run made for this file, if it is in one."""
    return next(
        (p for p in path.parents if re.fullmatch(KEPT_PREFIX + "[0-9a-f]{12}", p.name)), None
    )


def robot_file(path: str | Path) -> Path:
    """A file that `Robot.files` named. Other nodes get a run's copy among their modules."""
    path = user_path(path)
    if (root := kept_root(path)) and not path.exists():
        sent = (Path(folder, path.relative_to(root.parent)) for folder in sys.path)
        return next(filter(Path.exists, sent), path)
    return path
