"""Paths as people type them."""

from pathlib import Path

from robots.errors import InputError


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
