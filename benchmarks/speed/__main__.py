"""Greenroom, Stable-Baselines3 and RLlib in turn, on the same task, network, batch and cores.

usage: python -m benchmarks.speed [WORKLOAD ...] [--repeats 3] [--picture FILE.png]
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
from benchmarks.speed.results import OURS, OURS_ON_GYM, RLLIB, SB3, Results, draw
from benchmarks.speed.watching import Figures, watch
from benchmarks.speed.workloads import WORKLOADS, Workload
from greenroom.config.schema import Config
from greenroom.run.request import new_config

_CORES = len(os.sched_getaffinity(0))
_TRIAL_SECONDS = 4
# Each peer's module, and the (processes for environments, learner threads) that it may choose from.
_PEERS = {
    SB3: ("benchmarks.speed.sb3", [(0, 1), (0, _CORES), (1, 1)]),
    RLLIB: ("benchmarks.speed.rllib", [(_CORES, 1), (_CORES, _CORES), (0, 1)]),
}


def run_ours(workload: Workload, seed: int, on_gym: bool) -> Figures:
    words = [f"+exp={workload.experiment}", f"seed={seed}"]
    words += ["robot=gym", f"robot.id={workload.task}"] * on_gym
    episodes = new_config(words).rollout.envs
    with tempfile.TemporaryDirectory() as folder, Launch(Path(folder, "run"), words) as run:
        return watch(run, workload.seconds, workload.target, episodes)


def run_peer(
    name: str, task: str, config: Config, way: tuple[int, int], seconds: float, target: float | None
) -> Figures:
    with tempfile.TemporaryDirectory() as folder:
        job = {
            "run_dir": f"{folder}/run",
            "task": task,
            "seed": config.seed,
            "budget": config.budget,
            "envs": config.rollout.envs,
            "steps": config.rollout.steps,
            "learner": config.algorithm.settings,
            "policy": config.policy.settings,
            "processes": way[0],
            "threads": way[1],
        }
        program = [_PEERS[name][0], json.dumps(job)]
        home = {"HOME": folder}  # RLlib leaves its results there
        with Launch(Path(folder, "run"), program=program, environment=home) as run:
            return watch(run, seconds, target, config.rollout.envs)


def fastest_way(name: str, workload: Workload) -> tuple[int, int]:
    config = new_config([f"+exp={workload.experiment}"])
    rates = {
        way: run_peer(name, workload.task, config, way, _TRIAL_SECONDS, None).steps_per_second
        for way in _PEERS[name][1]
    }
    tried = ", ".join(f"{way}: {rate:,.0f}" for way, rate in rates.items())
    print(f"{workload.title}, {name}, steps/s by (processes, threads): {tried}", flush=True)
    return max(rates, key=rates.__getitem__)


def measure(workload: Workload, repeats: int) -> Results:
    ways = {name: fastest_way(name, workload) for name in _PEERS}
    runs, physics = defaultdict(list), []
    for seed in range(1, repeats + 1):
        config = new_config([f"+exp={workload.experiment}", f"seed={seed}"])
        physics.append(physics_rate(config))
        for name in (OURS, *[OURS_ON_GYM] * workload.batched, *_PEERS):
            if name in _PEERS:
                found = run_peer(
                    name, workload.task, config, ways[name], workload.seconds, workload.target
                )
            else:
                found = run_ours(workload, seed, name == OURS_ON_GYM)
            runs[name].append(found)
            figures = ", ".join(f"{key} {value:,.1f}" for key, value in asdict(found).items())
            print(f"{workload.title}, seed {seed}, {name}: {figures}", flush=True)
    return Results(workload, dict(runs), physics)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("workloads", nargs="*", choices=list(WORKLOADS))
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--picture", type=Path)
    given, results = parser.parse_args(), []
    for name in given.workloads or WORKLOADS:
        results.append(measure(WORKLOADS[name], given.repeats))
        print(f"\n{results[-1].table()}\n", flush=True)
    if given.picture:
        draw(results, given.picture)


if __name__ == "__main__":
    main()
