"""Runs of `python -m launch` for benchmarks to watch from outside."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

import psutil

OFFLINE = {"WANDB_MODE": "offline", "WANDB_ERROR_REPORTING": "false", "HF_HUB_OFFLINE": "1"}


class Launch:
    """A run in the background, with its evaluators, checkpoints and logs all on."""

    def __init__(
        self,
        run_dir: Path,
        words: Sequence[str] = (),
        prefix: Sequence[str] = (),
        environment: Mapping[str, str] = {},
        program: Sequence[str] = (),
        python: str = sys.executable,
    ) -> None:
        """`program` is a module and its arguments, to be run in place of Greenroom."""
        self.run_dir = run_dir
        self.log = run_dir.with_suffix(".log")
        program = program or ["launch", f"run_dir={run_dir}", *words]
        # Not resolved: a virtual environment's Python is a link out of it.
        command = [*prefix, str(Path(python).absolute()), "-m", *program]
        self.began = time.monotonic()
        with self.log.open("w") as log:
            self.process = subprocess.Popen(
                command,
                cwd=run_dir.parent,
                env=os.environ | OFFLINE | dict(environment),
                stdout=log,
                stderr=log,
            )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        family = self.processes() if self.process.poll() is None else []
        self.process.terminate()
        self.process.wait()
        for process in family:  # whatever it left would slow the next run
            with suppress(psutil.Error):
                process.kill()

    def rows(self, having: str) -> list[dict[str, float]]:
        path = self.run_dir / "metrics.jsonl"
        lines = path.read_text().split("\n")[:-1] if path.exists() else []
        return [json.loads(line) for line in lines if f'"{having}"' in line]

    def until(self, condition: Callable[[], Any], poll_seconds: float = 0.1) -> float | None:
        """Seconds from the launch until the condition held. None if the run ended first."""
        while True:
            ended = self.process.poll() is not None
            if condition():
                return time.monotonic() - self.began
            if ended:
                return None
            time.sleep(poll_seconds)

    def processes(self) -> list[psutil.Process]:
        with suppress(psutil.Error):
            driver = psutil.Process(self.process.pid)
            return [driver, *driver.children(recursive=True)]
        return []

    def summary(self) -> dict[str, Any]:
        if self.process.wait():
            raise RuntimeError(f"The run failed:\n{self.log.read_text()}")
        return json.loads((self.run_dir / "summary.json").read_text())


def score(run_dir: Path, *words: str) -> dict[str, Any]:
    """What the `eval` command makes of a run."""
    command = [sys.executable, "-m", "launch", "eval", f"checkpoint={run_dir}", *words]
    return json.loads(subprocess.run(command, check=True, capture_output=True).stdout)
