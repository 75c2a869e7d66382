"""Throughput from 1 to 32 actors over three Ray nodes, and what each step costs the centre.

usage: python -m benchmarks.scale [COUNT ...]
"""

import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import psutil

from benchmarks.launching import Launch
from benchmarks.ray_nodes import RayNodes, namespaces_missing

COUNTS = (1, 2, 4, 8, 16, 32)
WORDS = [
    "robot._target_=benchmarks.waiting_robot.WaitingRobot",
    "rollout={envs: 512, shard_size: 16, steps: 32}",
    "total_steps=1e9",
    "eval=final",  # the robot's episodes take 20 s each
    "cluster=existing",
    f"cluster.address={RayNodes.address}",
    "actors.cpus=0",
]
_SECONDS = 15
_UPDATE = "learner/kl"
_MACHINE = "whole machine"


def cpu_seconds(run: Launch, nodes: RayNodes) -> dict[str, float]:
    titles = {"ray::Learner": "learner", "ray::ReplayService": "replay service"}
    found = {"coordinator": sum(psutil.Process(run.process.pid).cpu_times()[:2])}
    found[_MACHINE] = sum(psutil.cpu_times()) - psutil.cpu_times().idle
    for pid in nodes.pids(0):
        with suppress(psutil.Error, KeyError):
            process = psutil.Process(pid)
            found[titles[process.cmdline()[0].partition(".")[0]]] = sum(process.cpu_times()[:2])
    return found


def measure(nodes: RayNodes, count: int, folder: Path) -> tuple[float, dict[str, float]]:
    """Steps a second over whole rounds once all actors work, and CPU seconds for each step."""
    words = [*WORDS, f"actors.count={count}"]
    with Launch(folder / str(count), words, nodes.inside(0), nodes.environment) as run:

        def next_round() -> tuple[float, dict[str, float]]:
            done = len(run.rows(_UPDATE))
            if (now := run.until(lambda: len(run.rows(_UPDATE)) > done, 0.05)) is None:
                raise RuntimeError(f"The run ended:\n{run.log.read_text()}")
            return now, run.rows(_UPDATE)[-1]

        began, first = next_round()
        while sum(name.startswith("speed/actor_") for name in first) < count:
            began, first = next_round()
        if count > 1:  # that round may have had a share of the start's imbalance
            began, first = next_round()
        before, (now, last) = cpu_seconds(run, nodes), next_round()
        while now - began < _SECONDS:
            now, last = next_round()
        steps, after = last["step"] - first["step"], cpu_seconds(run, nodes)
    return steps / (now - began), {name: (after[name] - before[name]) / steps for name in before}


def main(counts: list[int]) -> None:
    if reason := namespaces_missing():
        sys.exit(reason)
    with tempfile.TemporaryDirectory() as folder, RayNodes() as nodes:
        for _ in range(3):
            nodes.add(cpus=2)
        each = None
        for count in counts:
            rate, costs = measure(nodes, count, Path(folder))
            each = each or rate / count
            spent = ", ".join(f"{name} {1e6 * cost:.1f}" for name, cost in costs.items())
            print(
                f"{count} actor(s): {rate:,.0f} steps/s, {rate / each / count:.0%} of linear; "
                f"CPU microseconds a step: {spent}",
                flush=True,
            )
    print(
        f"The cores were {costs.pop(_MACHINE) * rate / psutil.cpu_count():.0%} busy in the last run"
    )
    for name, cost in costs.items():
        print(f"Projection: the {name} fills one core at {1 / cost:,.0f} steps/s")


if __name__ == "__main__":
    main(list(map(int, sys.argv[1:])) or list(COUNTS))
