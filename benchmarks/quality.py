"""The locomotion experiments over 3 seeds, each final policy scored on Gymnasium's own task.

usage: python -m benchmarks.quality [EXPERIMENT ...] [key=value ...]
"""

import statistics
import sys
import tempfile
from pathlib import Path

from benchmarks.inline import chosen_seeds, train_here
from benchmarks.launching import score

TASKS = {
    name.lower(): f"{name}-v5" for name in ("HalfCheetah", "Hopper", "Walker2d", "Ant", "Humanoid")
}


def main(words: list[str]) -> None:
    overrides = [word for word in words if "=" in word]
    for experiment in [word for word in words if word not in overrides] or TASKS:
        returns = []
        for seed in chosen_seeds(words):
            with tempfile.TemporaryDirectory() as folder:
                run_dir = Path(folder, "run")
                train_here(run_dir, f"+exp={experiment}", "eval.every=null", *overrides, seed)
                played = score(run_dir, "robot=gym", f"robot.id={TASKS[experiment]}", "episodes=10")
            returns.append(played["return_mean"])
            print(f"{experiment}, {seed}: {returns[-1]:,.0f}", flush=True)
        print(f"{experiment}: mean {statistics.fmean(returns):,.0f}", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
