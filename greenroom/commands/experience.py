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

from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic import PositiveInt

from greenroom.config.validation import validated
from greenroom.experience.display import print_list, print_run
from greenroom.experience.ending import close_abandoned
from greenroom.experience.history import History
from greenroom.experience.ledger import DEFAULT_PATH, Ledger
from greenroom.experience.records import FORMAT_VERSION, NoteRecord, Status, now
from robots.errors import InputError, RunError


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
    ledger = Ledger(settings.experience.path.expanduser())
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
            print(f"No runs are recorded in {ledger.path}. experience.path names another ledger.")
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
