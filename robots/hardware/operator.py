"""The person beside the robot: their keys, their teleoperator and their Ctrl-C."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NoReturn

from robots.hardware.health import Fault
from robots.hardware.keys import ConsoleKeys, Key, Keyboard
from robots.hardware.teleop import Teleoperator


class Operator:
    def __init__(
        self,
        keyboard: Keyboard,
        teleoperator: Teleoperator | None = None,
        console: ConsoleKeys | None = None,
    ) -> None:
        self.keyboard, self.teleoperator, self.console = keyboard, teleoperator, console
        self.signals: list[int] = []
        self.starting_page: str | None = None  # of the console, if that set the robot moving
        self._pressed: set[Key] = set()
        self._pages: dict[Key, str] = {}  # of those that came from the console
        self._took_over = False

    @contextmanager
    def hearing_signals(self) -> Iterator[None]:
        """Note signals instead of dying of them, so that the control loop can answer."""
        numbers = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
        before = [signal.signal(n, lambda number, _: self.signals.append(number)) for n in numbers]
        try:
            yield
        finally:
            for number, handler in zip(numbers, before, strict=True):
                signal.signal(number, handler)

    @property
    def is_reachable(self) -> bool:
        """Whether a key can still come."""
        return self.keyboard.attended or bool(self.console and self.console.attended)

    @property
    def in_control(self) -> bool:
        return self.teleoperator is not None and (self._took_over or self.teleoperator.engaged)

    @property
    def wants_to_leave(self) -> bool:
        """Ctrl-C or SIGTERM has come. A closed terminal is no orderly exit."""
        return bool(self.signals) and signal.SIGHUP not in self.signals

    def listen(self, teleoperator: bool) -> None:
        """Take in what was pressed. The stop key outranks whatever came with it."""
        self._pages |= self.console.pressed() if self.console else {}
        self._pressed |= self.keyboard.pressed() | self._pages.keys()
        if Key.STOP in self._pressed:
            self._halt("the console's stop button" if Key.STOP in self._pages else "the stop key")
        page = self.starting_page
        if self.console and page and not self.console.is_connected(page):
            self._halt("the console that started it has lost its connection")
        if teleoperator and self.teleoperator:
            self._pressed |= self.teleoperator.poll()
        self._took_over ^= self.has_pressed(Key.TAKE_OVER)

    def has_pressed(self, key: Key) -> bool:
        """True once for each press."""
        pressed = key in self._pressed
        self._pressed.discard(key)
        self._pages.pop(key, None)
        return pressed

    def starts_with(self, key: Key) -> bool:
        """`has_pressed`, where that sets the robot moving. A page must then stay connected."""
        if key in self._pressed:
            self.starting_page = self._pages.get(key)
        return self.has_pressed(key)

    def forget(self) -> None:
        """A key means something only for what was going on when it was pressed."""
        self._pressed.clear()
        self._pages.clear()
        self._took_over = False

    def _halt(self, cause: str) -> NoReturn:
        self.forget()
        self.starting_page = None
        raise Fault(cause)
