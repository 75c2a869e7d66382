"""A folder of checkpoints named by their steps."""

import logging
import os
import re
import shutil
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from greenroom.checkpoints.format import Checkpoint, DamagedCheckpoint, remove
from replay.durable import write_durably

log = logging.getLogger(__name__)

_NEWEST = ".newest"  # holds a name, so that a checkpoint that has vanished is missed


class CheckpointSeries:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def paths(self) -> list[Path]:
        """Oldest first."""
        named = (p for p in self.folder.glob("step_*") if re.fullmatch(r"step_\d+", p.name))
        return sorted(named, key=_step)

    def path_of(self, step: int) -> Path:
        return self.folder / f"step_{step:012d}"

    def write(self, step: int, contents: Mapping[str, Any], keep: int) -> Path:
        """Older ones go only once the new one is safely there."""
        path = Checkpoint.write(self.path_of(step), step, contents).path
        write_durably(self.folder / _NEWEST, path.name.encode())
        others = [other for other in self.paths() if other != path]
        for old in others[: max(0, len(others) + 1 - keep)]:
            remove(old)
        return path

    def newest[T](self, read: Callable[[Checkpoint], T | None]) -> T | None:
        """What `read` makes of the newest checkpoint that is whole and that it does not pass up.

        Says what it had to skip. Raises if there were only damaged ones.
        """
        problems = []
        if (named := self._named_newest()) and not named.exists():
            problems.append(f"{named} is missing")
        for path in reversed(self.paths()):
            try:
                found = read(Checkpoint.open(path))
            except DamagedCheckpoint as error:
                problems.append(str(error))
                continue
            if found is not None:
                for problem in problems:
                    log.warning("%s. Falling back to %s.", problem, path.name)
                return found
        if problems:
            raise DamagedCheckpoint(
                f"{self.folder} has no whole checkpoint: {'; '.join(problems)}."
            )
        return None

    def go_back_to(self, step: int, keep_later: bool) -> None:
        """Make the checkpoints after `step` count no more, and clear up after a crash."""
        for path in self.paths():
            if _step(path) > step and keep_later:
                aside = path.rename(path.with_name(f"set_aside_{path.name}_{os.urandom(2).hex()}"))
                log.info("Set %s aside as %s.", path.name, aside.name)
            elif _step(path) > step:
                remove(path)
        for leftover in self.folder.glob(".step_*"):
            shutil.rmtree(leftover, ignore_errors=True)
        if (named := self._named_newest()) and _step(named) > step:
            (self.folder / _NEWEST).unlink()

    def _named_newest(self) -> Path | None:
        try:
            name = (self.folder / _NEWEST).read_text()
        except (OSError, UnicodeError):
            return None
        return self.folder / name if re.fullmatch(r"step_\d+", name) else None


def _step(path: Path) -> int:
    return int(path.name.removeprefix("step_"))
