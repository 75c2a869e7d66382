"""Virtual arms in processes of their own, for benchmarks to pose, harm and watch."""

import json
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from robots.so101.kinematics import JOINTS
from robots.virtual_arm.port_files import BUS_LOG_FILE, PORT_FILE, robot_overrides


class RunningArm:
    def __init__(self, folder: Path, faults: IO[str]) -> None:
        self._folder, self._faults = folder, faults
        self._events: list[dict[str, Any]] = []
        self._bytes_read = 0

    def words(self, key: str) -> list[str]:
        """The settings that make it `attach`'s robot or teleop."""
        return [word.replace("robot", key, 1) for word in robot_overrides(self._folder)[1:]]

    def cause(self, *faults: str) -> None:
        print(*faults, sep="\n", file=self._faults, flush=True)

    def pose(self, positions: Sequence[float]) -> None:
        self.cause(*(f"move {joint} {at:.2f}" for joint, at in zip(JOINTS, positions, strict=True)))

    def events(self) -> list[dict[str, Any]]:
        """Reads only what is new: parsing a long log again would make the benchmark late."""
        with (self._folder / BUS_LOG_FILE).open("rb") as log:
            log.seek(self._bytes_read)
            for line in log:
                if line.endswith(b"\n"):
                    self._bytes_read += len(line)
                    self._events.append(json.loads(line))
                else:
                    break
        return self._events


@contextmanager
def running_arm(folder: Path, *words: str) -> Iterator[RunningArm]:
    command = [sys.executable, "-m", "launch", "virtual-arm", f"folder={folder}", *words]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, text=True
    ) as arm:
        try:
            while not (folder / PORT_FILE).exists() and arm.poll() is None:
                time.sleep(0.1)
            yield RunningArm(folder, arm.stdin)
        finally:
            arm.terminate()
