"""Puts one run in the ledger. Nothing that goes wrong here may stop its training."""

import gc
import json
import logging
import socket
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from greenroom.experience import ending
from greenroom.experience.hints import hints
from greenroom.experience.ledger import Ledger
from greenroom.experience.records import FORMAT_VERSION, DatasetRef, RunRecord, now
from greenroom.tracking.logs import plain
from greenroom.tracking.saved_run import flattened
from robots.spec import RobotSpec

logger = logging.getLogger(__name__)

# These say where a run is kept and shown, not what it tried.
_NOT_SETTINGS = ("run_dir", "run_id", "resume", "experiment", "experience", "wandb", "hydra")
# Nobody chose these: the run took them from earlier ones.
_INHERITED = ("tasks.earlier", "continual.datasets", "continual.lineage")


class RunRecorder:
    """With no `path` there is no ledger, and both methods do nothing."""

    def __init__(
        self,
        path: Path | None,
        run_dir: Path,
        run_id: str,
        config: Mapping[str, Any],
        defaults: Mapping[str, Any],
        spec: RobotSpec,
        datasets: Sequence[DatasetRef],
        parent: str | None,
    ) -> None:
        self._path = path
        self._spec = spec
        self._run: RunRecord | None = None
        self._warned = False
        if path is None:
            return
        with self._only_warning():
            tasks = config.get("tasks") or {}
            continual = config.get("continual") or {}
            rehearsed = continual.get("datasets") if continual.get("enabled") else None
            self._run = RunRecord(
                format_version=FORMAT_VERSION,
                run_id=run_id,
                time=now(),
                status="submitted",
                run_dir=str(run_dir.resolve()),
                host=socket.gethostname(),
                robot=spec.name,
                policy=(config.get("policy") or {}).get("_target_"),
                algorithm=(config.get("learner") or {}).get("_target_"),
                experiment=config.get("experiment"),
                tasks=tuple(str(task["id"]) for task in tasks.get("train") or ()),
                test_tasks=tuple(str(task["id"]) for task in tasks.get("test") or ()),
                datasets=ending.dataset_refs(datasets, Path.cwd()),
                rehearsed=ending.dataset_refs(rehearsed or (), Path.cwd()),
                settings=_differences(config, defaults),
                parent=parent,
            )

    def submitted(self) -> None:
        """Close the runs that were killed, log hints and record this run. Again on a resume."""
        if self._path is None or self._run is None:
            return
        ledger = Ledger(self._path)
        with self._only_warning(), _without_collection():
            history = ledger.read()
            earlier = history.runs.pop(self._run.run_id, None)
            closed = ending.close_abandoned(history.runs.values())
            for run in closed:
                history.add(run)
            if earlier is None:
                for hint in hints(history, self._run):
                    logger.info("Hint: %s", hint)
            else:
                # A resume need not repeat what the run was first started with.
                settings = earlier.settings | self._run.settings
                parent = self._run.parent or earlier.parent
                self._run = replace(self._run, settings=settings, parent=parent)
                if not earlier.has_ended:  # and the lock that would tell us so is now our own
                    closed.append(ending.ended(earlier, {}))
            if closed:
                ledger.append_unless_overtaken(closed)
            del history  # before the collector wakes
        with self._only_warning():
            ledger.append(self._run)

    def ended(self, summary: Mapping[str, Any]) -> None:
        """Call it while the run still holds its folder's lock, or it may be taken for killed."""
        if self._path is None or self._run is None:
            return
        with self._only_warning():
            spec = msgspec.Raw(msgspec.json.encode(self._spec.to_json(), enc_hook=plain))
            Ledger(self._path).append(replace(ending.ended(self._run, summary), spec=spec))

    @contextmanager
    def _only_warning(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if not self._warned:
                self._warned = True
                logger.warning(
                    "The experience ledger %s cannot be used (%s). Training is not affected; "
                    "experience.path names another.",
                    self._path,
                    error,
                )


@contextmanager
def _without_collection() -> Iterator[None]:
    """Reading a ledger makes no cycles, but enough objects to set off full collections."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


def _differences(config: Mapping[str, Any], defaults: Mapping[str, Any]) -> dict[str, Any]:
    chosen, usual = (
        json.loads(json.dumps(flattened(section), default=plain)) for section in (config, defaults)
    )
    return {
        key: value
        for key, value in chosen.items()
        if value != usual.get(key)
        and key.partition(".")[0] not in _NOT_SETTINGS
        and key not in _INHERITED
    }
