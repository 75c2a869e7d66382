"""Greenroom's top-level names are generic, so a user's own file can hide one."""

from importlib.util import find_spec
from pathlib import Path

PACKAGES = ("actors", "learner", "evaluators", "replay", "policies", "robots")
LOGGERS = ("greenroom", "greenroom_link", *PACKAGES)
INSTALL_ROOT = Path(__file__).resolve().parents[2]


def shadowing() -> str | None:
    """A message naming each file that hides a package of ours, if there is any."""
    lines = []
    for name in PACKAGES:
        found = find_spec(name)
        origin = Path(found.origin).resolve() if found and found.origin else None
        if origin and origin != INSTALL_ROOT / name / "__init__.py":
            lines.append(
                f"{origin} hides Greenroom's own package '{name}'. Rename it, or start from "
                "another folder."
            )
    return "\n".join(lines) or None
