"""The operator's terminal, written by a thread of its own so that it never holds up the robot."""

import logging
import os
import sys
import threading
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

from actors.robot.protocol import Tally
from actors.robot.status import Status
from greenroom.process import LOGGERS
from robots.terminal import printable

_REFRESH_SECONDS = 0.1
_MOST_MESSAGES = 10_000  # that wait for a blocked terminal; then the oldest are dropped
_CLEAR_LINE = "\r\x1b[K"

type _Message = tuple[logging.LogRecord, Sequence[logging.Handler]]


def status_line(status: Status, tally: Tally) -> str:
    if status.activity is None:
        return ""
    parts = [status.activity.driver.value]
    if (seconds := status.episode_seconds) is not None:
        parts.append(f"episode {tally.episodes + 1}, {seconds:.0f} s")
    elif (left := status.reset_seconds_left) is not None:
        parts.append(f"{left:.0f} s to reset the scene")
    elif status.activity.detail:
        parts = [str(status.activity)]
    if tally.steps:
        parts.append(f"guard changed {tally.changed_goals / tally.steps:.0%}")
        parts.append(f"{tally.periods - tally.steps} skipped")
    return "".join(char if char.isprintable() else " " for char in " | ".join(parts))


@contextmanager
def screen(status: Status, tally: Tally) -> Iterator[None]:
    """Print all that is logged meanwhile and, on a terminal, keep a status line below it."""
    messages: deque[_Message] = deque(maxlen=_MOST_MESSAGES)
    # LeRobot's drivers warn through the root logger, from within the control loop.
    before = {logger: logger.handlers for logger in map(logging.getLogger, (*LOGGERS, None))}
    for logger, handlers in before.items():
        if handlers or logger is logging.root:
            logger.handlers = [_Deferred(messages, handlers or [logging.StreamHandler()])]
    done = threading.Event()
    thread = threading.Thread(target=_draw, args=(messages, status, tally, done), name="screen")
    thread.start()
    try:
        yield
    finally:
        for logger, handlers in before.items():
            logger.handlers = handlers
        done.set()
        thread.join()


class _Deferred(logging.Handler):
    def __init__(self, messages: deque[_Message], handlers: Sequence[logging.Handler]) -> None:
        super().__init__()
        self._messages, self._handlers = messages, handlers

    def emit(self, record: logging.LogRecord) -> None:
        self._messages.append((record, self._handlers))


def _draw(messages: deque[_Message], status: Status, tally: Tally, done: threading.Event) -> None:
    live, shown, last = sys.stderr.isatty(), "", False
    while not last:
        last = done.wait(_REFRESH_SECONDS)
        if messages and shown:
            shown = _show("")
        while messages:
            record, handlers = messages.popleft()
            for handler in handlers:
                if record.levelno >= handler.level:
                    handler.handle(record)
        if live and (line := "" if last else status_line(status, tally)) != shown:
            shown = _show(line)


def _show(line: str) -> str:
    with suppress(OSError):  # the terminal may have been closed
        width = os.get_terminal_size(sys.stderr.fileno()).columns or 80
        print(_CLEAR_LINE + printable(line)[: width - 1], end="", file=sys.stderr, flush=True)
    return line
