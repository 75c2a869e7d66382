"""The process that follows a run's logs and copies them to W&B. `WandbMirror` starts it.

W&B cannot take a point back, so after a log is cut the points that it already has are skipped.
It cannot resume offline either, so a resumed offline run is written anew, whole, under its id.
"""

import fcntl
import hashlib
import importlib
import json
import math
import os
import shlex
import shutil
import sys
import threading
import time
import traceback
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from greenroom.tracking.logs import METRICS, VIDEOS, decode_rows
from greenroom.tracking.wandb_mirror import FOLDER, MOVED, WHEREABOUTS, kill_descendants
from greenroom.tracking.wandb_outbox import Outbox

NICENESS = 10
ORPHAN_SECONDS = 4.0  # to finish in, once the run has been killed
_POLL_SECONDS = 0.1
_CHUNK = 1 << 20


class Follower:
    """Reads the whole lines that a file has gained."""

    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor
        self.offset = 0

    def read(self) -> list[bytes]:
        size = _CHUNK
        while len(data := os.pread(self._descriptor, size, self.offset)) == size:
            if b"\n" in data:
                break
            size *= 2
        whole = data[: data.rfind(b"\n") + 1]
        self.offset += len(whole)
        return whole.splitlines()


class Copier:
    def __init__(self, run_dir: Path, orders: Follower, options: dict[str, Any]) -> None:
        self._run_dir = run_dir
        self._orders = orders
        self._logs = {n: Follower(os.open(run_dir / n, os.O_RDONLY)) for n in (METRICS, VIDEOS)}
        self._run = _start_run(run_dir, options)
        self._outbox = _outbox(run_dir, self._run, options["mode"] == "online")
        self._moved = run_dir / FOLDER / MOVED
        self._moved.touch()
        self.summary: dict[str, Any] | None = None

    def obey(self, orders: list[bytes]) -> None:
        for order in map(json.loads, orders):
            if "finish" in order:
                self.summary = order["finish"]
            elif log := self._logs.get(order["cut"]):
                log.offset = min(log.offset, order["size"])
                self._outbox.expect_repeats()

    def copy(self) -> bool:
        """Copy one more piece of each log. False when there was nothing to do."""
        offsets = {name: log.offset for name, log in self._logs.items()}
        lines = {name: log.read() for name, log in self._logs.items()}
        # A cut is ordered before the log grows again, so lines read with no order waiting are good.
        if orders := self._orders.read():
            for name, log in self._logs.items():
                log.offset = offsets[name]
            self.obey(orders)
            return True
        for step, values in self._points(lines):
            if new := self._outbox.take_new(step, values):
                self._run.log({"step": step} | new)
        return any(lines.values())

    def finish(self) -> None:
        import wandb

        if self.summary is not None:
            self._run.summary.update(self.summary)
        threading.Thread(target=self._watch_uploads, daemon=True).start()
        self._run.finish(int(self.summary is None or self.summary.get("status") == "error"))
        wandb.teardown()

    def _watch_uploads(self) -> None:
        """W&B has no public word on its progress. Without this one, a slow upload seems stuck."""
        before = None
        with suppress(Exception):
            interface = self._run._interface
            while True:
                answer = interface.deliver_poll_exit().wait_or(timeout=None).response
                uploads = answer.poll_exit_response.operation_stats.operations
                if (now := [(upload.desc, upload.progress) for upload in uploads]) != before:
                    before = now
                    self._moved.touch()
                time.sleep(_POLL_SECONDS)

    def _points(self, lines: dict[str, list[bytes]]) -> Iterator[tuple[int, dict[str, Any]]]:
        import wandb

        for row in decode_rows(lines[METRICS]):
            step = row.pop("step")
            yield step, {name: math.nan if value is None else value for name, value in row.items()}
        for row in decode_rows(lines[VIDEOS]):
            if (path := self._run_dir / row["path"]).is_file():
                yield row["step"], {"eval/video": wandb.Video(str(path), format="mp4")}


def _outbox(run_dir: Path, run: Any, online: bool) -> Outbox:
    """One for each place that the run has been sent to: a sweep's agent chooses its own."""
    place = hashlib.sha256(run.path.encode()).hexdigest()[:12] if online else "offline"
    path = run_dir / FOLDER / f"outbox_{place}.jsonl"
    if not (online and run.resumed):
        return Outbox(path, 0)
    # A resumed run's summary is the server's, and holds its last row's number and our step.
    return Outbox(path, run.summary.get("_step", -1) + 1, run.summary.get("step", -1))


def _start_run(run_dir: Path, options: dict[str, Any]) -> Any:
    import wandb

    online = options["mode"] == "online"
    if not online:
        for earlier in (run_dir / FOLDER).glob("offline-run-*"):
            if earlier.name.endswith(f"-{options['id']}"):
                shutil.rmtree(earlier)
    settings = wandb.Settings(
        console="off",
        silent=True,
        save_code=False,
        disable_git=True,
        # Besides costing CPU time, these probes ask a cloud metadata address where they run.
        x_disable_stats=True,
        x_disable_meta=True,
        x_disable_machine_info=True,
        x_save_requirements=False,
        x_service_wait=300,  # at low priority on a busy machine, starting can take that long
    )
    options = options | {"tags": options["tags"] or None, "resume": "allow" if online else None}
    run = wandb.init(**options, dir=run_dir, settings=settings)
    run.define_metric("step", hidden=True)
    run.define_metric("*", step_metric="step")
    upload = f"wandb sync {shlex.quote(str(Path(run.dir).parent))}"
    whereabouts = f"W&B: {run.url}" if online else f"W&B is offline. To upload this run: {upload}"
    (run_dir / FOLDER / WHEREABOUTS).write_text(whereabouts, "utf-8")
    return run


def _leave(status: int) -> None:
    kill_descendants(os.getpid())
    os._exit(status)


def _end_with(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(_POLL_SECONDS)
    time.sleep(ORPHAN_SECONDS)
    _leave(1)


def main(run_dir: Path, parent: int) -> None:
    os.nice(NICENESS)
    threading.Thread(target=_end_with, args=[parent], daemon=True).start()
    importlib.import_module("wandb")  # slow, so only now that it is watched and at low priority
    # Held until exit: the copier of a killed run may still be finishing when the run is resumed.
    fcntl.flock(os.open(run_dir / FOLDER / ".lock", os.O_CREAT | os.O_RDWR, 0o666), fcntl.LOCK_EX)
    orders = Follower(sys.stdin.fileno())
    while not (first := orders.read()):
        time.sleep(_POLL_SECONDS)
    copier = Copier(run_dir, orders, json.loads(first[0]))
    copier.obey(first[1:])
    while True:
        ending = copier.summary is not None or os.getppid() != parent
        if not copier.copy():
            if ending:
                break
            time.sleep(_POLL_SECONDS)
    copier.finish()


if __name__ == "__main__":
    try:
        main(Path(sys.argv[1]), int(sys.argv[2]))
    except BaseException:
        traceback.print_exc()
        _leave(1)  # W&B's exit hooks could wait for the very thing that failed
    _leave(0)
