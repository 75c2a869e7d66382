"""The videos of the episode under way, encoded frame by frame."""

import io
from collections.abc import Buffer, Callable
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO, cast

import numpy as np

from replay.video import LIVE, LOSSLESS, VideoWriter
from robots.spec import Arrays, RobotSpec

# Runs a call that writes to the disk, again and again until the disk takes it.
type Insist = Callable[[Callable[[], Any]], Any]

_MOST_LOSSLESS_PIXELS = 128 * 128


def scratch_videos(folder: Path, attachment: str) -> list[Path]:
    """Those of that attachment's episode under way. Without their ends, they cannot be read."""
    return sorted(folder.glob(f".{attachment}.*.mp4"))


class Footage:
    """Nothing is opened until the first frames come."""

    def __init__(
        self, folder: Path, attachment: str, spec: RobotSpec, exact: bool, insist: Insist
    ) -> None:
        """`exact` keeps small frames as the policy saw them, in a form that no dataset takes."""
        self._folder, self._attachment, self._spec = folder, attachment, spec
        self._exact, self._insist = exact, insist
        self._paths: dict[str, Path] = {}
        self._writers: dict[str, VideoWriter] = {}
        self._open_files = ExitStack()
        self.error: Exception | None = None  # that spoilt it

    def add(self, frames: Arrays) -> None:
        if self.error:
            return
        try:
            for key, frame in frames.items():
                self._writer(key, frame).add(frame)
        except Exception as error:
            self.error = error

    def finish(self) -> dict[str, Path]:
        """Each camera's file, whole."""
        self._open_files.close()
        if self.error:
            raise self.error
        return self._paths

    def remove(self) -> None:
        with suppress(Exception):  # nobody will read them
            self._open_files.close()
        for path in self._paths.values():
            with suppress(OSError):
                path.unlink()

    def _writer(self, key: str, frame: np.ndarray) -> VideoWriter:
        feature = self._spec.observations[key]
        if frame.shape != feature.shape:  # the encoder would stretch it
            raise ValueError(f"{key} gives {list(frame.shape)}, not {list(feature.shape)}")
        if key not in self._writers:
            path = self._folder / f".{self._attachment}.{len(self._paths)}.mp4"
            self._paths[key] = path
            file = self._insist(partial(_InsistentFile, path, self._insist))
            self._open_files.enter_context(file)
            small = frame.shape[0] * frame.shape[1] <= _MOST_LOSSLESS_PIXELS
            encoding = LOSSLESS if self._exact and small else LIVE
            assert self._spec.fps
            self._writers[key] = VideoWriter(
                cast(BinaryIO, file), feature, self._spec.fps, encoding
            )
            self._open_files.callback(self._writers[key].close)
        return self._writers[key]


class _InsistentFile(io.FileIO):
    """FFmpeg gives a file up at its first error, and a full disk may yet be cleared."""

    def __init__(self, path: Path, insist: Insist) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.unlink(missing_ok=True)  # it may be another name for a video that was saved
        super().__init__(path, "w")
        self._insist = insist

    def write(self, data: Buffer) -> int:
        left = whole = memoryview(data)
        while left:
            left = left[self._insist(partial(super().write, left)) :]
        return len(whole)
