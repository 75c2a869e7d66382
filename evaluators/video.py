"""Episodes filmed for people to watch, as H.264 in mp4."""

import io
import math
from collections.abc import Sequence
from fractions import Fraction
from typing import Any

import numpy as np

from robots.episodes import Episodes

_MOST_FPS = 30
_LONGEST_SECONDS = 20  # of an episode: drawing a frame in software can take 100 ms
_MARGIN, _LEAST_HEIGHT = 8, 200  # pixels
_REORDERED_FRAMES = 2  # x264 decodes a frame at most this far ahead of showing it


class VideoRecorder:
    """Films one row of a batch of robots, beginning with the robot as it is now.

    A failure to draw is kept in `error`: it must not cost the score.
    """

    def __init__(self, episodes: Episodes, row: int, inputs: Sequence[str] = ()) -> None:
        """The cameras among the policy's `inputs` are inset."""
        self.error: str | None = None
        self._episodes, self._row, spec = episodes, row, episodes.robot.spec
        self._cameras = [key for key in inputs if spec.observations[key].is_image]
        fps = spec.fps or _MOST_FPS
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
                views = [self._episodes.observation[key][self._row] for key in self._cameras]
                self._encode(_with_insets(self._episodes.robot.render(self._row), views))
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


def _with_insets(picture: np.ndarray, views: Sequence[np.ndarray]) -> np.ndarray:
    """Down the right edge, pixel for pixel, as many as fit."""
    picture, (height, width), top = picture.copy(), picture.shape[:2], _MARGIN
    for view in views if height >= _LEAST_HEIGHT else ():
        scale = min(height / view.shape[0], width / view.shape[1]) / 3.75
        rows, columns = (
            (np.arange(int(side * scale)) / scale).astype(int) for side in view.shape[:2]
        )
        inset = np.pad(view[rows][:, columns, :3], ((2, 2), (2, 2), (0, 0)), constant_values=255)
        if top + len(inset) <= height and inset.shape[2] != 2:
            picture[top : top + len(inset), -_MARGIN - inset.shape[1] : -_MARGIN] = inset
            top += len(inset) + _MARGIN
    return picture


def joined(videos: Sequence[bytes]) -> bytes | None:
    """Videos of one robot, one after the other. Their frames are not encoded again."""
    if len(videos) < 2:
        return videos[0] if videos else None
    import av

    file, stream, end = io.BytesIO(), None, 0
    with av.open(file, "w", format="mp4") as target:
        for video in videos:
            with av.open(io.BytesIO(video), "r") as source:
                stream = stream or target.add_stream_from_template(source.streams.video[0])
                start = end
                for packet in source.demux():
                    if packet.pts is not None and packet.duration:  # the last one is empty
                        packet.pts += start
                        packet.dts = end - _REORDERED_FRAMES * packet.duration
                        end += packet.duration
                        packet.stream = stream
                        target.mux(packet)
    return file.getvalue()
