"""Greenroom and its peers in turn, on the same task, network, batch and cores.

usage: python -m benchmarks.speed PEERS_PYTHON [WORKLOAD ...] [--repeats 3] [--picture FILE.png]

`PEERS_PYTHON` has Greenroom, `sbx-rl`, `rsl-rl-lib` and `envpool`. `make bench` makes it.
"""

import argparse
import json
import os
import tempfile
from collections import defaultdict
from dataclasses import asdict
from pathlib import Path

from benchmarks.launching import Launch
from benchmarks.speed.physics import physics_rate
from benchmarks.speed.results import OURS, OURS_ON_GYM, Results, draw
from benchmarks.speed.watching import Figures, watch
from benchmarks.speed.workloads import RLLIB, RSL_RL, SB3, SBX, WORKLOADS, Workload
from greenroom.run.request import new_config

type Way = tuple[str, int, int]  # `source`, `workers` and `threads` of a peer's `Job`

_CORES = len(os.sched_getaffinity(0))
_TRIAL_SECONDS = 4
_MODULES = {SB3: "sb3", SBX: "sbx", RSL_RL: "rsl_rl", RLLIB: "rllib"}


def ways(name: str, workload: Workload) -> list[Way]:
    """Those that a peer may choose from."""
    if name == RLLIB:
        return [("gymnasium", _CORES, 1), ("gymnasium", 0, 1)]
    threads = (1,) if name == SBX else (1, _CORES)  # JAX chooses its own
    if not workload.task:
        return [("robot", workers, count) for workers in (1, _CORES) for count in threads]
    pooled = [("envpool", _CORES, count) for count in threads] * workload.in_envpool
    return pooled + [("gymnasium", 0, count) for count in threads] * (name != RSL_RL)


def run_ours(workload: Workload, seed: int, on_gym: bool) -> Figures:
    words = [*workload.words, f"seed={seed}", *["robot=gym", f"robot.id={workload.task}"] * on_gym]
    episodes = new_config(words).rollout.envs
    with tempfile.TemporaryDirectory() as folder, Launch(Path(folder, "run"), words) as run:
        return watch(run, workload.seconds, workload.target, episodes)


def run_peer(python: str, name: str, workload: Workload, way: Way, seed: int | None) -> Figures:
    """With no seed, it is a short trial."""
    config = new_config([*workload.words, f"seed={seed or 0}"])
    until = (_TRIAL_SECONDS, None) if seed is None else (workload.seconds, workload.target)
    with tempfile.TemporaryDirectory() as folder:
        job = {
            "run_dir": f"{folder}/run",
            "task": workload.task,
            "robot": config.robot.to_json(),
            "seed": config.seed,
            "budget": config.budget,
            "envs": config.rollout.envs,
            "steps": config.rollout.steps,
            "learner": config.algorithm.settings,
            "policy": config.policy.settings,
            **dict(zip(("source", "workers", "threads"), way, strict=True)),
        }
        program = [f"benchmarks.speed.{_MODULES[name]}", json.dumps(job)]
        home = {"HOME": folder}  # RLlib leaves its results there
        with Launch(Path(folder, "run"), program=program, environment=home, python=python) as run:
            return watch(run, *until, config.rollout.envs)


def fastest_way(python: str, name: str, workload: Workload) -> Way:
    trials = {way: run_peer(python, name, workload, way, None) for way in ways(name, workload)}
    tried = ", ".join(f"{way}: {found.steps_per_second:,.0f}" for way, found in trials.items())
    print(f"{workload.title}, {name}, steps/s by (source, workers, threads): {tried}", flush=True)
    return max(trials, key=lambda way: trials[way].steps_per_second)


def measure(python: str, workload: Workload, repeats: int) -> Results:
    chosen = {name: fastest_way(python, name, workload) for name in workload.peers}
    runs, physics = defaultdict(list), []
    for seed in range(repeats):
        physics.append(physics_rate(new_config(workload.words)))
        for name in (OURS, *[OURS_ON_GYM] * workload.batched, *workload.peers):
            if name in chosen:
                found = run_peer(python, name, workload, chosen[name], seed)
            else:
                found = run_ours(workload, seed, name == OURS_ON_GYM)
            runs[name].append(found)
            figures = ", ".join(f"{key} {value:,.1f}" for key, value in asdict(found).items())
            print(f"{workload.title}, seed {seed}, {name}: {figures}", flush=True)
    return Results(workload, dict(runs), physics)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("python")
    parser.add_argument("workloads", nargs="*", choices=list(WORKLOADS))
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--picture", type=Path)
    given, results = parser.parse_args(), []
    for name in given.workloads or WORKLOADS:
        results.append(measure(given.python, WORKLOADS[name], given.repeats))
        print(f"\n{results[-1].table()}\n", flush=True)
    if given.picture:
        draw(results, given.picture)


if __name__ == "__main__":
    main()
