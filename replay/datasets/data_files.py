"""Which of the parquet files under `data/` hold a dataset's episodes, and which are strays.

A fault in a file that the metadata lists is an error. Any other file is read only if it adds
episodes like the listed ones: copies, leftovers and what a killed recorder wrote are passed over.
"""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from replay.datasets.cameras import has_video
from replay.datasets.columns import BOOKKEEPING_COLUMNS
from replay.datasets.findings import DatasetWarnings
from replay.datasets.metadata import Metadata, visible_files
from replay.datasets.rows import EpisodeRows, read_episode_rows
from replay.datasets.selection import EpisodeSelection
from robots.errors import InputError


def read_data_files(
    metadata: Metadata,
    selection: EpisodeSelection | None,
    reader_version: int,
    findings: DatasetWarnings,
) -> tuple[list[EpisodeRows], set[Path]]:
    """The selected episodes in the order of their numbers, and the stray files."""
    paths, vectors_only = _files_of_its_version(metadata, findings), reader_version > 1
    listed = _listed(paths, metadata) if reader_version > 1 else paths
    episodes: dict[int, EpisodeRows] = {}
    for path in listed:
        try:
            for rows in read_episode_rows(path, metadata, vectors_only, findings):
                if episodes.setdefault(rows.index, rows) is not rows:
                    raise InputError(
                        f"Episode {rows.index} is in both {episodes[rows.index].path} and "
                        f"{path}. Move the wrong one out of the dataset."
                    )
        except InputError:
            if _is_needed(path, metadata, selection):
                raise
    strays = set()
    # A copy's name is longer than its original's.
    for path in sorted(set(paths) - set(listed), key=lambda path: (len(str(path)), path)):
        try:
            found = read_episode_rows(path, metadata, vectors_only, own := DatasetWarnings())
            for rows in found:
                _require_like(rows, episodes, metadata)
        except InputError as error:
            name = path.relative_to(metadata.folder)
            findings.add(f"{name} is not listed under meta/, and is not read. {error}", "stray")
            strays.add(path)
        else:
            episodes |= {rows.index: rows for rows in found}
            findings.update(own)
    if not episodes:
        raise InputError(f"{metadata.folder / 'data'} holds no parquet file with any rows.")
    if selection:
        selection.require_among(episodes, metadata.folder)
    return [episodes[n] for n in sorted(episodes) if not selection or n in selection], strays


def _files_of_its_version(metadata: Metadata, findings: DatasetWarnings) -> list[Path]:
    paths = visible_files(metadata.folder, "data/**/*.parquet")
    # A conversion in place can leave the other version's files behind.
    foreign = "file-" if metadata.file_per_episode else "episode_"
    for path in paths:
        if path.name.startswith(foreign):
            name = path.relative_to(metadata.folder)
            findings.add(f"{name} is not a {metadata.version} file, and is not read.", "foreign")
    return [path for path in paths if not path.name.startswith(foreign)]


def _listed(paths: Sequence[Path], metadata: Metadata) -> Sequence[Path]:
    """Those that the metadata points to. Where it points to none, the next best evidence."""
    stated = [path for path in paths if path in metadata.episodes_by_file]
    numbered = [path for path in paths if _number_in_name(path) in metadata.episodes]
    usual = [path for path in paths if re.fullmatch(r"(episode_|file-)\d+", path.stem)]
    return stated or numbered or usual or paths


def _number_in_name(path: Path) -> int | None:
    named = re.fullmatch(r"episode_(\d+)", path.stem)
    return int(named[1]) if named else None


def _is_needed(path: Path, metadata: Metadata, selection: EpisodeSelection | None) -> bool:
    number = _number_in_name(path)
    held = metadata.episodes_by_file.get(path) if number is None else [number]
    return not (selection and held) or any(index in selection for index in held)


def _require_like(
    rows: EpisodeRows, episodes: Mapping[int, EpisodeRows], metadata: Metadata
) -> None:
    if rows.index in episodes:
        raise InputError(f"Episode {rows.index} is in {episodes[rows.index].path.name} already.")
    if (first := next(iter(episodes.values()), None)) is None:
        return
    for key, values in first.columns.items():
        width = rows.columns[key].shape[1] if key in rows.columns else 0
        if key not in BOOKKEEPING_COLUMNS and width != values.shape[1]:
            raise InputError(f"It has {width} values of {key}, and others {values.shape[1]}.")
    for key, feature in (
        metadata.info.features.items() if rows.index not in metadata.episodes else ()
    ):
        if feature.is_camera and _shows(first, key, metadata) and not _shows(rows, key, metadata):
            raise InputError(f"Episode {rows.index} has no pictures of {key}.")


def _shows(rows: EpisodeRows, camera: str, metadata: Metadata) -> bool:
    return camera in rows.other_columns or has_video(camera, metadata, rows)
