"""Greenroom against Stable-Baselines3 on the reference workload, in turn, in one run.

usage: python -m benchmarks.speed [key=value ...]   (overrides of +exp=halfcheetah, for both)
"""

import json
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.launching import Launch, score

TASK = "HalfCheetah-v5"
SEEDS = (1, 2, 3)


def main(overrides: list[str]) -> None:
    words = ["+exp=halfcheetah", *overrides]
    rates, returns = [], []
    with tempfile.TemporaryDirectory() as folder:
        for seed in SEEDS:
            with Launch(Path(folder, str(seed)), [*words, f"seed={seed}"]) as run:
                first_update = run.until(lambda run=run: run.rows("learner/kl"))
                rates.append(run.summary()["steps_per_second"])
            played = score(run.run_dir, "robot=gym", f"robot.id={TASK}", "episodes=10")
            returns.append(played["return_mean"])
            print(
                f"Greenroom, seed {seed}: {rates[-1]:,.0f} steps/s, first update after "
                f"{first_update:.1f} s, return {returns[-1]:,.0f} on Gymnasium's {TASK}",
                flush=True,
            )
    command = [sys.executable, "-m", "benchmarks.sb3_peer", TASK, *words]
    peer = json.loads(subprocess.check_output(command))
    print(
        f"Stable-Baselines3, {peer['threads']} thread(s): {peer['steps_per_second']:,.0f} steps/s"
    )
    ratio = statistics.median(rates) / peer["steps_per_second"]
    print(f"Median rate {ratio:.2f} times the peer's; mean return {statistics.mean(returns):,.0f}")


if __name__ == "__main__":
    main(sys.argv[1:])
