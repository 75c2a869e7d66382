"""The console's pictures: live, from the twin and from saved episodes.

They are made in processes of low priority, which start when a page first asks for one.
"""

import asyncio
import io
import multiprocessing
import os
import threading
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import lru_cache
from multiprocessing.connection import Connection
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from PIL import Image

from replay.episode import Episode
from replay.journal import EpisodeJournal
from robots.spec import IMAGE_PREFIX, STATE

if TYPE_CHECKING:
    from greenroom.attach.aiming import TwinViews
    from replay.datasets.clips import VideoClip

type Pictures = tuple[dict[str, Any], dict[str, bytes]]  # facts, and a JPEG for each camera

_NICENESS = 10
_SMALL, _LARGEST = 128, (640, 640)  # pixels

_frames: Connection  # in a worker: to the hardware process
_twin: "TwinViews | None" = None


class PictureWorkers:
    def __init__(
        self, frames: Connection, robot: Mapping[str, Any], twin: Mapping[str, Any] | None
    ) -> None:
        self._robot, self._twin = robot, twin
        context = multiprocessing.get_context("spawn")
        # The twin has its own, since compiling its renderer would hold the live pictures up.
        self._camera_worker = ProcessPoolExecutor(1, context, _start_worker, (frames,))
        self._twin_worker = ProcessPoolExecutor(1, context, _start_worker, (frames,))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for worker in multiprocessing.active_children():
            worker.kill()
        self._camera_worker.shutdown()
        self._twin_worker.shutdown()

    async def live(self) -> Pictures:
        return await _made(self._camera_worker, _live)

    async def episode(self, journal: Path, episode_id: str, step: int) -> Pictures:
        return await _made(self._camera_worker, _episode_step, journal, episode_id, step)

    async def twin(self, positions: Sequence[float | None] | None) -> Pictures:
        if not (self._twin and positions) or None in positions:
            return {}, {}
        angles = np.array(positions) - [joint["model_zero"] for joint in self._robot["joints"]]
        sizes = {c["name"]: c["size"] for c in self._robot["cameras"] if c["aimed"]}
        return await _made(self._twin_worker, _twin_views, self._twin, angles, sizes)


async def _made(
    worker: ProcessPoolExecutor, make: Callable[..., Pictures], *arguments: Any
) -> Pictures:
    try:
        return await asyncio.wrap_future(worker.submit(make, *arguments))
    except Exception as error:  # the page says why, and its buttons go on working
        return {"error": f"No picture can be made: {error}"}, {}


def _start_worker(frames: Connection) -> None:
    global _frames
    _frames = frames
    os.nice(_NICENESS)
    threading.Thread(target=_end_with_the_server, daemon=True).start()


def _end_with_the_server() -> None:
    server = multiprocessing.parent_process()
    assert server
    server.join()
    os._exit(0)


def _live() -> Pictures:
    _frames.send(None)
    frames = {
        name: np.frombuffer(_frames.recv_bytes(), dtype).reshape(shape)
        for name, (shape, dtype) in _frames.recv().items()
    }
    return {}, {name: _jpeg(frame) for name, frame in frames.items()}


def _twin_views(
    scene: Mapping[str, Any], angles: np.ndarray, sizes: Mapping[str, tuple[int, int]]
) -> Pictures:
    from greenroom.attach.aiming import TwinViews  # loads MuJoCo

    global _twin
    _twin = _twin or TwinViews(scene)
    views = {name: _twin.view(name, angles, size) for name, size in sizes.items()}
    used = {name: _twin.used_part(name, view.shape[:2]) for name, view in views.items()}
    return {"used": used}, {name: _jpeg(view) for name, view in views.items()}


def _episode_step(journal: Path, episode_id: str, step: int) -> Pictures:
    """The step after the last is the final observation."""
    episode, clips = _opened(journal, episode_id)
    assert episode.final_observation and episode.interventions is not None
    step = min(max(step, 0), len(episode))
    states = np.vstack([episode.observations[STATE], episode.final_observation[STATE]])
    edges = np.flatnonzero(np.diff(episode.interventions, prepend=False, append=False))
    facts = {
        "step": step,
        "positions": states[step].tolist(),
        "goals": episode.actions[min(step, len(episode) - 1)].tolist(),
        "by_person": edges.reshape(-1, 2).tolist(),  # each stretch's first step, and its end
    }
    return facts, {name: _jpeg(clip.read([step])[0]) for name, clip in clips.items()}


@lru_cache(maxsize=4)
def _opened(journal: Path, episode_id: str) -> tuple[Episode, dict[str, "VideoClip"]]:
    from replay.datasets.clips import VideoClip, VideoFile  # PyAV and pyarrow are slow to import

    episode = EpisodeJournal.open(journal).read(episode_id, decode=False)
    numbers = np.arange(len(episode) + 1)
    return episode, {
        key.removeprefix(IMAGE_PREFIX): VideoClip(VideoFile(path), numbers)
        for key, path in episode.videos.items()
        if isinstance(path, Path)
    }


def _jpeg(frame: np.ndarray) -> bytes:
    if frame.dtype != np.uint8:  # a depth map
        frame = (frame * (255 / max(float(frame.max()), 1))).astype(np.uint8)
    picture = Image.fromarray(frame[..., 0] if frame.shape[2:] == (1,) else frame).convert("RGB")
    picture.thumbnail(_LARGEST, Image.Resampling.BILINEAR)
    stored = io.BytesIO()
    # A policy's small pictures are shown enlarged, and a cube may be two of their pixels.
    quality, subsampling = (98, "4:4:4") if picture.width <= _SMALL else (80, "4:2:0")
    picture.save(stored, "JPEG", quality=quality, subsampling=subsampling)
    return stored.getvalue()
