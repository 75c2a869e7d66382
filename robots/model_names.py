"""A model's parts, chosen by name or by a pattern such as `*_calf`."""

from collections.abc import Mapping, Sequence
from difflib import get_close_matches
from fnmatch import fnmatchcase

import mujoco
import numpy as np

from robots.errors import InputError

type Names = str | Sequence[str]

_COUNTS = {
    "body": "nbody",
    "joint": "njnt",
    "geom": "ngeom",
    "site": "nsite",
    "sensor": "nsensor",
    "actuator": "nu",
    "tendon": "ntendon",
    "keyframe": "nkey",
}
_MOST_LISTED = 60
ADDED = "greenroom/"  # begins the names of the sites, sensors and geoms that are not the file's


def names_of(model: mujoco.MjModel, kind: str) -> list[str]:
    return [getattr(model, kind)(index).name for index in range(getattr(model, _COUNTS[kind]))]


def find(model: mujoco.MjModel, kind: str, wanted: Names) -> np.ndarray:
    return select(names_of(model, kind), kind, wanted)


def select(names: Sequence[str], kind: str, wanted: Names) -> np.ndarray:
    """Indices into `names`, in the order of the patterns and then of the names, each once."""
    found: dict[int, None] = {}
    for pattern in [wanted] if isinstance(wanted, str) else wanted:
        matches = [index for index, name in enumerate(names) if _matches(name, pattern)]
        if not matches:
            raise InputError(f"the model has no {kind} {pattern}. {_offer(names, pattern)}")
        found |= dict.fromkeys(matches)
    return np.array(list(found), int)


def by_pattern(
    names: Sequence[str], kind: str, values: Mapping[str, float], default: np.ndarray
) -> np.ndarray:
    """One value for each name. A later pattern overrides an earlier one."""
    chosen = np.array(default, float)
    for pattern, value in values.items():
        chosen[select(names, kind, pattern)] = value
    return chosen


def _matches(name: str, pattern: str) -> bool:
    return name == pattern or (not name.startswith(ADDED) and fnmatchcase(name, pattern))


def _offer(names: Sequence[str], pattern: str) -> str:
    own = [name for name in names if name and not name.startswith(ADDED)]
    if len(own) > _MOST_LISTED:
        nearest = get_close_matches(pattern, own, _MOST_LISTED, cutoff=0)
        return f"Of its {len(own)}, the nearest are: {', '.join(nearest)}."
    return f"It has: {', '.join(own)}." if own else "It has none."
