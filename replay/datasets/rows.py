"""A parquet file under `data/`, cut into episodes."""

import re
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from replay.datasets.findings import DatasetWarnings
from replay.datasets.metadata import ListedFeature, Metadata
from robots.errors import InputError
from robots.lfs import LFS_ADVICE, is_lfs_pointer
from robots.spec import Arrays


@dataclass(frozen=True)
class EpisodeRows:
    index: int  # the episode's number in the dataset
    path: Path
    rows: np.ndarray  # [T] positions in the file
    columns: Arrays  # [T, width] the numeric ones, as stored
    other_columns: tuple[str, ...]  # images, text and lists of uneven length
    image_arrays: tuple[str, ...]  # those of them that hold a depth map or a picture as numbers

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def chunk(self) -> int:
        """The number of its file's folder."""
        number = re.search(r"\d+", self.path.parent.name)
        return int(number[0]) if number else 0

    def scalars(self, column: str) -> np.ndarray | None:
        """`[T]`, or None where the column is absent, is wider or has gaps."""
        values = self.columns.get(column)
        usable = values is not None and values.shape[1] == 1 and np.isfinite(values).all()
        return values[:, 0] if values is not None and usable else None


def unreadable(path: Path, error: Exception) -> InputError:
    cause = f"{error}. Is it damaged, or was its recording or download cut short?"
    try:
        path.open("rb").close()
        cause = f"{LFS_ADVICE}." if is_lfs_pointer(path) else cause
    except OSError as refusal:
        cause = f"{refusal.strerror}."
    return InputError(f"{path} cannot be read: {cause}")


def read_episode_rows(
    path: Path, metadata: Metadata, vectors_only: bool, findings: DatasetWarnings
) -> list[EpisodeRows]:
    """Every episode that the file holds. With `vectors_only`, its `image_arrays` stay unread."""
    try:
        with pq.ParquetFile(path) as file:
            schema, count = file.schema_arrow, file.metadata.num_rows
            numeric = [field for field in schema if _is_numeric(field.type)]
            images = tuple(f.name for f in numeric if vectors_only and _is_image_array(f, metadata))
            table = file.read([f.name for f in numeric if f.name not in images], use_threads=False)
        matrices = {key: _matrix(table[key]) for key in table.column_names}
    except (OSError, KeyError, pa.ArrowException) as error:
        raise unreadable(path, error) from None
    if not count:
        findings.add(f"{path.relative_to(metadata.folder)} has no rows.", "empty file")
        return []
    columns = {key: matrix for key, matrix in matrices.items() if matrix is not None}
    others = tuple(key for key in schema.names if key not in columns)
    whole = EpisodeRows(-1, path, np.arange(count), columns, others, images)
    numbers = _episode_numbers(whole, metadata, findings)
    order, episodes = np.argsort(numbers, kind="stable"), []
    for rows in np.split(order, np.flatnonzero(np.diff(numbers[order])) + 1):
        index = int(numbers[rows[0]])
        rows = _in_time_order(whole, rows, index, findings)
        cut = {key: values[rows] for key, values in columns.items()}
        episodes.append(replace(whole, index=index, rows=rows, columns=cut))
    return episodes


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


def _element_type(kind: pa.DataType) -> tuple[pa.DataType, int]:
    """What a column's lists hold, and how deeply they are nested."""
    kind = getattr(kind, "storage_type", kind)
    if not _is_list(kind):
        return kind, 0
    element, levels = _element_type(kind.value_type)
    return element, levels + 1


def _is_numeric(kind: pa.DataType) -> bool:
    kind, _ = _element_type(kind)
    return pa.types.is_floating(kind) or pa.types.is_integer(kind) or pa.types.is_boolean(kind)


def _is_image_array(field: pa.Field, metadata: Metadata) -> bool:
    """Recorders seldom flag a depth map, but give it two axes, and uint16 or a telling name."""
    listed = metadata.info.features.get(field.name) or ListedFeature()
    element, axes = _element_type(field.type)
    if listed.shape:
        axes = sum(size != 1 for size in listed.shape)
    named = "depth" in field.name.lower() or field.name.startswith("observation.image")
    is_uint16 = pa.types.is_uint16(element) or listed.dtype == "uint16"
    is_image = listed.is_depth or (axes >= 2 and (named or is_uint16))
    return is_image and field.name.startswith("observation")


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
