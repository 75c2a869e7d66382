"""A virtual arm's camera, as LeRobot's robots take one."""

import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from lerobot.cameras import Camera, CameraConfig

from robots.virtual_arm.shared import FRAME, Film

_FIRST_FRAME_MS = 30_000


@CameraConfig.register_subclass("virtual")
@dataclass(kw_only=True)
class VirtualCameraConfig(CameraConfig):
    folder: Path
    name: str


class VirtualCamera(Camera):
    def __init__(self, config: VirtualCameraConfig) -> None:
        super().__init__(config)
        self._config = config
        self._film: Film | None = None
        self._number, self._frame = 0, np.empty(0, np.uint8)

    @property
    def is_connected(self) -> bool:
        return self._film is not None

    @staticmethod
    def find_cameras() -> list[dict[str, Any]]:
        return []

    def connect(self, warmup: bool = True) -> None:
        if (self.height or 1) % FRAME[0] or (self.width or 1) * FRAME[0] != (
            self.height or 0
        ) * FRAME[1]:
            raise ConnectionError(f"Its size must be a multiple of {FRAME[1]}x{FRAME[0]}.")
        self._film = Film(self._config.folder, self._config.name)
        self._number = self._film.count
        self.async_read(_FIRST_FRAME_MS)

    def disconnect(self) -> None:
        self._film = None

    def read(self) -> np.ndarray:
        return self.async_read(1000)

    def async_read(self, timeout_ms: float = 200) -> np.ndarray:
        """The next frame."""
        deadline = time.monotonic() + timeout_ms / 1000
        while self._open_film().count == self._number:
            if time.monotonic() > deadline:
                raise TimeoutError(f"No frame came within {timeout_ms:g} ms.")
            time.sleep(0.002)
        return self.read_latest(_FIRST_FRAME_MS)

    def read_latest(self, max_age_ms: int = 500) -> np.ndarray:
        film = self._open_film()
        if (number := film.count) != self._number:
            scale = (self.height or 0) // FRAME[0]
            self._number, self._frame = number, film.frame(number).repeat(scale, 1).repeat(scale, 0)
        if (age := 1000 * film.age(number)) > max_age_ms:
            raise TimeoutError(f"The latest frame is {age:.0f} ms old.")
        return self._frame

    def _open_film(self) -> Film:
        if self._film is None:
            raise ConnectionError(f"The camera {self._config.name} is not connected.")
        return self._film
