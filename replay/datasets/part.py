"""One data file of a v3.0 dataset being written, with one video for each camera."""

from contextlib import ExitStack
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from av.video.frame import PictureType

from replay.datasets.columns import stored_rate
from replay.datasets.extras import encode_png
from replay.datasets.metadata import V3_DATA_PATH, V3_VIDEO_PATH
from robots.spec import Arrays, Feature, RobotSpec

FILES_PER_CHUNK = 1000
MOST_BYTES = 100 << 20
# LeRobot looks for a frame within 0.1 ms of a float32 time, which fails in long videos.
MOST_VIDEO_SECONDS = 300
# Every second frame is a key frame, as in LeRobot, so that any frame decodes quickly.
_ENCODING = {"crf": "18", "g": "2", "bf": "0", "preset": "veryfast"}
_PICTURE = pa.struct([("bytes", pa.binary()), ("path", pa.string())])


def is_video(feature: Feature) -> bool:
    """Pictures that are not RGB go in the data files as PNG."""
    return feature.is_image and feature.shape[2] == 3


def pixel_format(feature: Feature) -> str:
    """The one that browsers play, unless an odd size rules it out."""
    return "yuv444p" if feature.shape[0] % 2 or feature.shape[1] % 2 else "yuv420p"


class Part:
    def __init__(self, folder: Path, spec: RobotSpec, number: int) -> None:
        self.number = number
        self._folder, self._spec, self._fps = folder, spec, stored_rate(spec)
        chunk, file = divmod(number, FILES_PER_CHUNK)
        self._place = {"chunk_index": chunk, "file_index": file}
        self._open_files = ExitStack()
        self._data: pq.ParquetWriter | None = None
        self._videos: dict[str, _Video] = {}
        self._frames = self._bytes = 0

    @property
    def is_full(self) -> bool:
        long = bool(self._videos) and self._frames / self._fps >= MOST_VIDEO_SECONDS
        return long or self._bytes >= MOST_BYTES

    def add(self, columns: Arrays) -> dict[str, float]:
        """Append one episode, and say where it went as `meta/episodes` does."""
        filmed = [key for key, feature in self._spec.observations.items() if is_video(feature)]
        table = pa.table({k: _column(values) for k, values in columns.items() if k not in filmed})
        if self._data is None:
            self._data = pq.ParquetWriter(self._path(V3_DATA_PATH), table.schema)
            self._open_files.callback(self._data.close)
            for key in filmed:
                path = self._path(V3_VIDEO_PATH, key)
                self._videos[key] = _Video(path, self._spec.observations[key], self._fps)
                self._open_files.callback(self._videos[key].close)
        self._data.write_table(table, row_group_size=len(table))
        start, end = self._frames, self._frames + len(table)
        span = {"from_timestamp": start / self._fps, "to_timestamp": end / self._fps}
        where: dict[str, float] = {f"data/{name}": value for name, value in self._place.items()}
        for key, video in self._videos.items():
            video.add(columns[key], start)
            where |= {f"videos/{key}/{name}": value for name, value in (self._place | span).items()}
        self._frames, self._bytes = end, self._bytes + table.nbytes
        return where

    def close(self) -> None:
        self._open_files.close()

    def _path(self, template: str, video_key: str = "") -> Path:
        path = self._folder / template.format(video_key=video_key, **self._place)
        path.parent.mkdir(parents=True, exist_ok=True)
        return path


class _Video:
    def __init__(self, path: Path, feature: Feature, fps: float) -> None:
        self._container = av.open(str(path), "w")
        rate = Fraction(fps).limit_denominator(10_000)
        self._stream = self._container.add_stream("h264", rate=rate, options=_ENCODING)
        self._stream.height, self._stream.width = feature.shape[:2]
        self._stream.pix_fmt = pixel_format(feature)
        self._stream.thread_count = 2  # the bytes depend on it, so the machine must not choose

    def add(self, pictures: np.ndarray, start: int) -> None:
        for number, picture in enumerate(pictures, start):
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(picture), format="rgb24")
            frame.pts = number
            frame.pict_type = PictureType.I if number == start else PictureType.NONE
            self._container.mux(self._stream.encode(frame))

    def close(self) -> None:
        with self._container:
            self._container.mux(self._stream.encode(None))


def _column(values: np.ndarray) -> pa.Array:
    if values.ndim == 4:
        return pa.array([{"bytes": encode_png(picture)} for picture in values], _PICTURE)
    flat = pa.array(values.ravel())
    # LeRobot stores a feature of shape [1] as a scalar.
    return (
        flat
        if len(flat) == len(values)
        else pa.FixedSizeListArray.from_arrays(flat, values.shape[1])
    )
