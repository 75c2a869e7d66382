"""The operator's keys."""

import os
import select
import termios
import tty
from contextlib import suppress
from enum import Enum
from typing import Any, Self


class Key(Enum):
    STOP = " "
    GO = "\n"
    SUCCESS = "s"
    FAILURE = "f"
    REDO = "r"
    TAKE_OVER = "t"
    PARK = "p"


LEGEND = (
    "Keys: space stops, Enter goes on, s success, f failure, r redo, t take over, p park and leave."
)


class Keyboard:
    """Keys from a terminal as they are pressed, or from a pipe."""

    def __init__(self, descriptor: int) -> None:
        self.attended = True  # until the input ends
        self._descriptor = descriptor
        self._terminal_mode: list[Any] | None = None

    def __enter__(self) -> Self:
        if os.isatty(self._descriptor):
            if _in_background(self._descriptor):  # touching the terminal would suspend us
                self.attended = False
                return self
            self._terminal_mode = tty.setcbreak(self._descriptor)
            mode = termios.tcgetattr(self._descriptor)
            # Ctrl-S would block the next message, and the control loop with it.
            mode[tty.IFLAG] &= ~termios.IXON
            termios.tcsetattr(self._descriptor, termios.TCSANOW, mode)
        return self

    def __exit__(self, *_: object) -> None:
        if self._terminal_mode is not None:
            with suppress(termios.error):  # the terminal may have been closed
                termios.tcsetattr(self._descriptor, termios.TCSANOW, self._terminal_mode)

    def pressed(self) -> set[Key]:
        """The keys pressed since the last call. It never waits."""
        try:
            if not (self.attended and select.select([self._descriptor], [], [], 0)[0]):
                return set()
            typed = os.read(self._descriptor, 4096)
        except OSError:
            typed = b""
        self.attended = bool(typed)
        text = typed.decode(errors="ignore").lower().replace("\r", "\n")
        return {key for key in Key if key.value in text}


def _in_background(terminal: int) -> bool:
    try:
        return os.tcgetpgrp(terminal) != os.getpgrp()
    except OSError:  # not the controlling terminal, so job control does not apply
        return False
