"""What a LeRobot dataset has no place for, kept in one side file that LeRobot ignores.

Its header holds the format version and the robot's spec. Each row holds an episode without its
observations, and that episode's final pictures as PNG. The row of an episode that another program
wrote is empty.
"""

import io
import json
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from PIL import Image

from replay.datasets.clips import Clip, ParquetClip
from replay.datasets.findings import DatasetWarnings
from replay.episode import Episode, NewerFormatError, require_known_format
from robots.spec import RobotSpec

FORMAT_VERSION = 2  # added empty rows; a file that can have none is stored as 1
EXTRAS_FILE = "meta/greenroom.parquet"
_HEADER = b"greenroom"
_GROUP_BYTES = 1 << 20


@dataclass(frozen=True)
class Extras:
    folder: Path
    spec: RobotSpec
    episodes: list[Episode | None]  # by episode_index
    final_cameras: list[set[str]]  # by episode_index: those that have a final picture

    def final_picture(self, key: str, index: int) -> Clip | None:
        if key not in self.final_cameras[index]:
            return None
        return ParquetClip(self.folder, self.folder / EXTRAS_FILE, key, np.array([index]))


class ExtrasWriter:
    def __init__(self, folder: Path, spec: RobotSpec) -> None:
        self._cameras = [key for key, feature in spec.observations.items() if feature.is_image]
        self._path, self._spec = folder / EXTRAS_FILE, spec
        self._path.parent.mkdir(exist_ok=True)
        self._version = 1
        self._rows: list[dict[str, bytes]] = []
        self._bytes = 0

    def follow(self, earlier: Extras | None, count: int) -> None:
        """Begin with the rows of the `count` episodes that a dataset already has."""
        kept = min(count, len(earlier.episodes)) if earlier else 0
        self._version = FORMAT_VERSION if count else 1
        if earlier:
            with pq.ParquetFile(earlier.folder / EXTRAS_FILE) as file:
                groups = map(file.read_row_group, range(file.num_row_groups))
                for row in islice((row for group in groups for row in group.to_pylist()), kept):
                    self._append(row)
        self._rows += [{}] * (count - kept)

    def add(self, episode: Episode) -> None:
        final = dict(episode.final_observation or {})
        row = {key: encode_png(final.pop(key)) for key in self._cameras if key in final}
        bare = replace(episode, observations={}, final_observation=final, videos={})
        self._append(row | {"episode": bare.to_bytes()})

    def close(self) -> None:
        self._flush()
        self._file.close()

    @cached_property
    def _file(self) -> pq.ParquetWriter:
        fields = [(name, pa.large_binary()) for name in ("episode", *self._cameras)]
        schema = pa.schema(fields, spec_header(self._spec, self._version))
        return pq.ParquetWriter(self._path, schema, write_statistics=False)

    def _append(self, row: dict[str, bytes]) -> None:
        self._rows.append(row)
        self._bytes += sum(len(cell) for cell in row.values() if cell)
        if self._bytes > _GROUP_BYTES:
            self._flush()

    def _flush(self) -> None:
        if self._rows:
            self._file.write_table(pa.Table.from_pylist(self._rows, self._file.schema))
        self._rows, self._bytes = [], 0


def read_extras(folder: Path, findings: DatasetWarnings) -> Extras | None:
    path = folder / EXTRAS_FILE
    if not path.exists():
        return None
    episodes, pictured = [], []
    try:
        with pq.ParquetFile(path) as file:
            spec = spec_in_header(file.schema_arrow, path)
            for group in range(file.num_row_groups):
                for row in file.read_row_group(group).to_pylist():
                    stored = row.pop("episode")
                    episodes.append(None if stored is None else Episode.from_bytes(stored))
                    pictured.append({key for key, png in row.items() if png})
        if spec is None:
            raise ValueError("it has no header")
    except NewerFormatError:
        raise
    except (OSError, ValueError, KeyError, TypeError, pa.ArrowException) as error:
        findings.add(f"{EXTRAS_FILE} cannot be read, so units and endings are unknown: {error}")
        return None
    return Extras(folder, spec, episodes, pictured)


def spec_header(spec: RobotSpec, version: int = 1) -> dict[bytes, str]:
    """Metadata for a parquet schema."""
    return {_HEADER: json.dumps({"format_version": version, "spec": spec.to_json()})}


def spec_in_header(schema: pa.Schema, path: Path) -> RobotSpec | None:
    if _HEADER not in (schema.metadata or {}):
        return None
    header = json.loads(schema.metadata[_HEADER])
    require_known_format(path, header["format_version"], FORMAT_VERSION)
    return RobotSpec.from_json(header["spec"])


def encode_png(image: np.ndarray) -> bytes:
    stored = io.BytesIO()
    pixels = image.astype(np.uint8, copy=False)
    Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels).save(stored, "PNG")
    return stored.getvalue()
