"""Cameras whose failure leaves the joints readable, and which come back when plugged in again."""

import logging
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np

log = logging.getLogger(__name__)

_REOPEN_SECONDS = 1.0  # of failure before each try


class WatchedCamera:
    """Stands in for a camera inside LeRobot's robot.

    That robot refuses to be read or driven while a camera raises or is disconnected, and a frozen
    arm needs both. So this one repeats its last frame instead, and notes the `trouble`.
    """

    def __init__(self, name: str, camera: Any, max_age: float) -> None:
        self._name, self._camera, self._max_age_ms = name, camera, round(1000 * max_age)
        size = (camera.height or 1, camera.width or 1)
        self._frames = {
            "colour": np.zeros((*size, 3), np.uint8),
            "depth": np.zeros((*size, 1), np.uint16),
        }
        self._troubles: dict[str, str] = {}
        self._failing_since = 0.0
        self._opener: threading.Thread | None = None
        self.is_connected = False

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """The robot asks `isinstance` whether a camera gives depth."""
        return type(self._camera)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._camera, name)

    @property
    def trouble(self) -> str | None:
        return next(iter(self._troubles.values()), None)

    def connect(self, *arguments: Any, **options: Any) -> None:
        self._camera.connect(*arguments, **options)
        self.is_connected = True

    def disconnect(self) -> None:
        self.is_connected = False
        if self._opener:
            self._opener.join(5)
        with suppress(Exception):  # it may be the very thing that failed
            self._camera.disconnect()

    def read_latest(self, *_: Any, **__: Any) -> np.ndarray:
        return self._read("colour", self._camera.read_latest)

    def read_latest_depth(self, *_: Any, **__: Any) -> np.ndarray:
        return self._read("depth", self._camera.read_latest_depth)

    def _read(self, kind: str, read: Callable[..., np.ndarray]) -> np.ndarray:
        if self._opener and self._opener.is_alive():
            return self._frames[kind]
        try:
            self._frames[kind] = read(max_age_ms=self._max_age_ms)
        except Exception as error:
            if not self._troubles:
                self._failing_since = time.monotonic()
            self._troubles[kind] = str(error)
            if time.monotonic() - self._failing_since > _REOPEN_SECONDS:
                # Opening takes seconds, which the control loop does not have.
                self._opener = threading.Thread(target=self._reopen, name="camera", daemon=True)
                self._opener.start()
        else:
            if self._troubles.pop(kind, None) and not self._troubles:
                log.info("The camera %s is back.", self._name)
        return self._frames[kind]

    def _reopen(self) -> None:
        with suppress(Exception):
            self._camera.disconnect()
        with suppress(Exception):  # the next reading tells
            self._camera.connect()
        self._failing_since = time.monotonic()
