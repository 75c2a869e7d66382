"""How many of its machine's cores nobody else has been using."""

import os
import sys
import time

import psutil

_SECONDS = 0.5  # the system counts in hundredths


class IdleCores:
    def __init__(self) -> None:
        self._count, self._last = 0, _clocks()

    def count(self) -> int:
        """Beside the caller's own, on the whole since the last measurement."""
        if time.monotonic() - self._last[0] > _SECONDS:
            now = _clocks()
            elapsed, idle, own = (new - old for new, old in zip(now, self._last, strict=True))
            # A third of a core is worth a thread, which the others' work then just slows down.
            free = int((idle + own) / elapsed + 2 / 3)
            usable = len(os.sched_getaffinity(0)) if sys.platform == "linux" else free
            self._count, self._last = max(0, min(free, usable) - 1), now
        return self._count


def _clocks() -> tuple[float, float, float]:
    return time.monotonic(), psutil.cpu_times().idle, time.process_time()
