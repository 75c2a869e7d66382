"""How soon training goes on after a loss, whether 32 actors work, and whether memory stays flat.

usage: python -m benchmarks.faults [actors] [nodes] [many] [memory]
"""

import os
import signal
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import psutil

from benchmarks.launching import Launch
from benchmarks.ray_nodes import RayNodes, namespaces_missing
from greenroom.run.request import new_config

ENDLESS = ["+exp=halfcheetah", "total_steps=1e9", "rollout.shard_size=8"]
_SETTLED_ROUNDS = 30
_IN_FLIGHT_ROUNDS = 3  # these may have been collected before the loss, so they prove nothing


def pause_after(run: Launch, harm: Callable[[], object]) -> float:
    """Seconds from the harm to an update on a round that was begun after it."""

    def after(rounds: int) -> float:
        wanted = len(run.rows("learner/kl")) + rounds
        seconds = run.until(lambda: len(run.rows("learner/kl")) >= wanted)
        if seconds is None:
            raise RuntimeError(f"The run ended:\n{run.log.read_text()}")
        return seconds

    before = after(_SETTLED_ROUNDS)
    harm()
    return after(_IN_FLIGHT_ROUNDS + 1) - before


def signal_one(run: Launch, title: str, number: int) -> None:
    named = (p for p in run.processes() if "".join(p.cmdline()).startswith(f"ray::{title}"))
    os.kill(next(named).pid, number)


def actors(folder: Path) -> None:
    with Launch(folder / "actors", [*ENDLESS, "actors.count=2"]) as run:
        for what, number in (("killed", signal.SIGKILL), ("frozen", signal.SIGSTOP)):
            seconds = pause_after(run, lambda number=number: signal_one(run, "Actor", number))
            print(f"an actor {what}: training again after {seconds:.1f} s", flush=True)


def nodes(folder: Path) -> None:
    if reason := namespaces_missing():
        print(f"nodes: skipped, {reason}")
        return
    with RayNodes() as cluster:
        for _ in range(3):
            cluster.add(cpus=1)
        words = [*ENDLESS, "cluster=existing", f"cluster.address={cluster.address}"]
        with Launch(folder / "nodes", words, cluster.inside(0), cluster.environment) as run:
            seconds = pause_after(run, lambda: cluster.kill(1))
            print(f"a node killed: training again after {seconds:.1f} s", flush=True)
            seconds = pause_after(run, lambda: cluster.cut_off(2))
            print(f"a node cut off: training again after {seconds:.1f} s", flush=True)


def many(folder: Path) -> None:
    words = ["+exp=halfcheetah", "rollout={envs: 128, shard_size: 4, steps: 32}", "total_steps=3e5"]
    digests = set()
    for place in ("actors.count=32", "cluster=inline"):
        with Launch(folder / place, [*words, place]) as run:
            digests.add(run.summary()["weights_sha256"])
        working = sum(name.startswith("speed/actor_") for name in run.rows("learner/kl")[-1])
        print(f"{place}: {working} actor(s) in the last round", flush=True)
    print("the weights are the same" if len(digests) == 1 else "THE WEIGHTS DIFFER")


def memory(folder: Path) -> None:
    """Proportional set size counts shared pages once, those of the object store among them."""
    budget = 10 * new_config(["+exp=so101_reach"]).budget
    tenths: list[list[int]] = [[] for _ in range(10)]
    words = ["+exp=so101_reach", f"total_steps={budget}", "eval.video=false"]
    with Launch(folder / "memory", words) as run:
        while run.process.poll() is None:
            with suppress(psutil.Error, IndexError):
                total = sum(process.memory_full_info().pss for process in run.processes())
                tenths[int(10 * run.rows("learner/kl")[-1]["step"] / budget)].append(total)
            time.sleep(3)
        run.summary()
    sizes = [statistics.median(samples) / 1e6 for samples in tenths]
    print(f"MB in each tenth of {budget:,} steps:", *(f"{size:.0f}" for size in sizes))
    print(f"last tenth / second tenth: {sizes[-1] / sizes[1]:.3f}")


def main(chosen: list[str]) -> None:
    with tempfile.TemporaryDirectory() as folder:
        for part in (actors, nodes, many, memory):
            if not chosen or part.__name__ in chosen:
                part(Path(folder))


if __name__ == "__main__":
    main(sys.argv[1:])
