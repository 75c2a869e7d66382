"""A run folder read back: its config, its summary and its logs as arrays."""

import json
import math
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import msgspec
import numpy as np
import yaml

from greenroom.checkpoints.run_folder import SUMMARY_VERSION
from greenroom.tracking.logs import EPISODES, METRICS, VIDEOS, decode_rows
from robots.errors import InputError

MOST_ROWS = 4_000  # more than a picture has pixels across
_FEW_ROWS = 500
VISITS, VISITS_VERSION = "visits.json", 1


class _Episode(msgspec.Struct, gc=False):
    step: float
    total_reward: float | None = msgspec.field(name="return")


@dataclass(frozen=True)
class Series:
    steps: np.ndarray  # [n] ascending
    values: np.ndarray  # [n] NaN where the logged value was not finite

    def finite(self) -> "Series":
        keep = np.isfinite(self.values)
        return Series(self.steps[keep], self.values[keep])

    def averaged(self, points: int) -> "Series":
        """The means of at most `points` stretches of equally many rows."""
        if len(self.steps) <= points:
            return self
        edges = np.linspace(0, len(self.steps), points + 1).astype(int)
        steps, values = (
            np.add.reduceat(column, edges[:-1]) / np.diff(edges)
            for column in (self.steps, self.values)
        )
        return Series(steps, values)


@dataclass(frozen=True)
class SavedRun:
    folder: Path
    config: Mapping[str, Any]
    summary: Mapping[str, Any]
    metrics: Mapping[str, Series]

    @classmethod
    def from_logs(cls, folder: Path, config: Mapping[str, Any], summary: Mapping[str, Any]) -> Self:
        return cls(folder.resolve(), config, summary, read_metrics(folder))

    @classmethod
    def load(cls, folder: Path) -> Self:
        config = _read_mapping(folder / "config.yaml")
        summary = _read_mapping(folder / "summary.json")
        version = summary.get("format_version", SUMMARY_VERSION)
        if not isinstance(version, int) or version > SUMMARY_VERSION:
            raise InputError(
                f"{folder} has format {version}, and this Greenroom reads up to "
                f"{SUMMARY_VERSION}. Upgrade Greenroom."
            )
        return cls.from_logs(folder, config, summary)

    @property
    def unit(self) -> str:
        return str(self.summary.get("unit", "steps"))

    @property
    def last_step(self) -> int:
        return int(max((series.steps[-1] for series in self.metrics.values()), default=0))

    def episodes(self) -> Series:
        """Each training episode's return."""
        lines, decoder = _read(self.folder / EPISODES), msgspec.json.Decoder(_Episode)
        try:
            episodes = decoder.decode_lines(lines)
        except ValueError:  # a torn line, so take the slow way round it
            episodes = []
            for line in lines.splitlines():
                with suppress(ValueError):
                    episodes.append(decoder.decode(line))
        steps = np.array([episode.step for episode in episodes], float)
        return Series(steps, np.array([e.total_reward for e in episodes], float)).finite()

    @property
    def is_unpaid(self) -> bool:
        """Its robot gives no reward, so its returns say nothing."""
        returns = [s.values for name, s in self.metrics.items() if name.endswith("/return_mean")]
        has_target = bool((self.config.get("marginal") or {}).get("points"))
        return has_target and not any(values.any() for values in returns)

    def visits(self) -> dict[str, Any]:
        """The `names` of some elements, their `target` points, and each episode's `visited`."""
        visits = _read_mapping(self.folder / VISITS)
        return visits if visits.get("format_version") == VISITS_VERSION else {}

    def last_video(self) -> tuple[int, Path] | None:
        for row in reversed(list(decode_rows(_read(self.folder / VIDEOS).splitlines()))):
            path = (self.folder / str(row.get("path"))).resolve()
            if path.is_relative_to(self.folder) and path.is_file():
                return row["step"], path
        return None


def read_metrics(folder: Path) -> dict[str, Series]:
    """Each metric by step. A long run's routine rows are thinned evenly."""
    lines = _read(folder / METRICS).splitlines()
    if (stride := math.ceil(len(lines) / MOST_ROWS)) > 1:
        lines = _thinned(lines, stride)
    columns = defaultdict(list)
    for row in sorted(decode_rows(lines), key=lambda row: row["step"]):
        step = row.pop("step")
        for name, value in row.items():
            if value is None or isinstance(value, int | float):
                columns[name].append((step, math.nan if value is None else value))
    return {name: Series(*np.array(points, float).T) for name, points in columns.items()}


def _thinned(lines: list[bytes], stride: int) -> list[bytes]:
    """Rows are counted by kind, so that a kind logged every other row cannot fall between."""
    kinds = defaultdict(list)
    kept = set()
    for index, line in enumerate(lines):
        if b"eval/" in line or b"null" in line:
            kept.add(index)
        else:  # told apart by the section of the first name and the number of names
            kinds[line[: line.find(b"/")].rpartition(b'"')[2], line.count(b"/")].append(index)
    for rows in kinds.values():
        kept.update(rows if len(rows) <= _FEW_ROWS else [*rows[::stride], rows[-1]])
    return [lines[index] for index in sorted(kept)]


def flattened(section: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """A config with the dotted keys that a user types."""
    flat = {}
    for key, value in section.items():
        if isinstance(value, Mapping) and value:
            flat.update(flattened(value, f"{prefix}{key}."))
        else:
            flat[f"{prefix}{key}"] = value
    return flat


def _read(path: Path) -> bytes:
    return path.read_bytes() if path.exists() else b""


def _read_mapping(path: Path) -> dict[str, Any]:
    """Empty where the run was killed before it wrote the file."""
    try:
        text = _read(path).decode("utf-8-sig")
        parse = json.loads if path.suffix == ".json" else yaml.safe_load
        content = parse(text) if text.strip() else {}
    except (OSError, ValueError, yaml.YAMLError) as error:
        raise InputError(f"{path} cannot be read: {error}") from error
    if not isinstance(content, dict):
        raise InputError(f"{path} holds a {type(content).__name__} where a mapping is wanted.")
    return content
