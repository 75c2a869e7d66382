"""Adversarial imitation over 3 seeds, beside plain BC on the same demonstrations.

usage: python -m benchmarks.adversarial [hopper] [pendulum] [seed=N ...]
"""

import json
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks.inline import chosen_seeds, curve, train_here

NO_STAGES = ["stages.expert=null", "stages.demonstrations=null"]
VARIANTS = {
    "AIRL": ["learner.discriminator.reward=airl"],
    "FAIRL": ["learner.discriminator.reward=fairl"],
    "GAIL on states": ["learner.discriminator.state_only=true", "data.actions=false"],
    "FAIRL as in its paper": ["learner.discriminator.reward=fairl_original"],
    "SAC": ["learner=adversarial_sac"],
}
PENDULUM = ["robot=gym", "robot.id=Pendulum-v1", "eval={episodes:100,block_size:50}"]
PARTS = {
    "hopper": ("hopper_gail", ["robot=hopper"], {}),
    "pendulum": ("pendulum_adversarial", PENDULUM, VARIANTS),
}


def scored(name: str, run_dir: Path, *words: str) -> str:
    began = time.monotonic()
    final = train_here(run_dir, *words)["eval"]["return_mean"]
    seconds = time.monotonic() - began
    return f"{name} {final:.0f} after {seconds:.0f} s ({curve(run_dir, 'return_mean')})"


def compare(
    folder: Path, seed: str, experiment: str, scoring: list[str], variants: dict
) -> Iterator[str]:
    """The first run makes the expert and the demonstrations, which the others take over."""
    yield scored("GAIL, with its stages,", folder / "gail", f"+exp={experiment}", seed)
    stages = folder / "gail/stages"
    expert, shown = (
        json.loads((stages / name / "summary.json").read_text())
        for name in ("expert", "demonstrations")
    )
    yield f"expert {expert['eval']['return_mean']:.0f} at step {expert['steps']}"
    yield f"demonstrations {shown['data']['return_mean']:.0f}"
    same = [f"+exp={experiment}", seed, *NO_STAGES, f"data.paths=[{shown['data']['path']}]"]
    for name, words in variants.items():
        yield scored(name, folder / name.replace(" ", "_"), *same, *words)
    cloning = ["learner=bc", "total_updates=5000", "data.validation_share=0", "eval.every=null"]
    yield scored("BC", folder / "bc", *cloning, *scoring, seed, same[-1])


def main(words: list[str]) -> None:
    for part in [word for word in words if "=" not in word] or PARTS:
        for seed in chosen_seeds(words):
            with tempfile.TemporaryDirectory() as folder:
                for line in compare(Path(folder), seed, *PARTS[part]):
                    print(f"{part}, {seed}: {line}", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
