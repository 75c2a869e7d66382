"""Look through the ledger of earlier runs, or add a lesson to one.

usage: greenroom experience [search=WORDS] [status=STATUS] [limit=N]
       greenroom experience run=RUN [lesson=TEXT]

  search           list only the runs that mention every word
  status           list only those that are submitted, success, failed, error, stopped or killed
  limit            how many to list, newest first (20)
  run              show this run and its lineage: its id, the start of its id, or its folder
  lesson           add this lesson to that run; later runs are given it as a hint
  experience.path  the ledger (runs/experience.jsonl)

examples:
  greenroom experience search="so101 diverged"
  greenroom experience run=runs/reach lesson="Needs the wrist camera, or it misses."
"""

import io
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any

from pydantic import PositiveInt
from rich.console import Console
from rich.table import Table
from rich.text import Text
from rich.tree import Tree

from greenroom.experience.ending import close_abandoned
from greenroom.experience.hints import score_text
from greenroom.experience.history import History, setting_words
from greenroom.experience.ledger import DEFAULT_PATH, Ledger
from greenroom.experience.lessons import UNEVENTFUL
from greenroom.experience.records import FORMAT_VERSION, NoteRecord, RunRecord, Status, now
from robots.errors import InputError, RunError
from robots.paths import user_path
from robots.settings.validation import validated
from robots.terminal import printable, say

_COLOURS = {"success": "green", "failed": "yellow", "error": "red", "killed": "red"}


@dataclass(frozen=True)
class Location:
    path: Path = Path(DEFAULT_PATH)


@dataclass(frozen=True)
class ExperienceArguments:
    search: str = ""
    status: Status | None = None
    limit: PositiveInt = 20
    run: str | None = None
    lesson: str | None = None
    experience: Location = field(default_factory=Location)


def main(arguments: list[str]) -> None:
    settings = _parse(arguments)
    ledger = Ledger(user_path(settings.experience.path))
    history = _read(ledger)
    if settings.run is None:
        if settings.lesson is not None:
            raise InputError("lesson= needs run=, the run that it is about.")
        runs = [
            run for run in history.search(settings.search) if settings.status in (None, run.status)
        ]
        if history.runs:
            print_list(runs[: settings.limit], len(runs), history)
        else:
            say(f"No runs are recorded in {ledger.path}. experience.path names another ledger.")
        return
    run = history.find(settings.run)
    if settings.lesson is not None:
        history.add(_annotate(ledger, run.run_id, settings.lesson))
    print_run(run, history)


def _parse(arguments: list[str]) -> ExperienceArguments:
    """Values are taken as typed: Hydra's grammar would trip on a sentence's commas and quotes."""
    values: dict[str, Any] = {}
    for argument in arguments:
        key, equals, value = argument.partition("=")
        if not equals:
            raise InputError(f"'{argument}' is not of the form key=value. See --help.")
        if key == "experience.path":
            values["experience"] = {"path": value}
        else:
            values[key] = value
    return validated(ExperienceArguments, values)


def _read(ledger: Ledger) -> History:
    try:
        history = ledger.read()
    except OSError as error:
        raise InputError(
            f"experience.path={ledger.path} cannot be read: {error.strerror}."
        ) from error
    if closed := close_abandoned(history.runs.values()):
        with suppress(OSError):  # a ledger that we may only read can still be shown truly
            ledger.append_unless_overtaken(closed)
        for run in closed:
            history.add(run)
    return history


def _annotate(ledger: Ledger, run_id: str, lesson: str) -> NoteRecord:
    if not lesson.strip():
        raise InputError("lesson= is empty. Give the text to remember.")
    note = NoteRecord(
        format_version=FORMAT_VERSION, run_id=run_id, time=now(), lesson=lesson.strip()
    )
    try:
        ledger.append(note)
    except OSError as error:
        raise RunError(f"The lesson was not added to {ledger.path}: {error.strerror}.") from error
    return note


def print_list(runs: Sequence[RunRecord], total: int, history: History) -> None:
    console = _console()
    for run in runs:
        console.print(_headline(run))
        what = [run.experiment or run.robot, _short(run.algorithm), *setting_words(run)]
        console.print(_text("    " + " ".join(word for word in what if word), "dim"))
        if run.lesson and run.lesson != UNEVENTFUL:
            console.print(_text(f"    {run.lesson}"))
        for note in history.notes.get(run.run_id, ()):
            console.print(_text(f"    Note: {note}"))
        console.print()
    console.print(
        _text(f"Shown: {len(runs):,} of {total:,}." if total else "No run matches.", "dim")
    )


def print_run(run: RunRecord, history: History) -> None:
    facts = Table.grid(padding=(0, 2))
    facts.add_column(style="dim")
    facts.add_column(overflow="fold")
    for label, value in _facts(run, history):
        if value:
            facts.add_row(label, _text(value))
    facts.add_row("lineage", _lineage(run, history))
    _console().print(_headline(run), "", facts, sep="\n")


def _text(words: str, style: str = "") -> Text:
    return Text(printable(words), style)


def _console() -> Console:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # for a locale that lacks a character
    console = Console(highlight=False)
    if not console.is_terminal:
        console.width = 10_000  # whole lines, for grep
    return console


def _headline(run: RunRecord) -> Text:
    when = run.time
    with suppress(ValueError, OverflowError):
        when = f"{datetime.fromisoformat(run.time).astimezone():%Y-%m-%d %H:%M}"
    parts = [
        _text(run.run_id, "bold"),
        _text(run.name),
        _text(when, "dim"),
        _text(run.status, _COLOURS.get(run.status, "")),
        _text(score_text(run.score)),
    ]
    return _text("  ").join(part for part in parts if part)


def _facts(run: RunRecord, history: History) -> Iterator[tuple[str, str | None]]:
    yield "folder", f"{run.run_dir} on {run.host}"
    yield "experiment", run.experiment
    yield "robot", run.robot
    yield "tasks", ", ".join(run.tasks)
    yield "test tasks", ", ".join(run.test_tasks)
    yield "policy", run.policy
    yield "algorithm", run.algorithm
    kinds = {"data read": run.datasets, "rehearsed": run.rehearsed, "data left": run.datasets_left}
    for label, datasets in kinds.items():
        yield label, "\n".join(f"{data.path} ({data.fingerprint[:12]})" for data in datasets)
    yield "settings", "\n".join(setting_words(run))
    if run.steps is not None:
        duration = f" in {run.seconds:,.0f} s" if run.seconds else ""
        yield "length", f"{run.steps:,} {run.unit}{duration}"
    yield "scores", "\n".join(f"{task}: {score_text(s)}" for task, s in run.task_scores.items())
    yield "checkpoint", run.checkpoint
    yield "error", run.error
    yield "lesson", run.lesson
    yield "notes", "\n".join(history.notes.get(run.run_id, ()))


def _lineage(run: RunRecord, history: History) -> Tree:
    """From the oldest ancestor down to this run, then all that descends from it."""
    line = history.ancestors(run.run_id)[::-1]
    seen = {member.run_id for member in line}
    labels = [_headline(member) for member in line]
    labels[-1].append("  (this run)", "bold")
    if line[0].parent is not None and line[0].parent not in seen:
        labels.insert(0, _text(f"{line[0].parent}  (not in this ledger)", "dim"))
    root = node = Tree(labels[0])
    for label in labels[1:]:
        node = node.add(label)
    waiting = [(node, run)]
    while waiting:
        node, parent = waiting.pop()
        for child in history.children(parent.run_id):
            if child.run_id not in seen:  # an edited ledger may hold a loop
                seen.add(child.run_id)
                waiting.append((node.add(_headline(child)), child))
    return root


def _short(target: str | None) -> str:
    return (target or "").rpartition(".")[2]
