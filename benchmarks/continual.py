"""Success on each task after each stage, with and without rehearsal, for BC and PPO, over 3 seeds.

usage: python -m benchmarks.continual [bc] [ppo] [seeds=0,1,2] [stages=4] [key=value ...]

The first two stages are +exp=continual_first and +exp=continual_second as they are. The two
branches after the first stage have a ledger each, so that neither rehearses the other's data.
"""

import logging
import shutil
import sys
import tempfile
from pathlib import Path
from typing import Any

import greenroom
from greenroom.cli import show_log

LATER = {
    "second": None,
    "third": [0.15, -0.25, 0.06],
    "fourth": [0.30, 0.10, 0.30],
}
EPISODES = 100  # of each task


def stage(run_dir: Path, ledger: Path, tasks: int, *words: str) -> dict[str, Any]:
    place = [f"run_dir={run_dir}", f"experience.path={ledger}", "cluster=inline"]
    summary = greenroom.train(
        [*place, "wandb.mode=disabled", f"eval.episodes={EPISODES * tasks}", *words]
    )
    scores = summary["eval"]["tasks"]
    played = [task for task in ("first", *LATER) if task in scores]
    figures = ", ".join(f"{task} {scores[task]['success_rate']:.0%}" for task in played)
    print(f"  after {run_dir.name:<15} {figures}", flush=True)
    return summary


def sequence(folder: Path, stages: int, words: list[str]) -> None:
    first = stage(folder / "first", folder / "ledger", 1, "+exp=continual_first", *words)
    parents = {"with": first, "without": first}
    for branch in parents:
        shutil.copy(folder / "ledger", folder / f"ledger_{branch}")
    for count, (task, goal) in enumerate([*LATER.items()][: stages - 1], start=2):
        named = [f"tasks.train=[{{id: {task}, params: {{goal: {goal}}}}}]"] if goal else []
        for branch, parent in parents.items():
            own = [f"init_from={parent['run_dir']}", f"continual.enabled={branch == 'with'}"]
            place = folder / f"{task}_{branch}", folder / f"ledger_{branch}"
            parents[branch] = stage(*place, count, "+exp=continual_second", *named, *own, *words)


def main(words: list[str]) -> None:
    given = dict(word.split("=", 1) for word in words if "=" in word)
    seeds, stages = given.pop("seeds", "0,1,2").split(","), int(given.pop("stages", 4))
    overrides = [f"{key}={value}" for key, value in given.items()]
    show_log()
    logging.disable(logging.INFO)
    for learner in [word for word in words if "=" not in word] or ("bc", "ppo"):
        for seed in seeds:
            print(f"{learner}, seed {seed}", flush=True)
            with tempfile.TemporaryDirectory() as folder:
                sequence(Path(folder), stages, [f"learner={learner}", f"seed={seed}", *overrides])


if __name__ == "__main__":
    main(sys.argv[1:])
