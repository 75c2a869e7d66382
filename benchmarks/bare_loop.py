"""A loop that does nothing but wake at 30 Hz: what lateness the host alone causes."""

import select
import subprocess
import sys
import time
from typing import Self

PERIOD = 1 / 30


class BareLoop:
    """Runs in a process of its own for as long as the block lasts."""

    late_share: float

    def __enter__(self) -> Self:
        command = [sys.executable, __file__]
        self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        return self

    def __exit__(self, *_: object) -> None:
        self.late_share = float(self._process.communicate()[0])


def _late_share() -> float:
    """As on a robot: periods that were skipped, or begun over half a period late."""
    start, periods, late = time.monotonic(), 0, 0
    while not select.select([sys.stdin], [], [], 0)[0]:
        periods += 1
        time.sleep(max(0, start + periods * PERIOD - time.monotonic()))
        skipped, phase = divmod(max(0, (time.monotonic() - start) / PERIOD - periods), 1)
        periods += int(skipped)
        late += int(skipped) + (phase > 0.5)
    return late / max(periods, 1)


if __name__ == "__main__":
    print(_late_share())
