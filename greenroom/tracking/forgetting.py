"""The table of forgetting: each task's score after each stage of a policy's life."""

from collections.abc import Mapping, Sequence
from typing import Any

from greenroom.tracking.page import Table, number
from greenroom.tracking.saved_run import SavedRun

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
