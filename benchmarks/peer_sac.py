"""SBX's or Stable-Baselines3's SAC with its defaults, logging as Greenroom does.

usage: python -m benchmarks.peer_sac LIBRARY RUN_DIR TASK SEED STEPS ROUND_STEPS THREADS

It imports nothing of Greenroom's, so it runs in the peers' own environment.
"""

import importlib
import json
import sys
from pathlib import Path
from typing import Any

import torch

_RANDOM_STEPS = 2000  # as in sac_mujoco


def main(library: str, run_dir: str, task: str, *numbers: str) -> None:
    seed, steps, round_steps, threads = map(int, numbers)
    torch.set_num_threads(threads)
    Path(run_dir).mkdir()

    def append(name: str, row: dict[str, float]) -> None:
        with Path(run_dir, f"{name}.jsonl").open("a") as file:
            print(json.dumps(row), file=file)

    def log(known: dict[str, Any], _: Any) -> bool:
        if episode := known["infos"][0].get("episode"):
            append("episodes", {"return": episode["r"]})
        # At the first step after an update, so that a row counts only the steps learned from.
        if (step := known["self"].num_timesteps - 1) > _RANDOM_STEPS and step % 100 == 0:
            append("metrics", {"step": step, "learner/updates": 100})
        return True

    importlib.import_module(library).SAC(
        "MlpPolicy",
        task,
        learning_starts=_RANDOM_STEPS,
        train_freq=round_steps,
        gradient_steps=round_steps,
        seed=seed,
        device="cpu",
    ).learn(steps, log)


if __name__ == "__main__":
    main(*sys.argv[1:])
