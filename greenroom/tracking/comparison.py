"""Several runs on one page, with the seeds of one config drawn as a mean and a band."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import cycle
from statistics import fmean, stdev
from typing import Any

from greenroom.tracking.charts import PALETTE, Chart, is_share, mean_line, spans_decades
from greenroom.tracking.page import Page, Table, number
from greenroom.tracking.picture import draw
from greenroom.tracking.report import charted_names, setting_text, status_of
from greenroom.tracking.saved_run import SavedRun, flattened

# Runs that differ only in these keys and sections are repeats of one config.
_INCIDENTAL = ("seed", "run_dir", "run_id", "resume", "wandb", "experience", "hydra", "sweep")
_LONGEST_LABEL = 60
_OVERVIEW = {
    "eval/return_mean": "Evaluation return",
    "eval/success_rate": "Evaluation success rate",
    "train/return_mean": "Training return",
    "learner/validation_loss": "Validation loss",
    "learner/loss": "Training loss",
    "speed/steps_per_second": "Steps a second",
}


@dataclass(frozen=True)
class Group:
    label: str
    colour: str
    settings: dict[str, str]  # those in which the groups differ
    runs: Sequence[SavedRun]


def group_seeds(runs: Sequence[SavedRun]) -> list[Group]:
    members: dict[Any, list[SavedRun]] = {}
    for run in runs:
        # With no config, nothing says that two runs are alike.
        members.setdefault(frozenset(_settings(run).items()) or run.folder, []).append(run)
    settings = [_settings(alike[0]) for alike in members.values()]
    keys = {key: None for each in settings for key in each}
    differing = [key for key in keys if len({each.get(key) for each in settings}) > 1]
    own = [{key: each.get(key, number(None)) for key in differing} for each in settings]
    labels = [
        _label(alike[0], each, own) for alike, each in zip(members.values(), own, strict=True)
    ]
    counts = Counter(labels)
    groups = []
    for index, (alike, colour) in enumerate(zip(members.values(), cycle(PALETTE))):
        label = labels[index] + (f" #{index + 1}" if counts[labels[index]] > 1 else "")
        groups.append(Group(label, colour, own[index], alike))
    return groups


def comparison_page(runs: Sequence[SavedRun]) -> Page:
    groups = group_seeds(runs)
    title = f"{len(runs)} runs compared"
    subtitle = f"{len(groups)} configs" if len(groups) > 1 else "One config"
    if len(groups) < len(runs):
        subtitle += " · a line is the mean of a config's seeds, and its band their range"
    overview = [_chart(groups, name, heading) for name, heading in _OVERVIEW.items()]
    unit = " or ".join(sorted({run.unit for run in runs}))
    differences = [[key, *(g.settings[key] for g in groups)] for key in groups[0].settings]
    return Page(
        title=title,
        subtitle=subtitle,
        picture=draw([chart for chart in overview if chart.lines][:4], title, subtitle, unit),
        tables=[_configs(groups), _runs(groups)],
        charts=[_chart(groups, name, name) for name in charted_names(*runs)],
        settings=Table("Settings that differ", ["key", *(g.label for g in groups)], differences),
    )


def _settings(run: SavedRun) -> dict[str, str]:
    return {
        key: setting_text(value).replace(str(run.folder), "RUN")  # a stage's data lies in its run
        for key, value in flattened(run.config).items()
        if key.partition(".")[0] not in _INCIDENTAL
    }


def _label(run: SavedRun, settings: dict[str, str], everyone: list[dict[str, str]]) -> str:
    experiment = str(run.config.get("experiment") or "")
    peers = [other for other in everyone if other.get("experiment") == settings.get("experiment")]
    words = [
        f"{key}={value}"
        for key, value in settings.items()
        if any(other[key] != value for other in peers)
    ]
    label = " ".join([experiment, *words] if "experiment" in settings else words).strip()
    label = label or experiment
    return label if 0 < len(label) <= _LONGEST_LABEL else run.folder.name


def _chart(groups: Sequence[Group], name: str, title: str) -> Chart:
    lines = []
    for group in groups:
        repeats = f" ({len(group.runs)} runs)" if len(group.runs) > 1 else ""
        lines += mean_line(group.runs, name, group.label + repeats, group.colour)
    logarithmic = name.endswith("loss") and spans_decades(lines)
    return Chart(title, lines, is_share=is_share(name), logarithmic=logarithmic)


def _configs(groups: Sequence[Group]) -> Table:
    def across(values: list[Any], form: str = "") -> str:
        known = [value for value in values if isinstance(value, int | float)]
        if not known:
            return number(None)
        spread = f" ± {number(stdev(known), form)}" if len(known) > 1 else ""
        partly = f" ({len(known)} of {len(values)})" if len(known) < len(values) else ""
        return number(fmean(known), form) + spread + partly

    rows = [
        (
            group.label,
            str(len(group.runs)),
            across([_final(run, "return_mean") for run in group.runs]),
            across([_final(run, "success_rate") for run in group.runs], ".0%"),
            across([run.summary.get("steps_per_second") for run in group.runs]),
        )
        for group in groups
    ]
    header = ("config", "runs", "final return", "success", "steps a second")
    title = "Configs: mean ± standard deviation over runs"
    return Table(title, header, rows, [group.colour for group in groups])


def _runs(groups: Sequence[Group]) -> Table:
    names = Counter(run.folder.name for group in groups for run in group.runs)
    rows = [
        (
            run.folder.name if names[run.folder.name] == 1 else str(run.folder),
            setting_text(run.config.get("seed", number(None))),
            status_of(run),
            f"{run.last_step:,} {run.unit}",
            number(_final(run, "return_mean")),
            number(_final(run, "success_rate"), ".0%"),
            number(run.summary.get("seconds"), ",.0f"),
        )
        for group in groups
        for run in group.runs
    ]
    header = ("run", "seed", "status", "length", "final return", "success", "seconds")
    return Table("Runs", header, rows, [group.colour for group in groups for _ in group.runs])


def _final(run: SavedRun, name: str) -> Any:
    return (run.summary.get("eval") or {}).get(name)
