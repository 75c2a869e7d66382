"""What a chart shows, whether it is drawn as a picture or in a page."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from greenroom.tracking.saved_run import SavedRun, Series

TRAINING, EVALUATION, ROBOT = "#1f8a5b", "#d9531e", "#6b4fbb"
PALETTE = (TRAINING, EVALUATION, "#2b6cb8", ROBOT, "#c2357f", "#b08400", "#12949e", "#5d6773")
_POINTS = 250


@dataclass(frozen=True)
class Line:
    label: str
    colour: str
    series: Series
    band: tuple[np.ndarray, np.ndarray] | None = None  # low and high, [n] each
    marked: bool = False  # few enough points that each is worth a marker


@dataclass(frozen=True)
class Chart:
    title: str
    lines: Sequence[Line]
    dots: Series | None = None
    is_share: bool = False
    logarithmic: bool = False
    has_legend: bool = False  # the main chart always has one
    across: str | None = None  # what the lines' steps count, from 1, if not the run's unit


@dataclass(frozen=True)
class PointCloud:
    title: str
    colour: str
    names: Sequence[str]  # of the two axes
    points: np.ndarray  # [n, 2]


def metric_line(run: SavedRun, name: str, label: str, colour: str) -> list[Line]:
    """The metric's line, or nothing where the run has no finite value of it."""
    if name not in run.metrics or not len((series := run.metrics[name].finite()).steps):
        return []
    series = series.averaged(_POINTS)
    band = None
    if name.endswith("eval/return_mean"):
        edges = [run.metrics.get(name.replace("mean", f"ci_{end}")) for end in ("low", "high")]
        known = [edge.finite().averaged(_POINTS) for edge in edges if edge is not None]
        if len(known) == 2 and all(len(edge.steps) for edge in known):
            low, high = (np.interp(series.steps, edge.steps, edge.values) for edge in known)
            band = (low, high)
    return [Line(label, colour, series, band, "eval/" in name and len(series.steps) <= 60)]


def mean_line(runs: Sequence[SavedRun], name: str, label: str, colour: str) -> list[Line]:
    """The mean of runs, in a band from the least to the greatest of them.

    A run counts only at the steps that it reached: nothing is extrapolated.
    """
    lines = [line for run in runs for line in metric_line(run, name, label, colour)]
    if len(lines) < 2:
        return lines
    steps = np.unique(np.concatenate([line.series.steps for line in lines]))
    values = np.array(  # [run, step]
        [np.interp(steps, x.series.steps, x.series.values, np.nan, np.nan) for x in lines]
    )
    band = (np.nanmin(values, axis=0), np.nanmax(values, axis=0))
    marked = lines[0].marked and len(steps) <= 60
    return [Line(label, colour, Series(steps, np.nanmean(values, axis=0)), band, marked)]


def point_clouds(run: SavedRun) -> list[PointCloud]:
    """The target, and the points visited, along the two elements in which the target is widest."""
    if not (visits := run.visits()):
        return []
    axes = np.sort(np.argsort(-np.ptp(visits["target"], axis=0), kind="stable")[:2])
    names = [*(visits["names"][axis] for axis in axes), "share of the points below"][:2]

    def cloud(title: str, colour: str, points: np.ndarray) -> PointCloud:
        if len(axes) == 1:  # then its cumulative distribution
            points = np.c_[np.sort(points[:, 0]), np.linspace(0, 1, len(points))]
        return PointCloud(title, colour, names, points[:, axes] if len(axes) > 1 else points)

    title = f"Visited in {len(visits['visited'])} episodes of the final policy"
    return [
        cloud("Target", TRAINING, np.array(visits["target"])),
        cloud(title, EVALUATION, np.concatenate(visits["visited"])),
    ]


def overview(run: SavedRun) -> list[Chart]:
    """The charts of curves.png, the main one first."""

    def lines(*wanted: tuple[str, str, str]) -> list[Line]:
        return [line for metric in wanted for line in metric_line(run, *metric)]

    def training(name: str) -> tuple[str, str, str]:
        """Smoothed, unless the run is from a release that did not log that."""
        recent = f"train/recent_{name.removesuffix('_mean')}"
        return recent if recent in run.metrics else f"train/{name}", "training mean", TRAINING

    def scores(name: str) -> list[Line]:
        return lines(
            training(name),
            (f"eval/{name}", "evaluation", EVALUATION),
            (f"robot_eval/{name}", "evaluation on the robot", ROBOT),
        )

    episodes = run.episodes()
    returns = Chart("Return", scores("return_mean"), episodes if len(episodes.steps) else None)
    losses = lines(
        ("learner/loss", "training", TRAINING),
        ("learner/validation_loss", "validation", EVALUATION),
    )
    loss = Chart("Loss", losses, logarithmic=spans_decades(losses))
    waits = lines(
        ("wait/actors_share", "actors", PALETTE[2]), ("wait/learner_share", "learner", ROBOT)
    )
    coverage = lines(
        ("eval/metrics/on_target", "visited points on the target", EVALUATION),
        ("eval/metrics/covered", "target covered", TRAINING),
    )
    charts = [
        Chart("Coverage", coverage, is_share=True, has_legend=True),
        *([] if returns.dots else [loss]),
        *([] if run.is_unpaid else [returns]),
        Chart("Return in a trial on unseen tasks", _trial_line(run), across="episode"),
        Chart("Success rate", scores("success_rate"), is_share=True),
        Chart("Episode length", lines(training("length_mean"))),
        Chart(
            f"{run.unit.capitalize()} a second",
            lines(("speed/steps_per_second", "", TRAINING)),
        ),
        Chart("Time spent waiting", waits, is_share=True, has_legend=True),
    ]
    return [chart for chart in charts if chart.lines or chart.dots][:4]


def _trial_line(run: SavedRun) -> list[Line]:
    if not (returns := (run.summary.get("eval") or {}).get("trial")):
        return []
    series = Series(np.arange(1, len(returns) + 1), np.array(returns, float))
    return [Line("the final policy", EVALUATION, series, marked=len(returns) <= 60)]


def is_share(name: str) -> bool:
    return name.endswith(("success_rate", "_share", "metrics/on_target", "metrics/covered"))


def spans_decades(lines: Sequence[Line]) -> bool:
    values = np.concatenate([line.series.values for line in lines] or [np.zeros(1)])
    return bool(0 < 30 * values.min() < values.max())


def short_number(value: float) -> str:
    for size, suffix in ((1e9, "G"), (1e6, "M"), (1e3, "k")):
        if max(size, 1e4) <= abs(value) < 1e3 * size:
            return f"{value / size:.4g}{suffix}"
    return f"{value + 0.0:,.4g}"
