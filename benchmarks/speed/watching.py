"""One trainer measured from outside, the same way for all: by the logs that it writes."""

import json
import statistics
import time
from collections import deque
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from benchmarks.launching import Launch

_POLL_SECONDS = 0.05
_MEMORY_SECONDS = 4.0  # a reading takes tens of milliseconds from the trainer


@dataclass(frozen=True)
class Figures:
    steps_per_second: float  # from the first update to the last
    first_update: float  # seconds from the launch
    to_target: float  # the same; infinite if it was not reached
    megabytes: float  # the largest sum of the processes' proportional set sizes


def watch(
    run: Launch, seconds: float, target: float | None, episodes: int, patience: float = 180.0
) -> Figures:
    """Until it has trained for `seconds` and its last `episodes` have met the target, or ended."""
    metrics, finished = _Tail(run.run_dir / "metrics.jsonl"), _Tail(run.run_dir / "episodes.jsonl")
    updates: list[tuple[float, int]] = []
    returns: deque[float] = deque(maxlen=episodes)
    reached, memory, weighed = float("inf"), 0, 0.0
    while True:
        ended, now = run.process.poll() is not None, time.monotonic() - run.began
        if rows := [row for row in metrics.read() if "eval/return_mean" not in row]:
            updates.append((now, rows[-1]["step"]))
            # Only after an update, since some trainers log episodes sooner than others.
            returns.extend(row["return"] for row in finished.read())
            full = len(returns) == episodes
            if target is not None and full and statistics.fmean(returns) >= target:
                reached = min(reached, now)
        if updates and now - weighed > _MEMORY_SECONDS:
            memory, weighed = max(memory, _memory(run)), now
        long_enough = len(updates) > 1 and updates[-1][0] - updates[0][0] >= seconds
        if ended or (long_enough and (target is None or reached <= now or now > patience)):
            break
        time.sleep(_POLL_SECONDS)
    if run.process.poll():
        raise RuntimeError(f"The run failed:\n{run.log.read_text()}")
    (began, first), (end, last) = updates[0], updates[-1]
    return Figures((last - first) / (end - began), began, reached, memory / 1e6)


def _memory(run: Launch) -> int:
    total = 0
    for process in run.processes():
        with suppress(psutil.Error):
            total += process.memory_full_info().pss
    return total


class _Tail:
    def __init__(self, path: Path) -> None:
        self._path, self._offset = path, 0

    def read(self) -> list[dict]:
        """The whole lines that the file has gained."""
        if not self._path.exists():
            return []
        with self._path.open("rb") as file:
            file.seek(self._offset)
            *lines, partial = file.read().split(b"\n")
            self._offset = file.tell() - len(partial)
        return list(map(json.loads, lines))
