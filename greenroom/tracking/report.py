"""One run's curves.png and report.html."""

import json
from collections.abc import Iterator, Mapping, Sequence
from datetime import timedelta
from typing import Any

from greenroom.tracking.charts import (
    EVALUATION,
    TRAINING,
    Chart,
    is_share,
    metric_line,
    overview,
    point_clouds,
)
from greenroom.tracking.page import Page, Table, number, replace_file
from greenroom.tracking.picture import draw
from greenroom.tracking.saved_run import SavedRun, flattened

LARGEST_VIDEO = 8 << 20  # bytes that may be copied into a page


def write_pictures(run: SavedRun) -> None:
    page = run_page(run)
    replace_file(run.folder / "curves.png", page.picture)
    replace_file(run.folder / "report.html", page.html())


def run_page(run: SavedRun) -> Page:
    title = str(run.config.get("experiment") or run.folder.name)
    seed = f"seed {run.config['seed']}" if "seed" in run.config else ""
    facts = [run.folder.name if run.folder.name != title else "", seed]
    subtitle = " · ".join(fact for fact in facts if fact)
    ending = f"{status_of(run)} at {run.last_step:,} {run.unit}"
    settings = [(key, setting_text(value)) for key, value in flattened(run.config).items()]
    return Page(
        title=title,
        subtitle=subtitle,
        picture=draw(
            overview(run), title, f"{subtitle} · {ending}".strip(" ·"), run.unit, point_clouds(run)
        ),
        tables=[_scores(run), _robot_metrics(run), forgetting_table(run), _details(run)],
        charts=[_small_chart(run, name) for name in charted_names(run)],
        settings=Table("Settings", ("key", "value"), settings),
        status=status_of(run),
        error=str(run.summary.get("error") or ""),
        headlines=list(_headlines(run)),
        video=_video(run),
    )


def status_of(run: SavedRun) -> str:
    """A run that says it is running may have been killed, so this claims neither."""
    status = run.summary.get("status", "running")
    return "unfinished" if status == "running" else str(status)


def charted_names(*runs: SavedRun) -> list[str]:
    names = {
        name: None
        for run in runs
        for name in run.metrics
        if not (run.is_unpaid and "return" in name)
    }
    return [name for name in names if not name.endswith(("_ci_low", "_ci_high"))]


def setting_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)


def _small_chart(run: SavedRun, name: str) -> Chart:
    colour = EVALUATION if "eval/" in name else TRAINING
    return Chart(name, metric_line(run, name, name, colour), is_share=is_share(name))


def _headlines(run: SavedRun) -> Iterator[tuple[str, str, str]]:
    final = run.summary.get("eval") or {}
    for name, label in (("on_target", "Points on the target"), ("covered", "Target covered")):
        if name in (final.get("metrics") or {}):
            yield label, number(final["metrics"][name], ".0%"), "in a mean episode"
    if final and not run.is_unpaid:
        yield "Final return", number(final.get("return_mean")), _interval(final, "95% interval ")
        if trial := final.get("trial"):
            yield "A trial's last episode", number(trial[-1]), f"{number(trial[0])} in its first"
        if final.get("success_rate") is not None:
            episodes = f"of {len(final['returns'])} episodes" if final.get("returns") else ""
            yield "Success rate", number(final["success_rate"], ".0%"), episodes
    latest = {"learner/validation_loss": "Validation loss"}
    if not final:
        latest |= {"eval/return_mean": "Latest evaluation", "train/return_mean": "Training return"}
        latest |= {} if "train/return_mean" in run.metrics else {"learner/loss": "Training loss"}
    for name, label in latest.items():
        if series := run.metrics.get(name):
            yield label, number(series.values[-1]), f"at {series.steps[-1]:,.0f} {run.unit}"
    resumed = run.summary.get("resumed_from_step")
    remark = "" if resumed is None else f"resumed from {number(resumed, ',')}"
    yield run.unit.capitalize(), f"{run.last_step:,}", remark
    if rate := run.summary.get("steps_per_second"):
        yield "Speed", number(rate), f"{run.unit} a second"
    if seconds := run.summary.get("seconds"):
        yield "Time", str(timedelta(seconds=round(seconds))), ""


def _scores(run: SavedRun) -> Table:
    rows = []
    for key, place in (("eval", "simulation"), ("robot_eval", "robot")):
        final = run.summary.get(key) or {}
        tasks = final.get("tasks") or {}
        whole = [("all tasks", final)] if final and len(tasks) != 1 else []
        whole += [(f"all tasks, {n} shown", part) for n, part in final.get("shots", {}).items()]
        for task, score in (*whole, *tasks.items()):
            rows.append(
                (
                    str(task),
                    place,
                    number(len(score.get("returns") or ()) or None),
                    number(score.get("return_mean")),
                    number(score.get("return_std")),
                    _interval(score) or number(None),
                    number(score.get("success_rate"), ".0%"),
                )
            )
    header = ("task", "on", "episodes", "return", "spread", "95% interval", "success")
    return Table("The final policy", header, [] if run.is_unpaid else rows)


def _robot_metrics(run: SavedRun) -> Table:
    final = (run.summary.get("eval") or {}).get("metrics") or {}
    trained = {
        name.removeprefix("train/metrics/"): series.values[-1]
        for name, series in run.metrics.items()
        if name.startswith("train/metrics/")
    }
    rows = [(name, number(final.get(name)), number(trained.get(name))) for name in final | trained]
    header = ("metric", "the final policy", "the last round of training")
    return Table("What the robot reports, as means over steps", header, rows)


def _details(run: SavedRun) -> Table:
    shown = ("run_id", "checkpoint", "weights_sha256", "data")
    details = flattened({key: run.summary[key] for key in shown if run.summary.get(key)})
    return Table("This run", ("key", "value"), [(k, setting_text(v)) for k, v in details.items()])


def _interval(score: Mapping[str, Any], label: str = "") -> str:
    bounds = score.get("return_ci95")
    return f"{label}{number(bounds[0])} to {number(bounds[1])}" if bounds else ""


def _video(run: SavedRun) -> tuple[str, bytes] | None:
    if (last := run.last_video()) is None or last[1].stat().st_size > LARGEST_VIDEO:
        return None
    return f"Evaluation at {last[0]:,} {run.unit}", last[1].read_bytes()


type _Scores = Mapping[str, Mapping[str, Any]]  # by task, then by figure

_TITLE = "Forgetting, by task and stage"


def forgetting_table(run: SavedRun) -> Table:
    """Empty unless the run scores tasks that only its ancestors had."""
    lineage = (run.config.get("continual") or {}).get("lineage")
    settings = run.config.get("tasks") or {}
    if not (lineage and settings.get("earlier")):
        return Table(_TITLE, (), ())
    own = [task["id"] for task in settings.get("train") or ()] or ["default"]
    titles = [_title(stage["run"], stage["trained"]) for stage in lineage]
    stages: list[_Scores] = [stage["scores"] for stage in lineage]
    # The run began by scoring its parent's policy, also on tasks that the parent never played.
    stages[-1] = {**_logged(run, at_start=True), **stages[-1]}
    stages.append((run.summary.get("eval") or {}).get("tasks") or _logged(run, at_start=False))
    earlier = [task["id"] for task in settings["earlier"]]
    rows = [_row(task, stages, task in earlier) for task in dict.fromkeys([*earlier, *stages[-1]])]
    header = ("task", "figure", *titles, _title("this run", own), "lost since its best")
    return Table(_TITLE, header, rows)


def _row(task: str, stages: Sequence[_Scores], is_earlier: bool) -> tuple[str, ...]:
    scores = [stage.get(task, {}) for stage in stages]
    is_share = any(score.get("success_rate") is not None for score in scores)
    values = [score.get("success_rate" if is_share else "return_mean") for score in scores]
    before, lost = [value for value in values[:-1] if value is not None], number(None)
    if is_earlier and before and values[-1] is not None:
        drop = max(0.0, max(before) - values[-1])
        lost = f"{100 * drop:.0f} points" if is_share else number(drop)
    cells = [number(value, ".0%" if is_share else "") for value in values]
    return (task, "success" if is_share else "return", *cells, lost)


def _title(name: str, trained: Sequence[str]) -> str:
    return f"after {name} ({', '.join(trained) if len(trained) <= 3 else f'{len(trained)} tasks'})"


def _logged(run: SavedRun, at_start: bool) -> _Scores:
    scores: dict[str, dict[str, float]] = {}
    for name, series in run.metrics.items():
        if name.startswith("eval/tasks/") and not (at_start and series.steps[0]):
            task, _, figure = name.removeprefix("eval/tasks/").rpartition("/")
            scores.setdefault(task, {})[figure] = float(series.values[0 if at_start else -1])
    return scores
