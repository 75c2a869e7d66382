"""The pictures of one camera in one episode, decoded only when asked for."""

import io
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Self

import av
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from PIL import Image

from greenroom_link.frames import fit_frames
from replay.datasets.rows import unreadable
from replay.journal import EpisodeJournal
from robots.errors import InputError
from robots.spec import Feature

# A step, and a call that gives its picture: uint8 [height, width, channels].
type Picture = tuple[int, Callable[[], np.ndarray]]


class DeepPictureError(InputError):
    """A picture has more than 8 bits a channel, as a depth map has."""


class Clip(ABC):
    @abstractmethod
    def pictures(self, steps: Sequence[int]) -> Iterator[Picture]:
        """Those of `steps`, which ascend, and any others that had to be read on the way."""

    def read(self, steps: Sequence[int]) -> np.ndarray:
        wanted = set(steps)
        found = {step: load() for step, load in self.pictures(sorted(wanted)) if step in wanted}
        return np.stack([found[step] for step in steps])

    def shapes(self, length: int) -> set[tuple[int, ...]]:
        """Of all its `length` pictures, by decoding them. Raises InputError if one is damaged."""
        return {load().shape for _, load in self.pictures(range(length))}


@dataclass(frozen=True)
class CameraClips:
    """One camera over a whole dataset."""

    feature: Feature
    clips: Sequence[Clip]  # by episode
    finals: Sequence[Clip | None]  # by episode: its final observation, as a clip of one step
    findings: tuple[str, ...] = ()

    def fitted(self, shape: tuple[int, ...]) -> Self:
        return replace(
            self,
            feature=replace(self.feature, shape=shape),
            clips=[FittedClip(clip, shape) for clip in self.clips],
            finals=[clip and FittedClip(clip, shape) for clip in self.finals],
        )


@dataclass(frozen=True, eq=False)
class FittedClip(Clip):
    """Cropped and averaged down, as an arm's frames are."""

    clip: Clip
    shape: tuple[int, ...]

    def pictures(self, steps: Sequence[int]) -> Iterator[Picture]:
        for step, load in self.clip.pictures(steps):
            yield step, partial(self._fitted, load)

    def _fitted(self, load: Callable[[], np.ndarray]) -> np.ndarray:
        return fit_frames(load(), self.shape)


class VideoFile:
    """An mp4 file, of which only the header is read until a frame is wanted."""

    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            with self._open() as container:
                stream = container.streams.video[0]
                self.size = (stream.height, stream.width)
                self.rate = float(stream.average_rate or stream.guessed_rate or 0)
                # An index at the front still counts the frames that are gone.
                self.is_cut_short = bool(stream.frames) and not _ends_whole(container)
                self.count = (not self.is_cut_short and stream.frames) or len(self._index[0])
        except (av.FFmpegError, OSError, IndexError) as error:
            raise unreadable(path, error) from None

    def frames(
        self, numbers: Sequence[int], strict: bool = False
    ) -> Iterator[tuple[int, av.VideoFrame]]:
        """The frames `numbers`, which ascend, and those between them and their key frames.

        With `strict`, damage that the decoder would paint over is an error too.
        """
        try:
            yield from self._decode(numbers, strict)
        except (av.FFmpegError, OSError, IndexError) as error:
            raise unreadable(self.path, error) from None

    def _open(self) -> av.container.InputContainer:
        # Naming the format keeps FFmpeg from following a playlist that poses as a video.
        return av.open(str(self.path), "r", format="mp4")

    @cached_property
    def _index(self) -> tuple[np.ndarray, np.ndarray]:
        """When each frame is shown, and the numbers of the key frames."""
        with self._open() as container:
            packets = sorted(
                (packet.pts, packet.is_keyframe)
                for packet in container.demux(video=0)
                if packet.pts is not None and not (packet.is_discard or packet.is_corrupt)
            )
        keys = [number for number, (_, is_key) in enumerate(packets) if is_key or not number]
        return np.array([time for time, _ in packets]), np.array(keys)

    def _decode(self, numbers: Sequence[int], strict: bool) -> Iterator[tuple[int, av.VideoFrame]]:
        times, keys = self._index
        if numbers[-1] >= len(times):
            raise IndexError(f"it ends after {len(times)} frames")
        with self._open() as container:
            stream = container.streams.video[0]
            stream.thread_count = 1  # clips are decoded side by side instead
            if strict:
                stream.codec_context.options = {"err_detect": "bitstream+buffer+explode"}
            decoded: Iterator[av.VideoFrame] = iter(())
            reached = -2
            for number in numbers:
                key = keys[np.searchsorted(keys, number, side="right") - 1]
                if key > reached + 1:
                    container.seek(int(times[key]), stream=stream)
                    decoded, reached = container.decode(stream), -1
                while reached < number:
                    frame = next(decoded, None)
                    if frame is None or frame.pts is None or frame.pts > times[number]:
                        raise IndexError(f"frame {number} does not decode")
                    reached = int(np.searchsorted(times, frame.pts))
                    yield reached, frame


@dataclass(frozen=True, eq=False)
class VideoClip(Clip):
    video: VideoFile
    numbers: np.ndarray  # [T] each step's frame in the file, never descending

    def pictures(self, steps: Sequence[int]) -> Iterator[Picture]:
        for number, frame in self.video.frames(self.numbers[list(steps)].tolist()):
            for step in range(*np.searchsorted(self.numbers, [number, number + 1])):
                yield step, partial(_to_rgb, frame)

    def shapes(self, length: int) -> set[tuple[int, ...]]:
        frames = self.video.frames(self.numbers[:length].tolist(), strict=True)
        return {(frame.height, frame.width, 3) for _, frame in frames}


@dataclass(frozen=True, eq=False)
class ParquetClip(Clip):
    """PNG or JPEG files in a column, each as its bytes or as a path from `folder`."""

    folder: Path
    path: Path
    column: str
    rows: np.ndarray  # [T] each step's position in the file

    def pictures(self, steps: Sequence[int]) -> Iterator[Picture]:
        wanted = {int(self.rows[step]): step for step in steps}
        try:
            for row, cell in self._cells(sorted(wanted)):
                yield wanted[row], partial(self._decode, cell.as_py())
        except (OSError, pa.ArrowException) as error:
            raise unreadable(self.path, error) from None

    def _cells(self, rows: list[int]) -> Iterator[tuple[int, pa.Scalar]]:
        with pq.ParquetFile(self.path) as file:
            end = 0
            for group in range(file.num_row_groups):
                start, end = end, end + file.metadata.row_group(group).num_rows
                inside = [row for row in rows if start <= row < end]
                if inside:
                    cells = file.read_row_group(group, [self.column], use_threads=False)[0]
                    yield from ((row, cells[row - start]) for row in inside)

    def _decode(self, cell: dict | bytes | str) -> np.ndarray:
        try:
            stored = (cell.get("bytes") or cell["path"]) if isinstance(cell, dict) else cell
            source = io.BytesIO(stored) if isinstance(stored, bytes) else self.folder / stored
            with Image.open(source) as image:
                plain = image.convert("RGB") if image.mode in ("P", "CMYK") else image
                pixels = np.atleast_3d(np.asarray(plain))
        except (OSError, TypeError, KeyError) as error:
            raise InputError(f"{self.path} has a bad picture in {self.column}: {error}.") from None
        if pixels.dtype != np.uint8:
            raise DeepPictureError(
                f"{self.path} has {pixels.dtype} pictures in {self.column}, not uint8."
            )
        return pixels


@dataclass(frozen=True, eq=False)
class JournalClip(Clip):
    journal: EpisodeJournal
    episode_id: str
    key: str
    final: bool = False

    def pictures(self, steps: Sequence[int]) -> Iterator[Picture]:
        episode = self.journal.read(self.episode_id)
        ending = episode.final_observation or {}
        images = ending[self.key][None] if self.final else episode.observations[self.key]
        for step, image in enumerate(images):
            yield step, image.copy  # a view would keep the whole episode in memory


def _ends_whole(container: av.container.InputContainer) -> bool:
    """Whether a video's last frames are there. Only they are read, and none is decoded."""
    stream = container.streams.video[0]
    container.seek((stream.start_time or 0) + (stream.duration or 0), stream=stream)
    last = [packet for packet in container.demux(stream) if packet.size]
    return bool(last) and not last[-1].is_corrupt


def _to_rgb(frame: av.VideoFrame) -> np.ndarray:
    return np.array(frame.to_ndarray(format="rgb24"), order="C")
