"""A LeRobot camera, `type: scene`, whose frames cost an encoder about what real ones do.

It pans over a scene with detail at several scales, and adds other sensor noise to each frame.
"""

import itertools
import math
import threading
import time
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from lerobot.cameras import Camera, CameraConfig

_MARGIN = 120  # pixels that the view moves over
_DETAIL = {100: 40, 20: 15, 4: 8}  # a blob's size in pixels, and its contrast
_NOISE = 3  # the standard deviation, of 255


@CameraConfig.register_subclass("scene")
@dataclass
class SceneCameraConfig(CameraConfig):
    seed: int = 0


class SceneCamera(Camera):
    """A thread makes the frames, as one reads them in LeRobot's own cameras."""

    def __init__(self, config: Any) -> None:
        super().__init__(config)
        self._config, self._running = config, False
        rng, size = np.random.default_rng(config.seed), max(config.width, config.height) + _MARGIN
        layers = [
            cv2.resize(rng.normal(0, contrast, (size // blob + 2,) * 2 + (3,)), (size, size))
            for blob, contrast in _DETAIL.items()
        ]
        self._scene = np.clip(np.sum(layers, axis=0) + 128, 20, 235).astype(np.uint8)
        self._noise = rng.normal(0, _NOISE, (size, size, 3)).round().astype(np.int8).view(np.uint8)
        self._rng = rng
        self._frame = self._draw(0)

    @property
    def is_connected(self) -> bool:
        return self._running

    @staticmethod
    def find_cameras() -> list[dict[str, Any]]:
        return []

    def connect(self, warmup: bool = True) -> None:
        self._running = True
        threading.Thread(target=self._run, daemon=True).start()

    def disconnect(self) -> None:
        self._running = False

    def read(self, *_: Any, **__: Any) -> np.ndarray:
        return self._frame

    async_read = read_latest = read

    def _run(self) -> None:
        start = time.monotonic()
        for number in itertools.takewhile(lambda _: self._running, itertools.count(1)):
            time.sleep(max(0, start + number / self._config.fps - time.monotonic()))
            self._frame = self._draw(number / self._config.fps)

    def _draw(self, seconds: float) -> np.ndarray:
        def view(picture: np.ndarray, top: int, left: int) -> np.ndarray:
            return picture[top : top + self._config.height, left : left + self._config.width]

        top, left = (round(_MARGIN * (1 + math.sin(seconds * rate)) / 2) for rate in (0.9, 1.4))
        return view(self._scene, top, left) + view(
            self._noise, *self._rng.integers(_MARGIN, size=2)
        )
