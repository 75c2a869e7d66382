"""A report's contents as one HTML page that needs no other file and runs no script."""

import base64
import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from jinja2 import Environment, StrictUndefined

from greenroom.tracking.charts import Chart, short_number

LEFT, RIGHT, TOP, BOTTOM = 52, 292, 8, 108


@dataclass(frozen=True)
class Stroke:
    colour: str
    points: str
    band: str | None


@dataclass(frozen=True)
class SmallChart:
    title: str
    latest: str  # empty where there are several lines
    strokes: list[Stroke]
    levels: list[tuple[int, str]]  # the height and label of each grid line
    last_step: str


def lay_out(chart: Chart) -> SmallChart:
    columns = [c for line in chart.lines for c in (line.series.values, *(line.band or ()))]
    low, high = min(c.min() for c in columns), max(c.max() for c in columns)
    if chart.is_share:
        low, high = min(low, 0), max(high, 1)
    elif high - low <= 1e-9 * abs(high):
        low, high = low - (abs(low) or 1), high + (abs(high) or 1)
    last_step = max(line.series.steps[-1] for line in chart.lines) or 1

    def points(steps: np.ndarray, values: np.ndarray) -> str:
        across = LEFT + steps / last_step * (RIGHT - LEFT)
        down = BOTTOM - (values - low) / (high - low) * (BOTTOM - TOP)
        pairs = [f"{x:.1f},{y:.1f}" for x, y in zip(across.tolist(), down.tolist(), strict=True)]
        return " ".join(pairs * 2 if len(pairs) == 1 else pairs)  # a lone point shows as a dot

    def label(value: float) -> str:
        return f"{value:.0%}" if chart.is_share else short_number(float(f"{value:.3g}"))

    strokes = []
    for line in chart.lines:
        steps, band = line.series.steps, None
        if line.band is not None:
            band = f"{points(steps, line.band[0])} {points(steps[::-1], line.band[1][::-1])}"
        strokes.append(Stroke(line.colour, points(steps, line.series.values), band))
    levels = [(BOTTOM, low), ((TOP + BOTTOM) // 2, (low + high) / 2), (TOP, high)]
    return SmallChart(
        chart.title,
        label(chart.lines[0].series.values[-1]) if len(chart.lines) == 1 else "",
        strokes,
        [(height, label(value)) for height, value in levels],
        short_number(last_step),
    )


_SECTIONS = {
    "eval": "Evaluation",
    "robot_eval": "Evaluation on the robot",
    "train": "Training",
    "curriculum": "Training",
    "learner": "Learner",
    "robot": "Robot",
    "speed": "Speed",
    "wait": "Speed",
    "lag": "Speed",
    "replay": "Replay",
}


@dataclass(frozen=True)
class Table:
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    colours: Sequence[str] = ()  # of each row's line in the charts


@dataclass(frozen=True)
class Page:
    title: str
    subtitle: str
    picture: bytes  # PNG
    tables: Sequence[Table]
    charts: Sequence[Chart]  # each titled with its metric's name
    settings: Table
    status: str = ""
    error: str = ""
    headlines: Sequence[tuple[str, str, str]] = ()  # label, value, remark
    video: tuple[str, bytes] | None = None  # caption, MP4

    def html(self) -> bytes:
        sections: dict[str, list[Any]] = {title: [] for title in (*_SECTIONS.values(), "Other")}
        for chart in self.charts:
            if chart.lines:
                sections[_SECTIONS.get(chart.title.split("/")[0], "Other")].append(lay_out(chart))
        environment = Environment(
            autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
        )
        environment.filters["base64"] = lambda data: base64.b64encode(data).decode()
        source = Path(__file__).with_name("page.html").read_text("utf-8")
        text = environment.from_string(source).render(
            page=self, sections=sections, left=LEFT, right=RIGHT
        )
        return text.encode("utf-8", "replace")


def number(value: Any, form: str = "") -> str:
    """A figure for a reader, or a dash where the run has none."""
    if not isinstance(value, int | float) or not math.isfinite(value):
        return "\N{EN DASH}"
    return format(value, form or (",.0f" if 1e3 <= abs(value) < 1e12 else ".4g"))


def replace_file(path: Path, content: bytes) -> None:
    """A browser never sees half a file, and a full disk leaves the older one."""
    partial = path.with_name(f".{path.name}.partial")
    try:
        partial.write_bytes(content)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
