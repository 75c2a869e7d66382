"""Over 3 seeds: PPO from a clone and from scratch, and DAgger against BC at equal labels.

usage: python -m benchmarks.imitation [finetune] [scratch] [dagger] [key=value ...]
"""

import json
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


def dagger(folder: Path, words: list[str]) -> str:
    """BC gets the same expert, network, optimiser and numbers of labels and updates."""
    labelled = finished(folder / "dagger", "+exp=pendulum_dagger", *words)
    expert = folder / "dagger/stages/expert"
    cloned = finished(
        folder / "bc",
        *("learner=bc", "robot=gym", "robot.id=Pendulum-v1"),
        f"stages.shown={{command:record,checkpoint:{expert},episodes:4}}",
        f"data={{paths:[{folder}/bc/stages/shown/dataset],validation_share:0}}",
        *("total_updates=1600", "learner={batch_size:64,lr:3e-3}"),
        "eval={every:null,episodes:100,block_size:50}",
        *words,
    )
    assert cloned["data"]["frames"] == labelled["steps"]
    runs = {
        "the expert": json.loads((expert / "summary.json").read_text()),
        "BC": cloned,
        "DAgger": labelled,
    }
    returns = ", ".join(f"{name} {run['eval']['return_mean']:.0f}" for name, run in runs.items())
    return f"with {labelled['steps']} labels, returns: {returns}"


PARTS = {"finetune": finetune, "scratch": scratch, "dagger": dagger}


def main(words: list[str]) -> None:
    overrides = [word for word in words if "=" in word]
    for part in [word for word in words if word not in overrides] or PARTS:
        for seed in SEEDS:
            with tempfile.TemporaryDirectory() as folder:
                result = PARTS[part](Path(folder), [f"seed={seed}", *overrides])
            print(f"{part}, seed {seed}: {result}", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
