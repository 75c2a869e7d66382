"""One learner against two on two Ray nodes, each pinned to a core, where learning sets the pace.

usage: python -m benchmarks.learners [key=value ...]
"""

import os
import sys
import tempfile
from contextlib import suppress
from pathlib import Path
from statistics import median

import psutil

from benchmarks.launching import Launch
from benchmarks.ray_nodes import RayNodes, namespaces_missing

WORDS = [
    "robot._target_=benchmarks.waiting_robot.WaitingRobot",
    "rollout={envs: 2048, shard_size: 1024, steps: 4}",
    "policy.hidden=[512,256,128]",  # rsl_rl's, for legged robots
    "learner={epochs: 5, minibatch_size: 2048}",
    "total_steps=1e9",
    "eval=final",
    "cluster=existing",
    f"cluster.address={RayNodes.address}",
]
_ROUNDS, _TURNS = 6, 3
_UPDATE = "learner/kl"


def learners(nodes: RayNodes) -> list[psutil.Process]:
    found = []
    for pid in (*nodes.pids(0), *nodes.pids(1)):
        with suppress(psutil.Error):
            if "".join((process := psutil.Process(pid)).cmdline()).startswith("ray::Learner"):
                found.append(process)
    return found


def steps_a_second(nodes: RayNodes, count: int, run_dir: Path, changes: list[str]) -> float:
    words = [*WORDS, *changes, f"learner.count={count}"]
    with Launch(run_dir, words, nodes.inside(0), nodes.environment) as run:

        def after(rounds: int) -> tuple[float, float]:
            """When the last of them was logged. Watching closely would take the learners' time."""
            wanted = len(run.rows(_UPDATE)) + rounds
            if run.until(lambda: len(run.rows(_UPDATE)) >= wanted, 0.25) is None:
                raise RuntimeError(f"The run ended:\n{run.log.read_text()}")
            return (run_dir / "metrics.jsonl").stat().st_mtime, run.rows(_UPDATE)[-1]["step"]

        after(1)
        cores = sorted(os.sched_getaffinity(0))[:count]
        for core, learner in zip(cores, learners(nodes), strict=True):
            for thread in learner.threads():
                os.sched_setaffinity(thread.id, {core})
        (began, first), (ended, last) = after(2), after(_ROUNDS)
    return (last - first) / (ended - began)


def main(changes: list[str]) -> None:
    if reason := namespaces_missing():
        sys.exit(reason)
    ratios = []
    with tempfile.TemporaryDirectory() as folder, RayNodes() as nodes:
        for _ in range(2):
            nodes.add(cpus=1)
        for turn in range(_TURNS):
            one, two = (
                steps_a_second(nodes, n, Path(folder, f"{turn}_{n}"), changes) for n in (1, 2)
            )
            ratios.append(two / one)
            print(f"one learner {one:,.0f} steps/s, two {two:,.0f}: {two / one:.2f}", flush=True)
    print(f"median {median(ratios):.2f}")


if __name__ == "__main__":
    main(sys.argv[1:])
