"""What a LeRobot dataset has no place for, kept in one side file that LeRobot ignores.

Its header holds the format version and the robot's spec. Each row holds an episode without its
observations, and that episode's final pictures as PNG.
"""

import io
import json
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from PIL import Image

from replay.datasets.clips import Clip, ParquetClip
from replay.datasets.findings import Findings
from replay.episode import Episode, NewerFormatError, require_known_format
from robots.spec import RobotSpec

FORMAT_VERSION = 1
EXTRAS_FILE = "meta/greenroom.parquet"
_HEADER = b"greenroom"
_GROUP_BYTES = 1 << 20


@dataclass(frozen=True)
class Extras:
    folder: Path
    spec: RobotSpec
    episodes: list[Episode]  # by episode_index
    final_cameras: list[set[str]]  # by episode_index: those that have a final picture

    def final_picture(self, key: str, index: int) -> Clip | None:
        if key not in self.final_cameras[index]:
            return None
        return ParquetClip(self.folder, self.folder / EXTRAS_FILE, key, np.array([index]))


class ExtrasWriter:
    def __init__(self, folder: Path, spec: RobotSpec) -> None:
        self._cameras = [key for key, feature in spec.observations.items() if feature.is_image]
        fields = [(name, pa.large_binary()) for name in ("episode", *self._cameras)]
        self._schema = pa.schema(fields, spec_header(spec))
        (folder / EXTRAS_FILE).parent.mkdir(exist_ok=True)
        self._file = pq.ParquetWriter(folder / EXTRAS_FILE, self._schema, write_statistics=False)
        self._rows: list[dict[str, bytes]] = []
        self._bytes = 0

    def add(self, episode: Episode) -> None:
        final = dict(episode.final_observation or {})
        row = {key: encode_png(final.pop(key)) for key in self._cameras if key in final}
        row["episode"] = replace(episode, observations={}, final_observation=final).to_bytes()
        self._rows.append(row)
        self._bytes += sum(map(len, row.values()))
        if self._bytes > _GROUP_BYTES:
            self._flush()

    def close(self) -> None:
        self._flush()
        self._file.close()

    def _flush(self) -> None:
        if self._rows:
            self._file.write_table(pa.Table.from_pylist(self._rows, self._schema))
        self._rows, self._bytes = [], 0


def read_extras(folder: Path, findings: Findings) -> Extras | None:
    path = folder / EXTRAS_FILE
    if not path.exists():
        return None
    episodes, pictured = [], []
    try:
        with pq.ParquetFile(path) as file:
            spec = spec_in_header(file.schema_arrow, path)
            for group in range(file.num_row_groups):
                for row in file.read_row_group(group).to_pylist():
                    episodes.append(Episode.from_bytes(row.pop("episode")))
                    pictured.append({key for key, png in row.items() if png})
        if spec is None:
            raise ValueError("it has no header")
    except NewerFormatError:
        raise
    except (OSError, ValueError, KeyError, TypeError, pa.ArrowException) as error:
        findings.add(f"{EXTRAS_FILE} cannot be read, so units and endings are unknown: {error}")
        return None
    return Extras(folder, spec, episodes, pictured)


def spec_header(spec: RobotSpec) -> dict[bytes, str]:
    """Metadata for a parquet schema."""
    return {_HEADER: json.dumps({"format_version": FORMAT_VERSION, "spec": spec.to_json()})}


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
