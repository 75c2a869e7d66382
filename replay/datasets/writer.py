"""Writes episodes as a LeRobot v3.0 dataset, one at a time."""

import json
from collections.abc import Iterable
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from replay.datasets.columns import outcome_columns, stored_rate
from replay.datasets.extras import ExtrasWriter
from replay.datasets.features import ACTION
from replay.datasets.metadata import INFO_FILE, V3_DATA_PATH, V3_VIDEO_PATH
from replay.datasets.new_folder import new_folder
from replay.datasets.part import FILES_PER_CHUNK, Part, is_video, pixel_format
from replay.datasets.statistics import Statistics
from replay.episode import Episode
from robots.errors import InputError
from robots.spec import Arrays, Feature, RobotSpec

_QUANTILES = (1, 10, 50, 90, 99)  # LeRobot's policies may normalise by these
_PICTURES_MEASURED = 32  # of each episode


def write_dataset(folder: str | Path, spec: RobotSpec, episodes: Iterable[Episode]) -> None:
    """Make `folder`, which must be new or empty. It appears only once it is complete."""
    for key, feature in spec.observations.items():
        if len(feature.shape) != 1 and not (feature.is_image and feature.shape[2] <= 4):
            raise InputError(
                f"{key} has the shape {list(feature.shape)}. A dataset holds vectors, and "
                "pictures of up to 4 channels."
            )
    with new_folder(Path(folder)) as partial, closing(_Writer(partial, spec)) as writer:
        for episode in episodes:
            writer.add(episode)
        if not writer.episode_rows:
            raise InputError(f"There are no episodes to write to {folder}.")
        writer.write_metadata()


class _Writer:
    def __init__(self, folder: Path, spec: RobotSpec) -> None:
        self.folder, self.spec = folder, spec
        self.features = {**spec.observations, ACTION: spec.action}
        self.extras = ExtrasWriter(folder, spec)
        self.part = Part(folder, spec, number=0)
        self.frames = 0
        self.tasks: dict[str, int] = {}
        self.outcomes: dict[str, np.dtype] = {}
        self.episode_rows: list[dict[str, Any]] = []
        self.statistics: dict[str, list[Statistics]] = {}
        self.quantiles: dict[str, list[np.ndarray]] = {}  # each [quantiles, n]

    def add(self, episode: Episode) -> None:
        episode.check_against(self.spec)
        episode = replace(episode, actions=episode.actions.astype(self.spec.action.dtype))
        if self.part.is_full:
            self.part.close()
            self.part = Part(self.folder, self.spec, self.part.number + 1)
        columns = self._columns(episode)
        row = {
            "episode_index": len(self.episode_rows),
            "tasks": [episode.task.id],
            "length": len(episode),
            "dataset_from_index": self.frames,
            "dataset_to_index": self.frames + len(episode),
            "meta/episodes/chunk_index": 0,
            "meta/episodes/file_index": 0,
            **self.part.add(columns),
        }
        for key, values in columns.items():
            row |= {f"stats/{key}/{name}": v for name, v in self._measure(key, values).items()}
        self.extras.add(episode)
        self.episode_rows.append(row)
        self.frames += len(episode)

    def close(self) -> None:
        with closing(self.extras):
            self.part.close()

    def write_metadata(self) -> None:
        episodes_file = self.folder / "meta/episodes/chunk-000/file-000.parquet"
        episodes_file.parent.mkdir(parents=True)
        pq.write_table(pa.Table.from_pylist(self.episode_rows), episodes_file)
        pq.write_table(_task_table(list(self.tasks)), self.folder / "meta/tasks.parquet")
        statistics = {}
        for key, parts in self.statistics.items():
            # As in LeRobot, a dataset's quantiles are the mean of its episodes' quantiles.
            quantiles = np.average(self.quantiles[key], 0, [part.count for part in parts])
            statistics[key] = self._as_listed(key, Statistics.merge(parts), quantiles)
        (self.folder / "meta/stats.json").write_text(json.dumps(statistics, indent=4))
        (self.folder / INFO_FILE).write_text(json.dumps(self._info(), indent=4))

    def _columns(self, episode: Episode) -> Arrays:
        arrays = episode.observations | {ACTION: episode.actions}
        columns = {key: arrays[key].astype(f.dtype, copy=False) for key, f in self.features.items()}
        outcomes = outcome_columns(episode)
        # All files need the same columns, so the first episode decides. The side file has the rest.
        self.outcomes = self.outcomes or {key: values.dtype for key, values in outcomes.items()}
        for key, dtype in self.outcomes.items():
            columns[key] = outcomes.get(key, np.zeros(len(episode), dtype))
        for key, values in columns.items():
            if values.dtype.kind == "f" and not np.isfinite(values).all():
                raise InputError(f"Episode {episode.id} has values in {key} that are not finite.")
        steps = np.arange(len(episode))
        task_index = self.tasks.setdefault(episode.task.id, len(self.tasks))
        return columns | {
            "timestamp": (steps / stored_rate(self.spec)).astype(np.float32),
            "frame_index": steps,
            "episode_index": np.full_like(steps, len(self.episode_rows)),
            "index": self.frames + steps,
            "task_index": np.full_like(steps, task_index),
        }

    def _measure(self, key: str, values: np.ndarray) -> dict[str, list]:
        if values.ndim == 4:
            values = values[:: 1 + len(values) // _PICTURES_MEASURED]
            spread = values[:, :: 1 + values.shape[1] // 16, :: 1 + values.shape[2] // 16]
        else:
            spread = values = values.reshape(len(values), -1)
        elements = spread.reshape(-1, spread.shape[-1]).astype(np.float64)
        statistics, quantiles = Statistics.of(values), np.percentile(elements, _QUANTILES, axis=0)
        self.statistics.setdefault(key, []).append(statistics)
        self.quantiles.setdefault(key, []).append(quantiles)
        return self._as_listed(key, statistics, quantiles)

    def _as_listed(self, key: str, found: Statistics, quantiles: np.ndarray) -> dict[str, list]:
        arrays = {"min": found.min, "max": found.max, "mean": found.mean, "std": found.std}
        arrays |= {f"q{share:02d}": row for share, row in zip(_QUANTILES, quantiles, strict=True)}
        if key in self.features and self.features[key].is_image:
            arrays = {name: array[:, None, None] / 255 for name, array in arrays.items()}
        return {name: array.tolist() for name, array in arrays.items()} | {"count": [found.count]}

    def _info(self) -> dict[str, Any]:
        scalars = {key: dtype.name for key, dtype in self.outcomes.items()}
        scalars["timestamp"] = "float32"
        scalars |= dict.fromkeys(("frame_index", "episode_index", "index", "task_index"), "int64")
        features = self.features | {key: Feature((1,), dtype) for key, dtype in scalars.items()}
        fps = stored_rate(self.spec)
        return {
            "codebase_version": "v3.0",
            "robot_type": self.spec.name,
            "total_episodes": len(self.episode_rows),
            "total_frames": self.frames,
            "total_tasks": len(self.tasks),
            "chunks_size": FILES_PER_CHUNK,
            "data_files_size_in_mb": 100,
            "video_files_size_in_mb": 200,
            "fps": fps,
            "splits": {"train": f"0:{len(self.episode_rows)}"},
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
