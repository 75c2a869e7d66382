"""The person beside the robot: their keys, their teleoperator and their Ctrl-C."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager

from robots.hardware.health import Fault
from robots.hardware.keys import Key, Keyboard
from robots.hardware.teleop import Teleoperator


class Operator:
    def __init__(self, keyboard: Keyboard, teleoperator: Teleoperator | None = None) -> None:
        self.keyboard, self.teleoperator = keyboard, teleoperator
        self.signals: list[int] = []
        self._pressed: set[Key] = set()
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
    def in_control(self) -> bool:
        return self.teleoperator is not None and (self._took_over or self.teleoperator.engaged)

    @property
    def wants_to_leave(self) -> bool:
        """Ctrl-C or SIGTERM has come. A closed terminal is no orderly exit."""
        return bool(self.signals) and signal.SIGHUP not in self.signals

    def listen(self, teleoperator: bool) -> None:
        """Take in what was pressed. The stop key outranks whatever came with it."""
        self._pressed |= self.keyboard.pressed()
        if Key.STOP in self._pressed:
            self.forget()
            raise Fault("the stop key")
        if teleoperator and self.teleoperator:
            self._pressed |= self.teleoperator.poll()
        self._took_over ^= self.has_pressed(Key.TAKE_OVER)

    def has_pressed(self, key: Key) -> bool:
        """True once for each press."""
        pressed = key in self._pressed
        self._pressed.discard(key)
        return pressed

    def forget(self) -> None:
        """A key means something only for what was going on when it was pressed."""
        self._pressed.clear()
        self._took_over = False
