"""Charts drawn as one PNG: the first, or clouds of points, across the top, the rest beneath."""

import io
import warnings
from collections.abc import Sequence
from typing import Literal

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator, NullLocator, PercentFormatter

from greenroom.tracking.charts import Chart, PointCloud, short_number
from greenroom.tracking.saved_run import Series

_INK, _FAINT = "#1c2420", "#66716b"
_MOST_DOTS = 30_000
_STYLE = {
    "text.parse_math": False,  # a `$` in a user's text is a dollar
    "text.usetex": False,
    "text.color": _INK,
    "font.size": 9.5,
    "axes.edgecolor": "#c9d0cc",
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.labelcolor": _FAINT,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.spines.left": False,
    "axes.titlelocation": "left",
    "axes.titlesize": 11,
    "axes.titleweight": "bold",
    "axes.titley": 1.0,  # placing titles automatically lays every axis out a second time
    "grid.color": "#e9edea",
    "xtick.color": _FAINT,
    "ytick.color": _FAINT,
    "xtick.major.size": 0,
    "ytick.major.size": 0,
    "legend.edgecolor": "none",
    "legend.framealpha": 0.85,
}


def draw(
    charts: Sequence[Chart], title: str, subtitle: str, unit: str, clouds: Sequence[PointCloud] = ()
) -> bytes:
    main, small = (None, charts[:3]) if clouds or not charts else (charts[0], charts[1:])
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.simplefilter("ignore")  # such as of a glyph that the font lacks
        height = 8.0 if small else 5.4
        figure = Figure(figsize=(11, height), dpi=130)
        figure.text(0.065, 1 - 0.42 / height, title, size=16, weight="bold")
        figure.text(0.065, 1 - 0.68 / height, subtitle, color=_FAINT)
        ratios = [2, 1] if small else [1]
        grid = figure.add_gridspec(
            len(ratios), max(len(small), 1), height_ratios=ratios, hspace=0.36, wspace=0.22
        )
        grid.update(left=0.065, right=0.975, top=1 - 1.2 / height, bottom=0.6 / height)
        if clouds:
            top = grid[0, :].subgridspec(1, len(clouds), wspace=0.12)
            _scatter(list(top.subplots(sharex=True, sharey=True, squeeze=False)[0]), clouds)
        elif main:
            _plot(figure.add_subplot(grid[0, :]), main, unit, is_main=True)
        else:
            figure.text(0.5, 0.45, "Nothing was logged.", size=13, color=_FAINT, ha="center")
        for index, chart in enumerate(small):
            _plot(figure.add_subplot(grid[1, index]), chart, unit, is_main=False)
        png = io.BytesIO()
        figure.savefig(png, format="png", dpi=130, pil_kwargs={"compress_level": 3})
    return png.getvalue()


def _plot(axes: Axes, chart: Chart, unit: str, is_main: bool) -> None:
    legend = []
    if chart.dots is not None:
        dots = _visible(chart.dots)
        alpha = float(np.clip(25 / np.sqrt(len(dots.steps)), 0.12, 0.6))
        size = 3.5 if len(dots.steps) < 5_000 else 2.2
        axes.plot(dots.steps, dots.values, "o", ms=size, mew=0, alpha=alpha, color="#5fb38c")
        (key,) = axes.plot([], [], "o", ms=4, mew=0, color="#8fcaae")
        legend.append((key, f"each of {len(chart.dots.steps):,} episodes"))
    for line in chart.lines:
        steps = line.series.steps
        if line.band is not None:
            axes.fill_between(steps, *line.band, color=line.colour, alpha=0.18, lw=0)
        marker = "o" if line.marked or len(steps) == 1 else ""
        width = 1.9 if is_main else 1.3
        (drawn,) = axes.plot(
            steps, line.series.values, color=line.colour, lw=width, marker=marker, ms=2.4 * width
        )
        legend.append((drawn, line.label))
    axes.set_title(chart.title)
    axes.set_xlabel(chart.across or unit)
    if chart.across:
        axes.axhline(0, lw=0)  # or any difference between two points would fill the chart
    else:
        axes.set_xlim(left=0)
    axes.xaxis.set_major_locator(MaxNLocator(8 if is_main else 4, steps=[1, 2, 5], integer=True))
    axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: short_number(value)))
    if chart.logarithmic:
        axes.set_yscale("log")
        axes.yaxis.set_minor_locator(NullLocator())
    else:
        axes.yaxis.set_major_locator(MaxNLocator(6 if is_main else 4, steps=[1, 2, 2.5, 5]))
    axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: short_number(value)))
    if chart.is_share:
        axes.set_ylim(-0.04, 1.04)
        axes.set_yticks([0, 0.25, 0.5, 0.75, 1])
        axes.yaxis.set_major_formatter(PercentFormatter(1))
    if is_main or chart.has_legend:
        handles, labels = zip(*legend, strict=True)
        axes.legend(handles, labels, loc=_free_corner(chart), fontsize=9.5 if is_main else 8)


def _scatter(panels: Sequence[Axes], clouds: Sequence[PointCloud]) -> None:
    """To one scale, with the first cloud faintly behind the others."""
    for axes, cloud in zip(panels, clouds, strict=True):
        if cloud is not clouds[0]:
            axes.plot(*clouds[0].points.T, "o", ms=3.5, mew=0, color="#cfd8d3")
        axes.plot(*cloud.points.T, "o", ms=3, mew=0, alpha=0.7, color=cloud.colour)
        axes.set(title=cloud.title, xlabel=cloud.names[0], ylabel=cloud.names[1])
    spans = np.ptp(np.concatenate([cloud.points for cloud in clouds]), axis=0)
    if spans.max() < 3 * spans.min():  # else they are likely in different units
        for axes in panels:
            axes.set_aspect("equal")


def _visible(dots: Series) -> Series:
    """One dot for each patch of the picture that has any: the rest would lie on top of it."""
    if len(dots.steps) <= _MOST_DOTS:
        return dots
    column, row = (
        ((values - values.min()) / (np.ptp(values) or 1) * (cells - 1)).astype(int)
        for values, cells in ((dots.steps, 600), (dots.values, 250))
    )
    patches = np.full((600, 250), -1)
    patches[column, row] = np.arange(len(column))
    shown = patches[patches >= 0]
    return Series(dots.steps[shown], dots.values[shown])


def _free_corner(chart: Chart) -> Literal["lower right", "upper right"]:
    """Matplotlib's own search for a place tests every dot, which takes seconds."""
    values = chart.lines[0].series.values if chart.lines else np.zeros(1)
    level = 0.5 if chart.is_share else (values.min() + values.max()) / 2
    return "lower right" if values[-(len(values) // 4 + 1) :].mean() > level else "upper right"
