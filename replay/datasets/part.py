"""One data file of a v3.0 dataset being written, with one video for each camera."""

from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from replay.datasets.columns import stored_rate
from replay.datasets.extras import encode_png
from replay.datasets.metadata import V3_DATA_PATH, V3_VIDEO_PATH
from replay.durable import link_or_copy
from replay.video import VideoWriter, is_video
from robots.spec import Arrays, RobotSpec

FILES_PER_CHUNK = 1000
MOST_BYTES = 100 << 20
# LeRobot looks for a frame within 0.1 ms of a float32 time, which fails in long videos.
MOST_VIDEO_SECONDS = 300
_PICTURE = pa.struct([("bytes", pa.binary()), ("path", pa.string())])


class Part:
    def __init__(self, folder: Path, spec: RobotSpec, chunk: int, file: int) -> None:
        self._folder, self._spec, self._fps = folder, spec, stored_rate(spec)
        self.place = (chunk + 1, 0) if file >= FILES_PER_CHUNK else (chunk, file)
        self._place = dict(zip(("chunk_index", "file_index"), self.place, strict=True))
        self._open_files = ExitStack()
        self._data: pq.ParquetWriter | None = None
        self._videos: dict[str, VideoWriter] = {}
        self._frames = self._bytes = 0
        self._sealed = False

    def has_room(self, encoded: bool) -> bool:
        """For one more episode. One whose videos are `encoded` already needs a part to itself."""
        if encoded or self._sealed:
            return not self._frames
        long = bool(self._videos) and self._frames / self._fps >= MOST_VIDEO_SECONDS
        return not long and self._bytes < MOST_BYTES

    def add(self, columns: Arrays, encoded: Mapping[str, Path]) -> dict[str, float]:
        """Append one episode, and say where it went as `meta/episodes` does."""
        filmed = [key for key, feature in self._spec.observations.items() if is_video(feature)]
        table = pa.table({k: _column(values) for k, values in columns.items() if k not in filmed})
        if self._data is None:
            self._data = pq.ParquetWriter(self._path(V3_DATA_PATH), table.schema)
            self._open_files.callback(self._data.close)
            for key in filmed:
                self._begin_video(key, encoded.get(key))
        self._data.write_table(table, row_group_size=len(table))
        for key, video in self._videos.items():
            for step, picture in enumerate(columns[key]):
                video.add(picture, key_frame=step == 0)
        start, end = self._frames, self._frames + len(table)
        span = {"from_timestamp": start / self._fps, "to_timestamp": end / self._fps}
        where: dict[str, float] = {f"data/{name}": value for name, value in self._place.items()}
        for key in filmed:
            where |= {f"videos/{key}/{name}": value for name, value in (self._place | span).items()}
        self._frames, self._bytes = end, self._bytes + table.nbytes
        return where

    def close(self) -> None:
        self._open_files.close()

    def _begin_video(self, key: str, encoded: Path | None) -> None:
        path = self._path(V3_VIDEO_PATH, key)
        if encoded:
            link_or_copy(encoded, path)
            self._sealed = True
        else:
            self._videos[key] = VideoWriter(str(path), self._spec.observations[key], self._fps)
            self._open_files.callback(self._videos[key].close)

    def _path(self, template: str, video_key: str = "") -> Path:
        path = self._folder / template.format(video_key=video_key, **self._place)
        path.parent.mkdir(parents=True, exist_ok=True)
        return path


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
