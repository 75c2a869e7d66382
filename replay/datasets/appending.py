"""Adds episodes to a LeRobot v3.0 dataset, whoever made it, so that a kill leaves it readable.

New episodes go in new files. These and the new metadata are written to a hidden folder first, and
then renamed into place. What a kill leaves of that is finished by the next call.
"""

import fcntl
import math
import os
import re
import shutil
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import pyarrow.parquet as pq

from replay.datasets.columns import BOOKKEEPING_COLUMNS, OUTCOME_COLUMNS, stored_rate
from replay.datasets.extras import read_extras
from replay.datasets.findings import DatasetWarnings
from replay.datasets.matching import features_of
from replay.datasets.metadata import (
    INFO_FILE,
    V3_DATA_PATH,
    V3_VIDEO_PATH,
    Metadata,
    read_metadata,
    visible_files,
)
from replay.datasets.reader import open_folder
from replay.datasets.statistics import ListedStatistics
from replay.datasets.units import check_units
from replay.datasets.writer import STATISTICS_FILE, Contents, DatasetWriter, require_storable
from replay.durable import sync
from replay.episode import Episode
from replay.video import is_video
from robots.errors import InputError
from robots.json_files import read_json
from robots.spec import RobotSpec

_WRITING, _WRITTEN = ".adding.partial", ".adding"
# A file comes after those that it refers to, and LeRobot sees no episode until info.json counts it.
_ORDER = ("videos/**/*", "meta/*.parquet", "meta/episodes/**/*", "data/**/*", STATISTICS_FILE)


def check_addable(folder: Path, spec: RobotSpec) -> list[str]:
    """Refuse a folder that cannot take this robot's episodes, and return warnings."""
    require_storable(spec)
    if folder.exists():
        with _held(folder):
            return _check(folder, spec)
    parent = next(parent for parent in folder.absolute().parents if parent.exists())
    if not (parent.is_dir() and os.access(parent, os.W_OK)):
        raise InputError(f"{folder} cannot be made: {parent} is not a folder that can be written.")
    return []


def add_episodes(
    folder: Path, spec: RobotSpec, episodes: Iterable[Episode], outcomes: bool = True
) -> None:
    """Add those whose ids the dataset lacks. It is made if there is none.

    Without `outcomes`, a new one gets no columns for rewards, endings and interventions.
    """
    folder.mkdir(parents=True, exist_ok=True)
    with _held(folder):
        _check(folder, spec)
        extras = read_extras(folder, DatasetWarnings())
        held = {episode.id for episode in extras.episodes if episode} if extras else set()
        if not (episodes := [episode for episode in episodes if episode.id not in held]):
            return
        contents = _read_contents(folder) if (folder / INFO_FILE).exists() else Contents()
        partial = folder / _WRITING
        partial.mkdir()
        try:
            with closing(DatasetWriter(partial, spec, contents, outcomes)) as writer:
                writer.extras.follow(extras, contents.episodes)
                for episode in episodes:
                    writer.add(episode)
                writer.write_metadata()
            for path in (*partial.rglob("*"), partial):
                sync(path)
            partial.rename(folder / _WRITTEN)
        finally:
            shutil.rmtree(partial, ignore_errors=True)
        sync(folder)
        _move_into_place(folder)


@contextmanager
def _held(folder: Path) -> Iterator[None]:
    """Wait for other processes that add to it, and clear up after one that was killed."""
    if not (folder.is_dir() and os.access(folder, os.W_OK)):
        raise InputError(f"{folder} exists, and is not a folder that can be written.")
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        shutil.rmtree(folder / _WRITING, ignore_errors=True)
        if (folder / _WRITTEN).exists():
            _move_into_place(folder)
        yield
    finally:
        os.close(descriptor)


def _move_into_place(folder: Path) -> None:
    written = folder / _WRITTEN
    found = [path for pattern in (*_ORDER, INFO_FILE) for path in sorted(written.glob(pattern))]
    moves = {path: folder / path.relative_to(written) for path in found if path.is_file()}
    for source, target in moves.items():
        target.parent.mkdir(parents=True, exist_ok=True)
        source.replace(target)
    for parent in {folder / p for path in moves for p in path.relative_to(written).parents}:
        sync(parent)
    shutil.rmtree(written)


def _check(folder: Path, spec: RobotSpec) -> list[str]:
    if not (folder / INFO_FILE).exists():
        if visible_files(folder, "*"):
            raise InputError(f"{folder} exists, and is not a LeRobot dataset.")
        return []
    metadata = read_metadata(folder, DatasetWarnings())
    if problem := _layout_problem(metadata):
        raise InputError(
            f"{folder} cannot be added to: {problem}. `greenroom dataset` with output=FOLDER "
            "writes a copy that can."
        )
    dataset = open_folder(folder)
    problems = _feature_problems(metadata, spec) or [
        f"its {problem}" for problem in spec.mismatches(dataset.spec, dataset.spec.observations)
    ]
    if not math.isclose(metadata.info.fps or 0, stored_rate(spec)):
        problems.append(
            f"it has fps {metadata.info.fps or 0:g}, and the robot {stored_rate(spec):g}"
        )
    if problems:
        raise InputError(f"{folder} does not fit this robot: {'; '.join(problems)}.")
    return check_units([dataset], spec)


def _layout_problem(metadata: Metadata) -> str | None:
    info = metadata.info
    if metadata.version != "v3.0":
        return f"it is {metadata.version}, not v3.0"
    if info.data_path != V3_DATA_PATH or info.video_path not in (None, V3_VIDEO_PATH):
        return f"{INFO_FILE} has a data_path or video_path other than LeRobot's"
    data = visible_files(metadata.folder, "data/*/*.parquet")
    try:
        rows = sum(pq.read_metadata(path).num_rows for path in data)
    except (OSError, ValueError) as error:
        return f"a data file cannot be read ({error})"
    for total, count in (("total_frames", rows), ("total_episodes", len(metadata.episodes))):
        if getattr(info, total) != count:
            return f"{INFO_FILE} has {total} {getattr(info, total)}, and the files hold {count}"
    for name, listed in (("episodes", metadata.episodes), ("tasks", metadata.tasks)):
        if sorted(listed) != list(range(len(listed))):
            return f"its {name} are not numbered from 0 without a gap"
    return None


def _feature_problems(metadata: Metadata, spec: RobotSpec) -> list[str]:
    ours, listed = features_of(spec), metadata.info.features
    others = sorted(listed.keys() - {*ours, *OUTCOME_COLUMNS, *BOOKKEEPING_COLUMNS})
    problems = [f"it has {key}, which the robot lacks" for key in others]
    for key, feature in ours.items():
        dtype = "video" if is_video(feature) else "image" if feature.is_image else feature.dtype
        channels_first = (*feature.shape[2:], *feature.shape[:2])
        if (theirs := listed.get(key)) is None:
            problems.append(f"it lacks {key}")
        elif theirs.dtype != dtype or theirs.shape not in (feature.shape, channels_first):
            problems.append(
                f"its {key} is {theirs.dtype} {list(theirs.shape or ())}, and the robot's "
                f"{dtype} {list(feature.shape)}"
            )
    return problems


def _read_contents(folder: Path) -> Contents:
    info = read_json(folder / INFO_FILE)
    tasks = read_metadata(folder, DatasetWarnings()).tasks
    listed = read_json(path) if (path := folder / STATISTICS_FILE).exists() else {}
    places = [
        re.fullmatch(r"chunk-(\d+)/file-(\d+)", f"{path.parent.name}/{path.stem}")
        for path in visible_files(folder, "**/file-*")
    ]
    chunk, file = max((int(place[1]), int(place[2])) for place in places if place)
    return Contents(
        info,
        [tasks[index] for index in sorted(tasks)],
        {key: [ListedStatistics.from_json(figures)] for key, figures in listed.items()},
        pq.read_schema(visible_files(folder, "meta/episodes/*/*.parquet")[0]),
        (chunk, file + 1),
        info["total_episodes"],
        info["total_frames"],
    )
