"""One robot's episode as an mp4 in memory."""

import io
import math
from fractions import Fraction
from typing import Any

import numpy as np

from robots.robot import Robot

_MOST_FPS = 30
_LONGEST_SECONDS = 20  # drawing a frame in software can take 100 ms


class VideoRecorder:
    """Begins with the robot as it is now.

    A failure to draw is kept in `error`: it must not cost the score.
    """

    def __init__(self, robot: Robot) -> None:
        self.error: str | None = None
        self._robot = robot
        fps = robot.spec.fps or _MOST_FPS
        self._stride = math.ceil(fps / _MOST_FPS - 1e-6)
        self._rate = Fraction(fps / self._stride).limit_denominator(100)
        self._steps = 0
        self._file = io.BytesIO()
        self._stream: Any = None
        self.capture()

    def capture(self) -> None:
        """Call after each step."""
        frame, skipped = divmod(self._steps, self._stride)
        self._steps += 1
        if not (self.error or skipped or frame >= _LONGEST_SECONDS * self._rate):
            try:
                self._encode(self._robot.render(0))
            except Exception as error:
                self.error = str(error) or type(error).__name__

    def finish(self) -> bytes | None:
        if self.error:
            return None
        self._stream.container.mux(self._stream.encode())
        self._stream.container.close()
        return self._file.getvalue()

    def _encode(self, image: np.ndarray) -> None:
        import av

        height, width = (side // 2 * 2 for side in image.shape[:2])  # H.264 wants even sides
        if self._stream is None:
            container = av.open(self._file, "w", format="mp4")
            self._stream = container.add_stream("libx264", self._rate, {"preset": "veryfast"})
            self._stream.height, self._stream.width = height, width
        frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(image[:height, :width]), "rgb24")
        self._stream.container.mux(self._stream.encode(frame))
