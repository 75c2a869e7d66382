"""What the virtual arm, its cameras, its judge and its operator share, in mapped files."""

import time
from pathlib import Path

import numpy as np

from robots.errors import InputError

FRAME = (120, 160, 3)  # as drawn; a camera scales it up
SPEC_FILE = "twin.json"  # the spec of the twin whose scene it has
_SHOWN_SECONDS = 0.3  # by which every camera has a frame of a new scene
_KEPT = 4  # frames, so that none is overwritten while it is read
_BOARD = np.dtype(
    [
        ("poses", float, 20),  # as `poses_of` gives them, and then zeros
        ("readings", float, 6),  # the twin's true observation...
        ("environment", float, 20),  # ...and then zeros
        ("reward", float),
        ("success", np.int64),
        ("seed", np.int64),  # of the props that the judge has asked for...
        ("asked", np.int64),  # ...in its nth request
        ("laid", np.int64),  # the last request that was met...
        ("laid_at", float),  # ...and when
        ("unaided", np.int64),  # a scripted operator is to keep its hands off
    ]
)
_FILM = np.dtype(
    [("count", np.int64), ("taken_at", float, _KEPT), ("frames", np.uint8, (_KEPT, *FRAME))]
)


def board(folder: Path, create: bool = False) -> np.ndarray:
    return _mapped(folder / "table", _BOARD, create)


def is_ready(shared: np.ndarray) -> bool:
    """Whether the props that were last asked for lie on the table, and the cameras show them."""
    laid = shared["laid"] == shared["asked"]
    return bool(laid and time.monotonic() - shared["laid_at"] > _SHOWN_SECONDS)


class Film:
    """One camera's latest frames."""

    def __init__(self, folder: Path, name: str, create: bool = False) -> None:
        self._film = _mapped(folder / f"camera_{name}", _FILM, create)

    @property
    def count(self) -> int:
        return int(self._film["count"])

    def add(self, frame: np.ndarray, taken_at: float) -> None:
        slot = (self.count + 1) % _KEPT
        self._film["frames"][slot], self._film["taken_at"][slot] = frame, taken_at
        self._film["count"] += 1

    def frame(self, number: int) -> np.ndarray:
        return self._film["frames"][number % _KEPT]

    def age(self, number: int) -> float:
        return time.monotonic() - float(self._film["taken_at"][number % _KEPT])


def _mapped(path: Path, kind: np.dtype, create: bool) -> np.ndarray:
    if not (create or path.exists()):
        raise InputError(f"There is no {path}. Start virtual-arm there, with a scene.")
    mapped = np.memmap(path, kind, "r+" if path.exists() else "w+", shape=(1,)).reshape(())
    if create:  # in place, for whoever still has it open
        mapped[...] = np.zeros((), kind)
    return np.asarray(mapped)
