"""A submitted run's closing record: from its summary, or from its folder if it was killed."""

import fcntl
import json
import math
import socket
import time
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from greenroom.experience.lessons import Evidence, draw_lesson
from greenroom.experience.records import DatasetRef, RecordedScore, RunRecord, now
from greenroom.tracking.logs import METRICS
from greenroom.tracking.saved_run import read_metrics

# Not every shared file system shares its locks, so another host's run must also have gone quiet.
QUIET_SECONDS = 6 * 3600
LONGEST_ERROR = 2000
_ENDINGS = ("success", "failed", "error", "stopped")


def ended(run: RunRecord, summary: Mapping[str, Any], has_logs: bool = True) -> RunRecord:
    try:
        metrics = read_metrics(Path(run.run_dir)) if has_logs else {}
    except OSError:
        metrics = {}
    status = summary["status"] if summary.get("status") in _ENDINGS else "killed"
    logged = int(max((series.steps[-1] for series in metrics.values()), default=0))
    steps = int(summary.get("steps") or logged) if status != "killed" else logged
    unit = str(summary.get("unit") or run.unit)
    error = str(summary["error"]) if summary.get("error") else None
    final = summary.get("eval") or summary.get("robot_eval") or {}
    return replace(
        run,
        time=now(),
        status=status,
        steps=steps,
        unit=unit,
        seconds=_finite(summary.get("seconds")),
        score=_score(final) if final else None,
        task_scores={str(task): _score(s) for task, s in (final.get("tasks") or {}).items()},
        checkpoint=_checkpoint(run, summary) if has_logs else None,
        datasets_left=dataset_refs(summary.get("datasets") or (), Path(run.run_dir)),
        error=error and _shortened(error),
        lesson=draw_lesson(Evidence(metrics, status, steps, unit, error)),
    )


def close_abandoned(runs: Iterable[RunRecord]) -> list[RunRecord]:
    """Closing records for those submitted runs that nothing is running any more."""
    host, closed = socket.gethostname(), []
    for run in runs:
        if run.has_ended:
            continue
        try:
            if record := _closing_record(run, is_local=run.host == host):
                closed.append(record)
        except (OSError, ValueError, TypeError, AttributeError):
            continue  # such as another user's folder: we cannot tell, so it stays open
    return closed


def dataset_refs(datasets: Iterable[Any], base: Path) -> tuple[DatasetRef, ...]:
    """From refs or their JSON form. Relative paths that exist under `base` are made absolute."""
    refs = (
        DatasetRef(d["path"], d["fingerprint"]) if isinstance(d, Mapping) else d for d in datasets
    )
    return tuple(DatasetRef(_located(ref.path, base), str(ref.fingerprint)) for ref in refs)


def _closing_record(run: RunRecord, is_local: bool) -> RunRecord | None:
    folder = Path(run.run_dir)
    is_held = _is_held(folder / ".lock")  # asked first, since a run writes its summary holding it
    try:
        summary = json.loads((folder / "summary.json").read_bytes())
    except (FileNotFoundError, NotADirectoryError, ValueError):
        summary = {}
    if summary.get("run_id", run.run_id) != run.run_id:  # deleted, and its name used again
        return ended(run, {}, has_logs=False) if is_local else None
    if is_held:
        return None
    if not is_local and not (summary.get("run_id") and _quiet_seconds(folder) > QUIET_SECONDS):
        return None
    return ended(run, summary)


def _is_held(lock: Path) -> bool:
    try:
        with lock.open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    except (FileNotFoundError, NotADirectoryError):
        pass
    return False


def _quiet_seconds(folder: Path) -> float:
    files = [path for path in (folder / METRICS, folder / "summary.json") if path.exists()]
    return time.time() - max(path.stat().st_mtime for path in files)


def _checkpoint(run: RunRecord, summary: Mapping[str, Any]) -> str | None:
    folder = Path(run.run_dir)
    if summary.get("checkpoint"):
        return _located(summary["checkpoint"], folder)
    saved = [path for path in folder.glob("checkpoints/step_*") if path.name[5:].isdigit()]
    return str(max(saved)) if saved else None


def _located(path: str | Path, base: Path) -> str:
    return str((base / path).resolve()) if (base / path).exists() else str(path)


def _score(scores: Mapping[str, Any]) -> RecordedScore:
    return RecordedScore(_finite(scores.get("return_mean")), _finite(scores.get("success_rate")))


def _finite(value: Any) -> float | None:
    return float(value) if value is not None and math.isfinite(value) else None


def _shortened(error: str) -> str:
    half = LONGEST_ERROR // 2
    short = error if len(error) <= LONGEST_ERROR else f"{error[:half]} ... {error[-half:]}"
    return short.encode("utf-8", "replace").decode()
