"""Brings an attachment's finished episodes into its `output`, also after it was killed.

Each attachment leaves a note beside its journals, and holds a lock on it while it lives. A note
that nobody holds is therefore work that was cut short.
"""

import fcntl
import json
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from itertools import batched
from pathlib import Path

from actors.robot.protocol import ROLES
from actors.robot.uploader import acknowledged
from actors.robot.writer import scratch_videos
from replay.durable import write_durably
from replay.episode import Episode, NewerFormatError, require_known_format
from replay.journal import JOURNAL_FILE, EpisodeJournal
from robots.errors import InputError, RunError
from robots.spec import RobotSpec

log = logging.getLogger(__name__)

FORMAT_VERSION = 1
_SUFFIX = ".output.json"
_BATCH = 4  # episodes that are on the disk twice, where it cannot give a file two names


@dataclass(frozen=True)
class Output:
    """What is to become of an attachment's episodes."""

    dataset: str | None  # an absolute path
    task: str | None  # the operator's sentence, which replaces a run's name for the task
    outcomes: bool  # a new dataset gets columns for rewards, endings and interventions
    linked: bool  # a run awaits them too


def check_output(dataset: Path, spec: RobotSpec) -> None:
    """Refuse, before anything is recorded, a folder that could not take it."""
    from replay.datasets.appending import check_addable  # pyarrow is slow to import

    try:
        for warning in check_addable(dataset, spec):
            log.warning("output=%s: %s", dataset, warning)
    except (InputError, OSError) as error:
        raise InputError(
            f"output={dataset} cannot be used: {error} Choose a new folder."
        ) from error


@contextmanager
def delivering(output: Output, folder: Path, attachment: str) -> Iterator[None]:
    """However the block ends, the episodes that it saved in `folder` then go to the dataset."""
    note = folder / f"{attachment}{_SUFFIX}"
    write_durably(note, json.dumps({"format_version": FORMAT_VERSION} | asdict(output)).encode())
    with note.open("rb") as held:
        fcntl.flock(held, fcntl.LOCK_EX)
        try:
            yield
        finally:
            try:
                _deliver(output, note)
            except (InputError, OSError) as error:
                raise RunError(_undelivered(note, error)) from error


def recover(episodes_dir: Path) -> None:
    """Do what attachments that were killed, or met a full disk, left undone."""
    for note in sorted(episodes_dir.glob(f"*/*{_SUFFIX}")):
        try:
            with note.open("rb") as held:
                fcntl.flock(held, fcntl.LOCK_EX | fcntl.LOCK_NB)
                fields = json.loads(held.read())
                require_known_format(note, fields.pop("format_version"), FORMAT_VERSION)
                _deliver(Output(**fields), note)
        except BlockingIOError:  # it is still at work
            continue
        except (InputError, OSError, ValueError, LookupError, TypeError, AttributeError) as error:
            log.warning("%s", _undelivered(note, error))


def _deliver(output: Output, note: Path) -> None:
    folder, attachment = note.parent, note.name.removesuffix(_SUFFIX)
    for path in scratch_videos(folder, attachment):
        path.unlink()
    for role in ROLES:
        if output.dataset and (folder / role / JOURNAL_FILE).exists():
            _fill(Path(output.dataset), output, EpisodeJournal.open(folder / role), attachment)
    note.unlink(missing_ok=True)


def _fill(dataset: Path, output: Output, journal: EpisodeJournal, attachment: str) -> None:
    from replay.datasets.appending import add_episodes  # pyarrow is slow to import

    count, uploaded = 0, acknowledged(journal)
    for episodes in batched(_finished(journal, attachment), _BATCH):
        named = [replace(e, task=replace(e.task, id=output.task or e.task.id)) for e in episodes]
        add_episodes(dataset, journal.spec, named, output.outcomes)
        count += len(episodes)
        for episode in episodes:  # videos are too large to keep twice
            if episode.videos and (episode.id in uploaded or not output.linked):
                journal.remove(episode.id)
    if count:
        added = f"{count} episode{'s' * (count != 1)}"
        log.info("The dataset is in %s, with %s from %s.", dataset, added, attachment)


def _finished(journal: EpisodeJournal, attachment: str) -> Iterator[Episode]:
    for name in journal.ids():
        if name.rpartition("-")[0] == attachment:
            try:
                if not (episode := journal.read(name, decode=False)).interrupted:
                    yield episode
            except NewerFormatError:
                raise
            except InputError as error:
                log.warning("%s It is left out.", error)


def _undelivered(note: Path, error: Exception) -> str:
    return (
        f"The episodes in {note.parent} could not be added to their dataset: {error} They are "
        f"kept, and each attach tries again while {note.name} is there."
    )
