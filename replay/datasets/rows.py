"""The parquet files under `data/`, cut into episodes."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from replay.datasets.findings import DatasetWarnings
from replay.datasets.metadata import Metadata, visible_files
from robots.errors import InputError
from robots.spec import Arrays

_LFS_POINTER = b"version https://git-lfs"


@dataclass(frozen=True)
class EpisodeRows:
    index: int  # the episode's number in the dataset
    path: Path
    rows: np.ndarray  # [T] positions in the file
    columns: Arrays  # [T, width] the numeric ones, as stored
    other_columns: tuple[str, ...]  # images, text and lists of uneven length

    def __len__(self) -> int:
        return len(self.rows)

    def scalars(self, column: str) -> np.ndarray | None:
        """`[T]`, or None where the column is absent, is wider or has gaps."""
        values = self.columns.get(column)
        usable = values is not None and values.shape[1] == 1 and np.isfinite(values).all()
        return values[:, 0] if values is not None and usable else None


def read_episode_rows(metadata: Metadata, findings: DatasetWarnings) -> list[EpisodeRows]:
    """Every episode that the files hold, whatever the metadata lists, in the order of numbers."""
    episodes: dict[int, EpisodeRows] = {}
    for path in _data_files(metadata, findings):
        for episode in _episodes_in(path, metadata, findings):
            if episode.index in episodes:
                raise InputError(
                    f"Episode {episode.index} is in both {episodes[episode.index].path} and "
                    f"{path}. Move the wrong one out of the dataset."
                )
            episodes[episode.index] = episode
    if not episodes:
        raise InputError(f"{metadata.folder / 'data'} holds no parquet file with any rows.")
    return [episodes[index] for index in sorted(episodes)]


def unreadable(path: Path, error: Exception) -> InputError:
    cause = f"{error}. Was its recording or download cut short?"
    try:
        with path.open("rb") as file:
            if file.read(len(_LFS_POINTER)) == _LFS_POINTER:
                cause = "it is a Git LFS pointer. Run `git lfs pull`."
    except OSError as refusal:
        cause = f"{refusal.strerror}."
    return InputError(f"{path} cannot be read: {cause}")


def _data_files(metadata: Metadata, findings: DatasetWarnings) -> list[Path]:
    paths = visible_files(metadata.folder, "data/**/*.parquet")
    # A conversion in place can leave the other version's files behind.
    foreign = "file-" if metadata.file_per_episode else "episode_"
    for path in paths:
        if path.name.startswith(foreign):
            name = path.relative_to(metadata.folder)
            findings.add(f"{name} is not a {metadata.version} file, and is not read.", "foreign")
    return [path for path in paths if not path.name.startswith(foreign)]


def _episodes_in(
    path: Path, metadata: Metadata, findings: DatasetWarnings
) -> Iterator[EpisodeRows]:
    name = path.relative_to(metadata.folder)
    try:
        with pq.ParquetFile(path) as file:
            schema, count = file.schema_arrow, file.metadata.num_rows
            table = file.read([f.name for f in schema if _is_numeric(f.type)], use_threads=False)
    except (OSError, pa.ArrowException) as error:
        raise unreadable(path, error) from None
    if not count:
        findings.add(f"{name} has no rows.", "empty file")
        return
    matrices = {key: _matrix(table[key]) for key in table.column_names}
    columns = {key: matrix for key, matrix in matrices.items() if matrix is not None}
    others = tuple(key for key in schema.names if key not in columns)
    whole = EpisodeRows(-1, path, np.arange(count), columns, others)
    numbers = _episode_numbers(whole, metadata, findings)
    order = np.argsort(numbers, kind="stable")
    for rows in np.split(order, np.flatnonzero(np.diff(numbers[order])) + 1):
        index = int(numbers[rows[0]])
        rows = _in_time_order(whole, rows, index, findings)
        yield EpisodeRows(index, path, rows, {k: v[rows] for k, v in columns.items()}, others)


def _episode_numbers(
    file: EpisodeRows, metadata: Metadata, findings: DatasetWarnings
) -> np.ndarray:
    stored = file.scalars("episode_index")
    named = re.fullmatch(r"episode_(\d+)", file.path.stem)
    if named and (stored is None or (stored == stored[0]).all()):
        # Videos go by the file's name, and merging tools often leave the column as it was.
        if stored is not None and stored[0] != int(named[1]):
            message = f"{file.path.name} has episode_index {stored[0]}. Its name is trusted."
            findings.add(message, "episode_index")
        return np.full(len(file), int(named[1]))
    if stored is not None:
        return stored.astype(np.int64)
    place = [int(number) for number in re.findall(r"\d+", file.path.parent.name + file.path.stem)]
    lengths = {
        index: row.get("length") or 0
        for index, row in sorted(metadata.episodes.items())
        if [row.get("data/chunk_index"), row.get("data/file_index")] == place
    }
    if sum(lengths.values()) != len(file):
        raise InputError(
            f"{file.path} has no episode_index column, and meta/episodes does not account for "
            f"its {len(file)} rows, so where its episodes end is unknown."
        )
    return np.repeat(list(lengths), list(lengths.values()))


def _in_time_order(
    file: EpisodeRows, rows: np.ndarray, index: int, findings: DatasetWarnings
) -> np.ndarray:
    frames, times = file.scalars("frame_index"), file.scalars("timestamp")
    if frames is None:
        return rows
    ordered = rows[np.argsort(frames[rows], kind="stable")]
    gaps = np.diff(frames[ordered])
    if (gaps == 0).any():
        if times is None or (np.diff(times[rows]) <= 0).any():
            raise InputError(
                f"{file.path} repeats a frame_index in episode {index}: two recordings seem to "
                "share that number. Give each its own episode_index."
            )
        findings.add(f"Episode {index} repeats a frame_index. Timestamps are trusted.", "repeats")
        return rows
    if (gaps > 1).any():
        findings.add(f"Episode {index} skips frames in frame_index.", "skips")
    if (ordered != rows).any():
        findings.add(f"Episode {index} is out of order. It is read by frame_index.", "order")
    return ordered


def _is_list(kind: pa.DataType) -> bool:
    return isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType)


def _is_numeric(kind: pa.DataType) -> bool:
    kind = getattr(kind, "storage_type", kind)
    if _is_list(kind):
        return _is_numeric(kind.value_type)
    return pa.types.is_floating(kind) or pa.types.is_integer(kind) or pa.types.is_boolean(kind)


def _matrix(column: pa.ChunkedArray) -> np.ndarray | None:
    """`[rows, width]` with NaN for what is null, or None if the rows differ in width."""
    values = column.combine_chunks()
    values = getattr(values, "storage", values)
    present = values.is_valid().to_numpy(zero_copy_only=False)
    values = values.drop_null()
    while _is_list(values.type):
        lengths = values.value_lengths().to_numpy(zero_copy_only=False)
        if not len(lengths) or not (lengths == lengths[0]).all():
            return None
        values = values.flatten()
    if not len(values):
        return None
    values = values.cast(pa.float64(), safe=False) if values.null_count else values
    matrix = values.to_numpy(zero_copy_only=False).reshape(present.sum(), -1)
    if present.all():
        return matrix
    filled = np.full((len(present), matrix.shape[1]), np.nan)
    filled[present] = matrix
    return filled
