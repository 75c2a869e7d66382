"""Finding a camera's pictures in a LeRobot dataset, and lining them up with its rows."""

import math
import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from replay.datasets.clips import (
    CameraClips,
    Clip,
    DeepPictureError,
    ParquetClip,
    VideoClip,
    VideoFile,
)
from replay.datasets.findings import DatasetWarnings
from replay.datasets.metadata import INFO_FILE, V2_VIDEO_PATH, V3_VIDEO_PATH, Metadata
from replay.datasets.rows import EpisodeRows
from robots.errors import InputError
from robots.spec import Feature


def open_camera(
    key: str, metadata: Metadata, episodes: Sequence[EpisodeRows], finals: Sequence[Clip | None]
) -> CameraClips:
    findings = DatasetWarnings()
    clips: Sequence[Clip]
    listed = metadata.info.features[key]
    if listed.dtype == "image" and all(key in rows.other_columns for rows in episodes):
        clips = [ParquetClip(metadata.folder, rows.path, key, rows.rows) for rows in episodes]
        one_a_file = {rows.path: clip for rows, clip in zip(episodes, clips, strict=True)}
        shapes = {path: clip.read([0]).shape[1:] for path, clip in one_a_file.items()}
    else:
        paths = [_video_path(key, metadata, rows, findings) for rows in episodes]
        with ThreadPoolExecutor(4) as pool:
            videos = {video.path: video for video in pool.map(VideoFile, sorted(set(paths)))}
        clips = [
            _video_clip(key, videos[path], rows, metadata, findings)
            for path, rows in zip(paths, episodes, strict=True)
        ]
        shapes = {path: (*video.size, 3) for path, video in videos.items()}
    first, shape = next(iter(shapes.items()))
    for path, other in shapes.items():
        if other != shape:
            raise InputError(f"{key} is {list(shape)} in {first} and {list(other)} in {path}.")
    if listed.shape not in (shape, (shape[2], *shape[:2])):
        findings.add(
            f"{INFO_FILE} gives {key} the shape {list(listed.shape or ())}; the pictures are "
            f"{list(shape)}."
        )
    return CameraClips(Feature(shape, "uint8"), clips, finals, findings.messages())


def has_video(key: str, metadata: Metadata, rows: EpisodeRows) -> bool:
    try:
        _video_path(key, metadata, rows, DatasetWarnings())
    except InputError:
        return False
    return True


def holds_depth(key: str, metadata: Metadata, rows: EpisodeRows) -> bool:
    """Whether a camera is flagged as a depth map, or has pictures with more than 8 bits."""
    listed = metadata.info.features[key]
    if listed.is_depth or key not in rows.other_columns or 3 in (listed.shape or ()):
        return listed.is_depth
    try:
        ParquetClip(metadata.folder, rows.path, key, rows.rows).read([0])
    except InputError as error:
        return isinstance(error, DeepPictureError)
    return False


def _video_path(key: str, metadata: Metadata, rows: EpisodeRows, findings: DatasetWarnings) -> Path:
    """Where `video_path` says, or else where LeRobot would have put it."""
    if metadata.file_per_episode:
        usual, chunk, file = V2_VIDEO_PATH, rows.chunk, rows.index
    else:
        usual = V3_VIDEO_PATH
        chunk, file = (int(_listed(key, n, metadata, rows)) for n in ("chunk_index", "file_index"))
    template = metadata.info.video_path or usual
    places = [
        path for t in (template, usual) if (path := metadata.fill(t, rows.index, chunk, file, key))
    ]
    if metadata.file_per_episode:  # an episode's number is in the name, so any folder will do
        for name in [path.name for path in places]:
            named = metadata.videos_by_name.get(name, [])
            elsewhere = [path for path in named if key in path.relative_to(metadata.folder).parts]
            places += elsewhere if len(elsewhere) == 1 else []
    # Unlike Path.is_file, this does not raise for a name that is too long.
    if not (found := next(filter(os.path.isfile, places), None)):
        raise InputError(f"The video {places[0]} is missing.")
    if found != metadata.fill(template, rows.index, chunk, file, key):
        there = found.relative_to(metadata.folder)
        findings.add(f"video_path in {INFO_FILE} is {template}; a file is {there}.", "path")
    return found


def _listed(key: str, name: str, metadata: Metadata, rows: EpisodeRows) -> float:
    value = metadata.episodes.get(rows.index, {}).get(f"videos/{key}/{name}")
    if not isinstance(value, int | float) or not 0 <= value < math.inf:
        raise InputError(
            f"{metadata.folder / 'meta/episodes'} has no videos/{key}/{name} for episode "
            f"{rows.index}, so where its pictures are is unknown."
        )
    return value


def _video_clip(
    key: str, video: VideoFile, rows: EpisodeRows, metadata: Metadata, findings: DatasetWarnings
) -> VideoClip:
    first, end = 0, video.count
    if not metadata.file_per_episode:
        first = round(_listed(key, "from_timestamp", metadata, rows) * video.rate)
        end = min(end, round(_listed(key, "to_timestamp", metadata, rows) * video.rate))
    count, numbers = end - first, np.arange(len(rows))
    if count == len(rows):
        return VideoClip(video, first + numbers)
    sizes = f"{max(count, 0)} frames for the {len(rows)} rows of episode {rows.index}"
    times, frames = rows.scalars("timestamp"), rows.scalars("frame_index")
    if times is not None and times[0] >= 0 and (np.diff(times) > 0).all():
        numbers, rule = np.rint(times * video.rate).astype(np.int64), "by timestamp"
    elif frames is not None and frames[0] >= 0 and (np.diff(frames) > 0).all():
        numbers, rule = frames.astype(np.int64), "by frame_index"
    else:
        rule = "from the start"
    # Encoders often drop the last frame. More than that, and rows have no picture at all.
    if count < 1 or numbers[-1] > count:
        cause = " The file is cut short." if video.is_cut_short else ""
        raise InputError(f"{video.path} has only {sizes}.{cause}")
    name = video.path.relative_to(metadata.folder)
    findings.add(f"{name} has {sizes}. They are paired {rule}.", "frames")
    return VideoClip(video, first + np.minimum(numbers, count - 1))
