"""What each of Greenroom's processes needs first. It imports nothing that is slow to load."""

import gc
from importlib.util import find_spec
from pathlib import Path

PACKAGES = ("actors", "learner", "evaluators", "replay", "policies", "robots")
LOGGERS = ("greenroom", "greenroom_link", *PACKAGES)
INSTALL_ROOT = Path(__file__).resolve().parents[1]


def shadowing() -> str | None:
    """Our top-level names are generic. This names each file of a user's that hides one."""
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


def collect_garbage_rarely() -> None:
    """At its default threshold, the collector takes a tenth of the time of importing torch."""
    gc.set_threshold(20_000)
