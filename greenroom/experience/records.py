"""The lines of a ledger.

They are msgspec structs because every run reads the whole ledger as it starts, and msgspec parses
and checks a line several times faster than `json` only parses it. `gc=False` keeps the
garbage collector from walking them over and over, which made long ledgers slower by the line.
"""

from datetime import UTC, datetime
from pathlib import PurePath
from typing import Any, Literal

import msgspec

from robots.spec import RobotSpec

FORMAT_VERSION = 1

type Status = Literal["submitted", "success", "failed", "error", "stopped", "killed"]


class DatasetRef(msgspec.Struct, frozen=True, gc=False):
    path: str
    fingerprint: str  # of the content, so that data which has changed or moved can be told


class RecordedScore(msgspec.Struct, frozen=True, gc=False):
    return_mean: float | None = None
    success_rate: float | None = None


class Record(msgspec.Struct, frozen=True, gc=False, kw_only=True, tag_field="record"):
    format_version: int
    run_id: str
    time: str  # ISO 8601, in UTC


class NoteRecord(Record, frozen=True, kw_only=True, tag="note"):
    """A lesson that a person added to a run."""

    lesson: str


class RunRecord(Record, frozen=True, kw_only=True, omit_defaults=True, tag="run"):
    """A run as it stood at one time. Each is complete, so a lost line takes no other with it."""

    status: Status
    run_dir: str
    host: str
    robot: str
    policy: str | None = None  # the `_target_`
    algorithm: str | None = None  # the `_target_`
    experiment: str | None = None
    tasks: tuple[str, ...] = ()
    test_tasks: tuple[str, ...] = ()
    datasets: tuple[DatasetRef, ...] = ()
    rehearsed: tuple[DatasetRef, ...] = ()  # earlier runs' data that it mixed in
    settings: dict[str, Any] = {}  # those that differ from the defaults, by dotted key
    parent: str | None = None  # the run that `init_from` named
    # The rest is known once the run has ended.
    steps: int | None = None
    unit: str = "steps"
    seconds: float | None = None
    score: RecordedScore | None = None
    task_scores: dict[str, RecordedScore] = {}
    checkpoint: str | None = None
    datasets_left: tuple[DatasetRef, ...] = ()  # those that the run itself wrote
    error: str | None = None
    lesson: str | None = None
    spec: msgspec.Raw = msgspec.Raw(b"null")  # half of a line and seldom wanted, so left unparsed

    @property
    def name(self) -> str:
        """Its folder's, after that of the sweep or the experiment that it is part of."""
        path = PurePath(self.run_dir)
        depth = 3 if path.parent.name == "stages" else 2 if path.name.isdecimal() else 1
        return "/".join(path.relative_to(path.anchor).parts[-depth:])

    @property
    def has_ended(self) -> bool:
        return self.status != "submitted"

    def robot_spec(self) -> RobotSpec | None:
        """None for a run that did not record its own end, or whose spec was edited to pieces."""
        try:
            return RobotSpec.from_json(msgspec.json.decode(self.spec))
        except (ValueError, LookupError, TypeError, AttributeError):
            return None


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")
