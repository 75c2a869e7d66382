"""One of a sweep's runs under way: in the sweep's own process, or in one of its own."""

import os
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

from greenroom.cluster.slot import Slot
from greenroom.run.training import train
from robots.errors import InputError, RunError

_BAD_INPUT = 2  # an exit status


class Job(Protocol):
    @property
    def ended(self) -> bool: ...

    @property
    def error(self) -> Exception | None:
        """Once it has ended."""

    def stop(self) -> None:
        """Have it save and end."""

    def close(self) -> None:
        """End it now."""


class InProcessJob:
    """It runs at once, with its progress on the terminal."""

    ended = True

    def __init__(self, words: Sequence[str], config_dirs: Sequence[Path]) -> None:
        self.error: Exception | None = None
        try:
            train(words, config_dirs)
        except (InputError, RunError) as error:
            self.error = error

    def stop(self) -> None: ...

    def close(self) -> None: ...


class ProcessJob:
    def __init__(
        self, words: Sequence[str], config_dirs: Sequence[Path], slot: Slot, log: Path
    ) -> None:
        self._log, self._stopped = log, False
        log.parent.mkdir(exist_ok=True)
        flags = [f"--config-dir={folder}" for folder in config_dirs]
        with log.open("ab") as output:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", "greenroom.cli", "train", *flags, *words],
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=output,
                env=os.environ | slot.environment() | {"PYTHONPATH": os.pathsep.join(sys.path)},
                process_group=0,  # Ctrl-C is for the sweep, which then stops its runs in order
            )

    @property
    def ended(self) -> bool:
        return self._process.poll() is not None

    @property
    def error(self) -> Exception | None:
        if self._stopped or not (status := self._process.returncode):
            return None
        _, said, cause = ("\n" + self._log.read_text(errors="replace")).rpartition("\nerror: ")
        cause = cause.strip() if said and status > 0 else f"it ended with status {status}."
        return (InputError if status == _BAD_INPUT else RunError)(f"{cause} See {self._log}")

    def stop(self) -> None:
        if not self._stopped:  # a second signal would not let it save
            self._stopped = True
            self._process.terminate()

    def close(self) -> None:
        with self._process:
            self._process.kill()
