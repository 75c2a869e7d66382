"""The operator's keys, at the terminal and on the console's pages."""

import math
import os
import re
import select
import termios
import time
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
    NEXT = "n"
    FINISH = "q"


LEGEND = (
    "Keys: space stops, Enter goes on, t takes over, p parks and leaves. To end an episode: right "
    "arrow keeps it, left arrow discards it, s success, f failure, Escape keeps it and leaves."
)

_ESCAPE = "\x1b"
# As in lerobot-record. A terminal sends an arrow in either of two forms.
_MEANINGS = {key.value: key for key in Key} | {"\r": Key.GO, _ESCAPE: Key.FINISH}
_MEANINGS |= {f"{_ESCAPE}{form}C": Key.NEXT for form in "[O"}
_MEANINGS |= {f"{_ESCAPE}{form}D": Key.REDO for form in "[O"}
# Taken whole, since End sends an F and F1 a P.
_KEYSTROKE = re.compile(r"\x1b(?:\[[0-9;]*|O)[A-Za-z~]|.", re.DOTALL)
_UNFINISHED = re.compile(r"\x1b(?:\[[0-9;]*|O)?\Z")


class Keyboard:
    """Keys from a terminal as they are pressed, or from a pipe."""

    def __init__(self, descriptor: int) -> None:
        self.attended = True  # until the input ends
        self._descriptor = descriptor
        self._terminal_mode: list[Any] | None = None
        self._unfinished = ""  # Escape, unless the rest of an arrow follows by the next call

    def __enter__(self) -> Self:
        if os.isatty(self._descriptor):
            if _in_background(self._descriptor):  # touching the terminal would suspend us
                self.attended = False
                return self
            self._terminal_mode = tty.setcbreak(self._descriptor)
            mode = termios.tcgetattr(self._descriptor)
            # Ctrl-S would stop the screen, which says who is driving.
            mode[tty.IFLAG] &= ~termios.IXON
            termios.tcsetattr(self._descriptor, termios.TCSANOW, mode)
        return self

    def __exit__(self, *_: object) -> None:
        if self._terminal_mode is not None:
            with suppress(termios.error):  # the terminal may have been closed
                termios.tcsetattr(self._descriptor, termios.TCSANOW, self._terminal_mode)

    def pressed(self) -> set[Key]:
        """The keys pressed since the last call. It never waits."""
        typed = self._read()
        text, self._unfinished = self._unfinished + typed, ""
        if typed and (start := _UNFINISHED.search(text)):
            text, self._unfinished = text[: start.start()], start[0]
        strokes = [s.lower() if len(s) == 1 else s for s in _KEYSTROKE.findall(text)]
        return {_MEANINGS[stroke] for stroke in strokes if stroke in _MEANINGS}

    def _read(self) -> str:
        try:
            if not (self.attended and select.select([self._descriptor], [], [], 0)[0]):
                return ""
            typed = os.read(self._descriptor, 4096)
        except OSError:
            typed = b""
        self.attended = bool(typed)
        return typed.decode(errors="ignore")


class ConsoleKeys:
    """The buttons of the console's pages, through a pipe from its server.

    Each line is a page's number, and then a key's name, `HERE` or `GONE`.
    """

    HERE, GONE = "HERE", "GONE"

    def __init__(self, descriptor: int, timeout: float) -> None:
        """A page counts as lost after `timeout` seconds without a line."""
        os.set_blocking(descriptor, False)
        self.attended = True  # until the server ends
        self._descriptor, self._timeout = descriptor, timeout
        self._unfinished = ""
        self._last_heard: dict[str, float] = {}

    def pressed(self) -> dict[Key, str]:
        """The keys pressed since the last call, each with its page. It never waits."""
        try:
            sent = os.read(self._descriptor, 1 << 16)
        except BlockingIOError:
            return {}
        self.attended = bool(sent)
        *lines, self._unfinished = (self._unfinished + sent.decode()).split("\n")
        keys = {}
        for page, word in map(str.split, lines):
            self._last_heard[page] = time.monotonic()
            if word == self.GONE:
                del self._last_heard[page]
            elif word != self.HERE:
                keys[Key[word]] = page
        return keys

    def is_connected(self, page: str) -> bool:
        silence = time.monotonic() - self._last_heard.get(page, -math.inf)
        return self.attended and silence <= self._timeout


def _in_background(terminal: int) -> bool:
    try:
        return os.tcgetpgrp(terminal) != os.getpgrp()
    except OSError:  # not the controlling terminal, so job control does not apply
        return False
