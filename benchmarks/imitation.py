"""Success rates of cloning, of PPO from a clone and from scratch, and of DAgger, over 3 seeds.

usage: python -m benchmarks.imitation [finetune] [scratch] [dagger] [key=value ...]
"""

import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from benchmarks.launching import Launch

SEEDS = (0, 1, 2)
SUCCESS = "eval/success_rate"
MARK = 0.9


def finished(run_dir: Path, *words: str) -> dict[str, Any]:
    with Launch(run_dir, words) as run:
        return run.summary()


def ppo(run_dir: Path, *words: str) -> str:
    with Launch(run_dir, ["+exp=so101_lift_finetune", *words]) as run:
        reached = run.until(lambda: any(row[SUCCESS] > MARK for row in run.rows(SUCCESS)), 0.5)
        run.summary()
    seconds, rows = time.monotonic() - run.began, run.rows(SUCCESS)
    step = next((row["step"] for row in rows if row[SUCCESS] > MARK), None)
    passed = (
        f"passed {MARK:.0%} at step {step} after {reached:.0f} s" if reached else "never passed"
    )
    curve = " ".join(f"{100 * row[SUCCESS]:g}" for row in rows)
    return f"{passed}, ended after {seconds:.0f} s; {len(rows)} evaluations: {curve}"


def finetune(folder: Path, words: list[str]) -> str:
    clone = finished(folder / "clone", "+exp=so101_lift_bc", "eval.every=null", *words)
    tuned = ppo(folder / "tuned", f"init_from={folder / 'clone'}", *words)
    return f"the clone {clone['eval']['success_rate']:.1%}; PPO {tuned}"


def scratch(folder: Path, words: list[str]) -> str:
    return ppo(folder / "scratch", *words)


PARTS = {"finetune": finetune, "scratch": scratch}


def main(words: list[str]) -> None:
    overrides = [word for word in words if "=" in word]
    for part in [word for word in words if word not in overrides] or PARTS:
        for seed in SEEDS:
            with tempfile.TemporaryDirectory() as folder:
                result = PARTS[part](Path(folder), [f"seed={seed}", *overrides])
            print(f"{part}, seed {seed}: {result}", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
