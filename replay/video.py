"""One camera's frames as H.264 in an mp4 file."""

import io
import os
from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import BinaryIO

import av
import numpy as np
from av.video.frame import PictureType

from robots.errors import InputError
from robots.spec import Feature

# Every second frame is a key frame, as in LeRobot, so that any frame decodes quickly.
_KEY_FRAMES = {"g": "2", "bf": "0"}
_HALF_THE_CORES = max(1, (os.cpu_count() or 1) // 2)


@dataclass(frozen=True)
class Encoding:
    codec: str
    options: dict[str, str]
    threads: int


# The bytes depend on the number of threads, so the machine must not choose it.
FINE = Encoding("h264", {"crf": "18", "preset": "veryfast"}, 2)
# Half the processor time of that, on at most half the cores: a robot's control loop needs its own.
LIVE = Encoding("h264", {"crf": "23", "preset": "superfast"}, min(4, _HALF_THE_CORES))
LOSSLESS = Encoding("libx264rgb", {"qp": "0", "preset": "ultrafast"}, 1)


def is_video(feature: Feature) -> bool:
    """Pictures that are not RGB cannot be."""
    return feature.is_image and feature.shape[2] == 3


def pixel_format(feature: Feature) -> str:
    """The one that browsers play, unless an odd size rules it out."""
    return "yuv444p" if feature.shape[0] % 2 or feature.shape[1] % 2 else "yuv420p"


class VideoWriter:
    """Encodes frames as they come. The file can be read only once it is closed."""

    def __init__(
        self, file: str | BinaryIO, feature: Feature, fps: float, encoding: Encoding = FINE
    ) -> None:
        self._container = av.open(file, "w", format="mp4")
        rate, options = Fraction(fps).limit_denominator(10_000), encoding.options | _KEY_FRAMES
        stream = self._container.add_stream(encoding.codec, rate=rate, options=options)
        assert isinstance(stream, av.VideoStream)
        stream.height, stream.width = feature.shape[:2]
        stream.pix_fmt = "rgb24" if encoding is LOSSLESS else pixel_format(feature)
        stream.thread_count = encoding.threads
        self._stream, self._count = stream, 0

    def add(self, picture: np.ndarray, key_frame: bool = False) -> None:
        frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(picture), format="rgb24")
        frame.pts = self._count
        frame.pict_type = PictureType.I if key_frame else PictureType.NONE
        self._container.mux(self._stream.encode(frame))
        self._count += 1

    def close(self) -> None:
        with self._container:
            self._container.mux(self._stream.encode(None))


def read_frames(video: Path | bytes, count: int) -> Iterator[np.ndarray]:
    """Its frames, `[height, width, 3]` each. Raises InputError unless there are just `count`."""
    source = io.BytesIO(video) if isinstance(video, bytes) else str(video)
    found, shapes = 0, set()
    try:
        with av.open(source, "r", format="mp4") as container:
            for found, frame in enumerate(container.decode(video=0), 1):
                shapes.add((frame.height, frame.width))
                if found > count or len(shapes) > 1:
                    raise InputError(f"a video does not hold {count} frames of one size")
                yield frame.to_ndarray(format="rgb24")
    except (av.FFmpegError, IndexError) as error:
        raise InputError(f"a video cannot be decoded: {error}") from error
    if found < count:
        raise InputError(f"a video holds {found} frames where {count} are wanted")
