"""Finding a camera's pictures in a LeRobot dataset, and lining them up with its rows."""

import math
import re
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from replay.datasets.clips import CameraClips, Clip, ParquetClip, VideoClip, VideoFile
from replay.datasets.findings import DatasetWarnings
from replay.datasets.metadata import INFO_FILE, V3_VIDEO_PATH, Metadata, visible_files
from replay.datasets.rows import EpisodeRows
from robots.errors import InputError
from robots.spec import Feature

_V2_VIDEO_PATH = "videos/chunk-{episode_chunk:03d}/{video_key}/episode_{episode_index:06d}.mp4"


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
        paths = _video_paths(key, metadata, episodes, findings)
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


def _video_paths(
    key: str, metadata: Metadata, episodes: Sequence[EpisodeRows], findings: DatasetWarnings
) -> list[Path]:
    on_disk: dict[str, list[Path]] = {}
    for path in visible_files(metadata.folder, "videos/**/*.mp4"):
        if key in path.relative_to(metadata.folder).parts:
            on_disk.setdefault(path.name, []).append(path)
    paths = []
    for rows in episodes:
        path = _stated_path(key, metadata, rows)
        if not path.is_file():
            # An episode's number is in a v2 file's name, so the folder does not matter.
            elsewhere = on_disk.get(path.name, []) if metadata.file_per_episode else []
            if len(elsewhere) != 1:
                raise InputError(f"The video {path} is missing.")
            stated, found = (p.relative_to(metadata.folder) for p in (path, elsewhere[0]))
            findings.add(f"video_path in {INFO_FILE} gives {stated}; the file is {found}.", "path")
            path = elsewhere[0]
        paths.append(path)
    return paths


def _stated_path(key: str, metadata: Metadata, rows: EpisodeRows) -> Path:
    if metadata.file_per_episode:
        chunk = re.search(r"\d+", rows.path.parent.name)
        place = {"episode_index": rows.index, "episode_chunk": int(chunk[0]) if chunk else 0}
        template = metadata.info.video_path or _V2_VIDEO_PATH
    else:
        place = {n: int(_listed(key, n, metadata, rows)) for n in ("chunk_index", "file_index")}
        template = metadata.info.video_path or V3_VIDEO_PATH
    try:
        return metadata.folder / template.replace("\\", "/").lstrip("/").format(
            video_key=key, **place
        )
    except (LookupError, ValueError, AttributeError, TypeError) as error:
        raise InputError(
            f"video_path in {metadata.folder / INFO_FILE} cannot be filled in: {error!r}."
        ) from None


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
        raise InputError(f"{video.path} has only {sizes}.")
    name = video.path.relative_to(metadata.folder)
    findings.add(f"{name} has {sizes}. They are paired {rule}.", "frames")
    return VideoClip(video, first + np.minimum(numbers, count - 1))
