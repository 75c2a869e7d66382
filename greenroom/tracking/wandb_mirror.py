"""Starts, instructs and ends the process that copies a run's logs to W&B.

Orders go through a nameless file rather than a pipe, so that no state of that process can block
the caller. `wandb_process` is the other end.
"""

import json
import logging
import os
import shlex
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

import psutil

from greenroom.config.wandb import WandbSettings
from greenroom.tracking.logs import plain
from robots.terminal import argument

logger = logging.getLogger(__name__)

FOLDER = "wandb"
WHEREABOUTS = "whereabouts.txt"  # written by the process once the W&B run exists
MOVED = "moved"  # touched by the process whenever its upload gets further
# Both count from when it last did. Time spent computing, or waiting for a core, is not idle.
IDLE_SECONDS, ONLINE_IDLE_SECONDS = 6.0, 30.0
BUSY_SECONDS = 60.0
_QUIET_SECONDS = 8.0  # of waiting, before the user is told what for
_DROPPED = "Fatal error while uploading"  # the client's only sign that it gave up on the server
_POLL_SECONDS = 0.2


class WandbMirror:
    """No method raises. The first failure is warned of, and ends the mirroring."""

    def __init__(
        self, run_dir: Path, run_id: str, config: Mapping[str, Any], settings: WandbSettings
    ) -> None:
        self._folder = run_dir.absolute() / FOLDER
        self._output = self._folder / "mirror.log"
        self._process: subprocess.Popen[bytes] | None = None
        self._announced = False
        mode = settings.chosen_mode()
        name = settings.name or os.environ.get("WANDB_NAME") or self._folder.parent.name
        self._run = asdict(settings) | {"mode": mode, "id": run_id, "name": name, "config": config}
        self._begun, self._is_online = False, mode == "online"
        if mode == "disabled":
            return
        try:
            self._start(mode)
        except OSError as error:
            self._give_up(f"could not be started ({error})")

    def begin(self) -> None:
        """Until now the process only imports W&B, which it is best to do while Ray starts."""
        if not self._begun:
            self._begun = True
            self._order(self._run)

    def cut(self, log_name: str, size: int) -> None:
        """Call after a log is cut and before it grows again."""
        if self._begun:
            self._order({"cut": log_name, "size": size})

    def check(self) -> None:
        if self._process is None:
            return
        if self._process.poll():
            self._give_up(f"failed ({self._last_words()})")
        elif not self._announced:
            with suppress(OSError):
                if whereabouts := (self._folder / WHEREABOUTS).read_text("utf-8"):
                    logger.info(whereabouts)
                    self._announced = True

    def finish(self, summary: Mapping[str, Any]) -> None:
        if self._begun:
            self._order({"finish": summary})
        else:
            self.kill()

    def wait(self) -> None:
        most_idle = ONLINE_IDLE_SECONDS if self._is_online else IDLE_SECONDS
        began = moved_at = time.monotonic()
        idle, mark, told = 0.0, self._mark(), not self._is_online
        try:
            while self._process is not None and self._process.poll() is None:
                now = time.monotonic()
                if self._mark() != mark:
                    idle, mark, moved_at = 0.0, self._mark(), now
                if idle > most_idle or now - moved_at > BUSY_SECONDS:
                    self._give_up("did not finish in time")
                    return
                if not told and now - began > _QUIET_SECONDS:
                    told = True
                    logger.info("Waiting for W&B's upload. Ctrl-C twice leaves it to a resume.")
                try:
                    self._process.wait(_POLL_SECONDS)
                except subprocess.TimeoutExpired:
                    idle += 0 if _wants_a_core(self._process.pid) else _POLL_SECONDS
            self.check()
            if self._process is not None and _DROPPED in self._output.read_text("utf-8", "replace"):
                self._give_up("refused some of the run")
        finally:
            self.kill()

    def kill(self) -> None:
        if (process := self._process) is not None:
            self._process = None
            if process.poll() is None:
                kill_descendants(process.pid)
                process.kill()
                process.wait()
            self._orders.close()

    def _start(self, mode: str) -> None:
        self._folder.mkdir(exist_ok=True)
        (self._folder / WHEREABOUTS).unlink(missing_ok=True)
        environment = os.environ | {
            "WANDB_MODE": mode,
            "WANDB_ERROR_REPORTING": "false",
            "OPENBLAS_NUM_THREADS": "1",
        }
        environment.pop("WANDB_SERVICE", None)  # a service of the caller's is not ours to end
        self._orders = tempfile.TemporaryFile()  # noqa: SIM115 (open until the process ends)
        module = "greenroom.tracking.wandb_process"
        with self._output.open("wb") as output:
            self._process = subprocess.Popen(
                [sys.executable, "-m", module, str(self._folder.parent), str(os.getpid())],
                stdin=self._orders,
                stdout=output,
                stderr=output,
                env=environment,
                process_group=0,  # Ctrl-C is for the run, which then ends this process in order
            )

    def _order(self, order: Mapping[str, Any]) -> None:
        if self._process is not None:
            try:
                self._orders.write(json.dumps(order, default=plain).encode() + b"\n")
                self._orders.flush()
            except (OSError, TypeError, ValueError) as error:
                self._give_up(f"could not be reached ({error})")

    def _mark(self) -> int:
        path = self._folder / MOVED
        return path.stat().st_mtime_ns if path.exists() else 0

    def _last_words(self) -> str:
        with suppress(OSError, IndexError):
            return self._output.read_text("utf-8", "replace").strip().splitlines()[-1][:300]
        return "its process ended"

    def _give_up(self, what_happened: str) -> None:
        with suppress(OSError):
            self.kill()
        way_on = f"A {argument('resume', self._folder.parent)} sends what is missing"
        if self._is_online and (self._folder / WHEREABOUTS).exists():
            kept = (self._folder / "latest-run").resolve()
            way_on += f", and so does: wandb sync {shlex.quote(str(kept))}"
        logger.warning(
            "W&B %s (see %s). Training is not affected and metrics.jsonl is whole. %s",
            *(what_happened, self._output, way_on),
        )


def _wants_a_core(pid: int) -> bool:
    with suppress(psutil.Error):
        root = psutil.Process(pid)
        family = [root, *root.children(recursive=True)]
        if psutil.LINUX:  # where a process's status is only that of its first thread
            family = [psutil.Process(thread.id) for member in family for thread in member.threads()]
        return any(member.status() == psutil.STATUS_RUNNING for member in family)
    return False


def kill_descendants(pid: int) -> None:
    """W&B's service starts a session of its own, so no signal to a process group reaches it."""
    with suppress(psutil.Error):
        for descendant in psutil.Process(pid).children(recursive=True):
            with suppress(psutil.Error):
                descendant.kill()
