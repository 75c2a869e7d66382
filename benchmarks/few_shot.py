"""Few-shot reaching over 3 seeds, beside plain BC on the same demonstrations.

usage: python -m benchmarks.few_shot [dagger] [adversarial_ppo] [plain] [seed=N ...]
"""

import sys
import tempfile
import time
from pathlib import Path

from benchmarks.inline import chosen_seeds, train_here
from benchmarks.launching import score

OTHERS = {
    "plain": ["tasks.condition=null"],
    "dagger": ["learner=dagger"],
    "adversarial_ppo": ["learner=adversarial_ppo"],
}


def scored(run_dir: Path, *words: str) -> str:
    began = time.monotonic()
    final = train_here(run_dir, "+exp=so101_few_shot", *words)["eval"]
    text = f"{final['success_rate']:.1%} after {time.monotonic() - began:.0f} s"
    if "shots" not in final:
        return text
    by_shots = " ".join(f"{part['success_rate']:.0%}" for part in final["shots"].values())
    control = score(run_dir, "mismatched=true")["success_rate"]
    return f"{text}; by shots {by_shots}; with another task's demonstrations {control:.1%}"


def main(words: list[str]) -> None:
    for seed in chosen_seeds(words):
        with tempfile.TemporaryDirectory() as folder:
            print(f"{seed}, bc, with recording: {scored(Path(folder, 'bc'), seed)}", flush=True)
            recorded = f"data.paths=[{folder}/bc/stages/demonstrations/dataset]"
            for name in [word for word in words if "=" not in word] or OTHERS:
                same = [seed, "stages.demonstrations=null", recorded, *OTHERS[name]]
                print(f"{seed}, {name}: {scored(Path(folder, name), *same)}", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
