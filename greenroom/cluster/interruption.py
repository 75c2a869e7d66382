"""Ctrl-C and SIGTERM as a request to save and stop."""

import signal
import threading
import time
from types import FrameType
from typing import Any, Self

_GRACE_SECONDS = 8.0  # for the update under way to end, so that there is a state to save
_ECHO_SECONDS = 0.5  # a wrapper such as make or timeout passes the same signal on again


class Interruption:
    """The first signal only sets a flag. A second one interrupts at once."""

    def __init__(self) -> None:
        self._since: float | None = None
        self._handlers: dict[int, Any] = {}

    @property
    def requested(self) -> bool:
        return self._since is not None

    @property
    def overdue(self) -> bool:
        return self._since is not None and time.monotonic() - self._since > _GRACE_SECONDS

    def __enter__(self) -> Self:
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM):
                self._handlers[number] = signal.signal(number, self._note)
        return self

    def __exit__(self, *_: object) -> None:
        for number, handler in self._handlers.items():
            signal.signal(number, handler)

    def _note(self, number: int, frame: FrameType | None) -> None:
        if self._since is None:
            self._since = time.monotonic()
        elif time.monotonic() - self._since > _ECHO_SECONDS:
            raise KeyboardInterrupt
