"""Writes episodes as a LeRobot v3.0 dataset, one at a time."""

import json
from collections.abc import Iterable
from contextlib import closing
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from replay.datasets.clips import VideoClip, VideoFile
from replay.datasets.columns import OUTCOME_COLUMNS, SKIPPED, outcome_columns, stored_rate
from replay.datasets.extras import ExtrasWriter
from replay.datasets.features import ACTION
from replay.datasets.metadata import INFO_FILE, V3_DATA_PATH, V3_VIDEO_PATH
from replay.datasets.new_folder import new_folder
from replay.datasets.part import FILES_PER_CHUNK, Part
from replay.datasets.statistics import ListedStatistics
from replay.episode import Episode
from replay.video import is_video, pixel_format
from robots.errors import InputError
from robots.spec import Arrays, Feature, RobotSpec

STATISTICS_FILE = "meta/stats.json"
_EPISODES_PATH = "meta/episodes/chunk-{:03d}/file-{:03d}.parquet"
_PICTURES_MEASURED = 32  # of each episode


def write_dataset(folder: str | Path, spec: RobotSpec, episodes: Iterable[Episode]) -> None:
    """Make `folder`, which must be new or empty. It appears only once it is complete."""
    require_storable(spec)
    contents = Contents()
    with (
        new_folder(Path(folder)) as partial,
        closing(DatasetWriter(partial, spec, contents)) as writer,
    ):
        for episode in episodes:
            writer.add(episode)
        if not contents.episodes:
            raise InputError(f"There are no episodes to write to {folder}.")
        writer.write_metadata()


def require_storable(spec: RobotSpec) -> None:
    for key, feature in spec.observations.items():
        if len(feature.shape) != 1 and not (feature.is_image and feature.shape[2] <= 4):
            raise InputError(
                f"{key} has the shape {list(feature.shape)}. A dataset holds vectors, and "
                "pictures of up to 4 channels."
            )


@dataclass
class Contents:
    """What a dataset holds so far. The defaults are those of a new one."""

    info: dict[str, Any] = field(default_factory=dict)
    tasks: list[str] = field(default_factory=list)
    statistics: dict[str, list[ListedStatistics]] = field(default_factory=dict)
    episode_schema: pa.Schema | None = None  # LeRobot needs the same in all of `meta/episodes`
    free_place: tuple[int, int] = (0, 0)  # no file has this chunk and file index, or a later one
    episodes: int = 0
    frames: int = 0


class DatasetWriter:
    """Writes to `folder` the files that are new or changed once episodes follow `contents`."""

    def __init__(
        self, folder: Path, spec: RobotSpec, contents: Contents, outcomes: bool = True
    ) -> None:
        self.extras = ExtrasWriter(folder, spec)
        self._folder, self._spec, self._contents = folder, spec, contents
        self._features = {**spec.observations, ACTION: spec.action}
        self._wanted_outcomes = OUTCOME_COLUMNS if outcomes else (SKIPPED,)
        self._measures = bool(contents.statistics) or not contents.episodes
        self._part = Part(folder, spec, *contents.free_place)
        self._list_place = self._part.place
        self._rows: list[dict[str, Any]] = []

    def add(self, episode: Episode) -> None:
        episode.check_against(self._spec)
        episode = replace(episode, actions=episode.actions.astype(self._spec.action.dtype))
        contents = self._contents
        encoded = {key: video for key, video in episode.videos.items() if isinstance(video, Path)}
        if len(encoded) < len(episode.videos):
            episode, encoded = episode.decoded(), {}
        if not self._part.has_room(bool(encoded)):
            self._part.close()
            chunk, file = self._part.place
            self._part = Part(self._folder, self._spec, chunk, file + 1)
        # All files need the same columns, so the first episode decides. The side file has the rest.
        contents.info = contents.info or self._new_info(episode)
        columns = self._columns(episode)
        row = {
            "episode_index": contents.episodes,
            "tasks": [episode.task.id],
            "length": len(episode),
            "dataset_from_index": contents.frames,
            "dataset_to_index": contents.frames + len(episode),
            "meta/episodes/chunk_index": self._list_place[0],
            "meta/episodes/file_index": self._list_place[1],
            **self._part.add(columns, encoded),
        }
        sampled = range(0, len(episode), 1 + len(episode) // _PICTURES_MEASURED)
        measured = {key: v[sampled] if v.ndim == 4 else v for key, v in columns.items()}
        final = dict(episode.final_observation or {})
        for key, path in encoded.items():
            clip = VideoClip(VideoFile(path), np.arange(len(episode) + 1))
            pictures = clip.read([*sampled, len(episode)])
            measured[key], final[key] = pictures[:-1], pictures[-1]
        for key, values in measured.items():
            found = ListedStatistics.of(values)
            contents.statistics.setdefault(key, []).append(found)
            row |= {f"stats/{key}/{name}": listed for name, listed in found.to_json().items()}
        self.extras.add(replace(episode, final_observation=final))
        self._rows.append(row)
        contents.episodes += 1
        contents.frames += len(episode)

    def close(self) -> None:
        with closing(self.extras):
            self._part.close()

    def write_metadata(self) -> None:
        contents, table = self._contents, pa.Table.from_pylist(self._rows)
        if schema := contents.episode_schema:
            held, absent = table.column_names, pa.nulls(len(table))
            table = pa.table(
                {name: table[name] if name in held else absent for name in schema.names}
            )
            table = table.cast(schema, safe=False)
        episodes_file = self._folder / _EPISODES_PATH.format(*self._list_place)
        episodes_file.parent.mkdir(parents=True)
        pq.write_table(table, episodes_file)
        pq.write_table(_task_table(contents.tasks), self._folder / "meta/tasks.parquet")
        if self._measures:  # those of the new episodes alone would pass for the whole dataset's
            merged = {
                k: ListedStatistics.merge(v).to_json() for k, v in contents.statistics.items()
            }
            (self._folder / STATISTICS_FILE).write_text(json.dumps(merged, indent=4))
        totals = {
            "total_episodes": contents.episodes,
            "total_frames": contents.frames,
            "total_tasks": len(contents.tasks),
            "splits": {"train": f"0:{contents.episodes}"},
        }
        (self._folder / INFO_FILE).write_text(json.dumps(contents.info | totals, indent=4))

    def _columns(self, episode: Episode) -> Arrays:
        contents, arrays = self._contents, episode.observations | {ACTION: episode.actions}
        columns = {
            key: arrays[key].astype(feature.dtype, copy=False)
            for key, feature in self._features.items()
            if key not in episode.videos
        }
        outcomes = outcome_columns(episode)
        for key, listed in contents.info["features"].items():
            if key in OUTCOME_COLUMNS:
                columns[key] = outcomes.get(key, np.zeros(len(episode))).astype(listed["dtype"])
        for key, values in columns.items():
            if values.dtype.kind == "f" and not np.isfinite(values).all():
                raise InputError(f"Episode {episode.id} has values in {key} that are not finite.")
        if episode.task.id not in contents.tasks:
            contents.tasks.append(episode.task.id)
        steps = np.arange(len(episode))
        return columns | {
            # Even where periods were skipped: LeRobot finds a row's frame by this, within 0.1 ms.
            "timestamp": (steps / stored_rate(self._spec)).astype(np.float32),
            "frame_index": steps,
            "episode_index": np.full_like(steps, contents.episodes),
            "index": contents.frames + steps,
            "task_index": np.full_like(steps, contents.tasks.index(episode.task.id)),
        }

    def _new_info(self, first: Episode) -> dict[str, Any]:
        outcomes = outcome_columns(first).items()
        scalars = {key: v.dtype.name for key, v in outcomes if key in self._wanted_outcomes}
        scalars["timestamp"] = "float32"
        scalars |= dict.fromkeys(("frame_index", "episode_index", "index", "task_index"), "int64")
        features = self._features | {key: Feature((1,), dtype) for key, dtype in scalars.items()}
        fps = stored_rate(self._spec)
        return {
            "codebase_version": "v3.0",
            "robot_type": self._spec.name,
            "chunks_size": FILES_PER_CHUNK,
            "data_files_size_in_mb": 100,
            "video_files_size_in_mb": 200,
            "fps": fps,
            "data_path": V3_DATA_PATH,
            "video_path": V3_VIDEO_PATH if any(map(is_video, features.values())) else None,
            "features": {key: _listing(feature, fps) for key, feature in features.items()},
        }


def _listing(feature: Feature, fps: float) -> dict[str, Any]:
    if not feature.is_image:
        return {"dtype": feature.dtype, "shape": feature.shape, "names": feature.names}
    listing = {"dtype": "image", "shape": feature.shape, "names": ["height", "width", "channels"]}
    if not is_video(feature):
        return listing
    details = {
        "video.height": feature.shape[0],
        "video.width": feature.shape[1],
        "video.channels": 3,
        "video.codec": "h264",
        "video.pix_fmt": pixel_format(feature),
        "video.fps": fps,
        "video.is_depth_map": False,
        "has_audio": False,
    }
    return listing | {"dtype": "video", "info": details}


def _task_table(tasks: list[str]) -> pa.Table:
    """LeRobot reads this with pandas, and wants the task's text as the index."""
    types = {"task_index": ("int64", "int64"), "task": ("unicode", "object")}
    columns = [
        {"name": key, "field_name": key, "pandas_type": kind, "numpy_type": dtype, "metadata": None}
        for key, (kind, dtype) in types.items()
    ]
    layout = {"index_columns": ["task"], "column_indexes": [], "columns": columns}
    table = pa.table({"task_index": range(len(tasks)), "task": tasks})
    return table.replace_schema_metadata({"pandas": json.dumps(layout)})
