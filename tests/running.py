"""Runs Greenroom as its users do, and reads what a run leaves."""

import json
import os
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

import greenroom

ROOT = Path(__file__).resolve().parent.parent
QUIET = ["wandb.mode=disabled", "experience.path=null"]


def train(run_dir, *overrides):
    """In this process, without Ray unless `overrides` say so. Returns the summary."""
    return greenroom.train([*QUIET, "cluster=inline", f"run_dir={run_dir}", *overrides])


@contextmanager
def started(*words, cwd, env=(), prefix=(), python=sys.executable, module="launch"):
    """`python -m launch *words` in the background, writing to `process.log`."""
    log = Path(cwd) / f"launch_{time.monotonic_ns()}.log"
    with log.open("w") as output:
        process = subprocess.Popen(
            [*prefix, python, "-m", module, *map(str, words)],
            cwd=cwd,
            env=os.environ | dict(env),
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=subprocess.STDOUT,
            process_group=0,
        )
    process.log = log
    try:
        yield process
    finally:
        if process.poll() is None:
            kill_tree(process.pid)
        process.wait()
        print(log.read_text())  # pytest shows it if the test fails


def launch(*words, cwd, env=(), python=sys.executable):
    """`python -m launch *words`, to its end."""
    return subprocess.run(
        [python, "-m", "launch", *map(str, words)],
        cwd=cwd,
        env=os.environ | dict(env),
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=500,
    )


def kill_tree(pid):
    with suppress(psutil.Error):
        root = psutil.Process(pid)
        for process in [root, *root.children(recursive=True)]:
            with suppress(psutil.Error):
                process.kill()


def wait_for(condition, process=None, seconds=240):
    """The condition's first true value. Fails if `process` ends before that."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert process is None or process.poll() is None, "the run ended too soon"
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)
    return value


def summary(run_dir):
    return json.loads((Path(run_dir) / "summary.json").read_text())


def metrics(run_dir, having=None):
    """The whole lines of `metrics.jsonl`, or those that have a given name."""
    path = Path(run_dir) / "metrics.jsonl"
    rows = map(json.loads, path.read_text().split("\n")[:-1] if path.exists() else [])
    return [row for row in rows if having is None or having in row]
