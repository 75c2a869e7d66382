"""What the files under `meta/` say about a LeRobot dataset, which may not be true."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from pydantic import BaseModel, ConfigDict, ValidationError, field_validator

from replay.datasets.findings import DatasetWarnings
from robots.errors import InputError
from robots.json_files import read_json, read_json_lines

VERSIONS = ("v2.0", "v2.1", "v3.0")
INFO_FILE = "meta/info.json"
V2_VIDEO_PATH = "videos/chunk-{episode_chunk:03d}/{video_key}/episode_{episode_index:06d}.mp4"
V3_DATA_PATH = "data/chunk-{chunk_index:03d}/file-{file_index:03d}.parquet"
V3_VIDEO_PATH = "videos/{video_key}/chunk-{chunk_index:03d}/file-{file_index:03d}.mp4"


class ListedFeature(BaseModel):
    dtype: str = ""
    shape: tuple[int | None, ...] | None = None
    names: Any = None
    info: dict[str, Any] | None = None
    video_info: dict[str, Any] | None = None

    @field_validator("shape", mode="before")
    @classmethod
    def _allow_a_bare_size(cls, shape: Any) -> Any:
        return (shape,) if isinstance(shape, int) else shape

    @property
    def is_camera(self) -> bool:
        return self.dtype in ("video", "image")

    @property
    def is_depth(self) -> bool:
        details = (self.info or {}) | (self.video_info or {})
        return any(value is True for key, value in details.items() if "is_depth_map" in key)

    def element_names(self) -> tuple[str, ...]:
        return tuple(_flatten_names(self.names))


class Info(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True, allow_inf_nan=False)

    features: dict[str, ListedFeature]
    codebase_version: str | None = None
    robot_type: str | None = None
    fps: float | None = None
    data_path: str | None = None
    video_path: str | None = None
    # Compared with the files and never relied on, so anything may stand here.
    total_episodes: Any = None
    total_frames: Any = None
    total_tasks: Any = None
    total_videos: Any = None
    splits: Any = None
    chunks_size: Any = None


@dataclass(frozen=True)
class Metadata:
    folder: Path
    version: str
    info: Info
    tasks: dict[int, str]  # by task_index
    episodes: dict[int, dict[str, Any]]  # by episode_index; empty when the list is absent

    @property
    def file_per_episode(self) -> bool:
        return self.version != "v3.0"

    @cached_property
    def episodes_by_file(self) -> dict[Path, list[int]]:
        """Where it says that the listed episodes' rows are."""
        files: dict[Path, list[int]] = {}
        size = self.info.chunks_size
        size = int(size) if isinstance(size, int | float) and 1 <= size < 1e9 else 1000
        for index, row in self.episodes.items():
            if self.file_per_episode:
                path = self.fill(self.info.data_path, index, index // size, index)
            else:
                place = row.get("data/chunk_index"), row.get("data/file_index")
                path = self.fill(self.info.data_path or V3_DATA_PATH, index, *place)
            if path:
                files.setdefault(path, []).append(index)
        return files

    @cached_property
    def videos_by_name(self) -> dict[str, list[Path]]:
        found: dict[str, list[Path]] = {}
        for path in visible_files(self.folder, "videos/**/*.mp4"):
            found.setdefault(path.name, []).append(path)
        return found

    def fill(
        self, template: str | None, episode: int, chunk: Any, file: Any, camera: str = ""
    ) -> Path | None:
        """A path template filled in, whichever version's fields it has. None if it cannot be."""
        if not template or re.search(r":[^}]*(\d{4}|{)", template):  # a width to exhaust memory
            return None
        fields = {"episode_chunk": chunk, "chunk_index": chunk, "file_index": file}
        try:
            name = template.format(episode_index=episode, video_key=camera, **fields)
        except (LookupError, ValueError, AttributeError, TypeError, OverflowError):
            return None
        return self.folder / name.replace("\\", "/").lstrip("/")


def read_metadata(folder: Path, findings: DatasetWarnings) -> Metadata:
    info = _read_info(folder / INFO_FILE)
    version = _version(folder, info, findings)
    tasks = _read_list(folder, ("tasks.parquet", "tasks.jsonl"), "task_index", version, findings)
    episodes = _read_list(
        folder, ("episodes/**/*.parquet", "episodes.jsonl"), "episode_index", version, findings
    )
    # pandas stores the task's text as an index, under this name where the index has none.
    texts = {index: row.get("task", row.get("__index_level_0__")) for index, row in tasks.items()}
    named = {index: str(text) for index, text in texts.items() if text is not None}
    return Metadata(folder, version, info, named, episodes)


def visible_files(folder: Path, pattern: str) -> list[Path]:
    """Sorted, without the hidden files that macOS and editors leave beside the real ones."""
    return sorted(
        path
        for path in folder.glob(pattern)
        if not any(part.startswith(".") for part in path.relative_to(folder).parts)
    )


def _read_info(path: Path) -> Info:
    try:
        return Info.model_validate(read_json(path))
    except ValidationError as error:
        problem = error.errors()[0]
        place = ".".join(map(str, problem["loc"])) or "the top level"
        raise InputError(f"{path} cannot be used: at {place}: {problem['msg']}.") from None
    except (OSError, ValueError) as error:
        raise InputError(f"{path} cannot be read as JSON: {error}.") from None


def _version(folder: Path, info: Info, findings: DatasetWarnings) -> str:
    stated = "v" + (info.codebase_version or "").strip().lower().removeprefix("v")
    stated += ".0" if stated in ("v2", "v3") else ""
    if info.codebase_version and stated not in VERSIONS:
        raise InputError(
            f"{folder / INFO_FILE} has codebase_version {info.codebase_version}, and Greenroom "
            f"reads {', '.join(VERSIONS)}."
        )
    by_episode = bool(visible_files(folder, "data/**/episode_*.parquet"))
    by_size = bool(visible_files(folder, "data/**/file-*.parquet"))
    if stated in VERSIONS and (by_episode == by_size or by_size == (stated == "v3.0")):
        return stated
    v2 = "v2.1" if (folder / "meta/episodes_stats.jsonl").exists() else "v2.0"
    found = "v3.0" if by_size else v2
    findings.add(
        f"{INFO_FILE} has codebase_version {info.codebase_version}; the files are those of {found}."
    )
    return found


def _read_list(
    folder: Path, patterns: tuple[str, str], key: str, version: str, findings: DatasetWarnings
) -> dict[int, dict[str, Any]]:
    """Rows by their `key`, from the files of this version or else those of the other."""
    preferred, other = patterns if version == "v3.0" else patterns[::-1]
    paths = visible_files(folder / "meta", preferred) or visible_files(folder / "meta", other)
    if not paths:
        findings.add(f"meta/{preferred} is absent.")
    rows: dict[int, dict[str, Any]] = {}
    for path in sorted(paths, key=lambda path: len(path.name)):  # a copy after its original
        name = path.relative_to(folder)
        try:
            listed = [(int(row[key]), row) for row in _read_rows(path)]
        except (OSError, ValueError, TypeError, KeyError, pa.ArrowException) as error:
            findings.add(f"{name} cannot be read ({error!r}), so it is not used.")
            continue
        if not listed:
            findings.add(f"{name} is empty.")
        for index, row in listed:
            if rows.setdefault(index, row) != row:
                findings.add(f"{name} lists {key} {index} twice. The first is used.", f"{key}s")
    return rows


def _read_rows(path: Path) -> list[dict[str, Any]]:
    if path.suffix == ".jsonl":
        return read_json_lines(path)
    with pq.ParquetFile(path) as file:
        wanted = [name for name in file.schema_arrow.names if not name.startswith("stats/")]
        return file.read(wanted).to_pylist()


def _flatten_names(names: Any) -> Iterator[str]:
    """Names come as a list, a nested list, a map of groups, or a map to or from positions."""
    if isinstance(names, dict):
        if all(isinstance(position, int) for position in names.values()):
            names = sorted(names, key=names.__getitem__)
        elif all(position.isdecimal() for position in names):
            names = [names[position] for position in sorted(names, key=int)]
        else:
            names = list(names.values())
    if isinstance(names, list):
        for inner in names:
            yield from _flatten_names(inner)
    elif names is not None:
        yield str(names)
