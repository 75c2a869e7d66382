"""The geometry of a report's small SVG charts. Matplotlib would take seconds to draw dozens."""

from dataclasses import dataclass

import numpy as np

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
