"""A report's contents as one HTML page that needs no other file and runs no script."""

import base64
import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from jinja2 import Environment, StrictUndefined

from greenroom.tracking.charts import Chart
from greenroom.tracking.small_chart import LEFT, RIGHT, lay_out

_SECTIONS = {
    "eval": "Evaluation",
    "robot_eval": "Evaluation on the robot",
    "train": "Training",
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
