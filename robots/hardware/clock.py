"""The control clock, and the watchdog that notices when it is no longer read."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from robots.hardware.health import Fault

_WATCHDOG_PERIODS = 2


class ControlClock:
    """Ticks at a fixed rate without drifting."""

    def __init__(self, fps: float) -> None:
        self.period = 1 / fps
        self.ticks = 0
        self._due = time.monotonic()

    def tick(self) -> None:
        """Wait for the next period. Periods that have passed are skipped, never crowded in."""
        self._due += self.period
        time.sleep(max(0, self._due - time.monotonic()))
        # Counted after the sleep, which a stalled host can stretch over several periods.
        missed = max(0, int(self.phase()))
        self._due += missed * self.period
        self.ticks += 1 + missed

    def phase(self) -> float:
        """How far the present period has gone, in periods."""
        return (time.monotonic() - self._due) / self.period


@contextmanager
def watchdog(clock: ControlClock, halt: Callable[[], None]) -> Iterator[None]:
    """Call `halt` from another thread for as long as the control loop is stuck."""
    done = threading.Event()

    def watch() -> None:
        while not done.wait(clock.period):
            if clock.phase() > _WATCHDOG_PERIODS:
                with suppress(Fault):
                    halt()

    thread = threading.Thread(target=watch, name="watchdog", daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()
