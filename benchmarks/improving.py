"""A policy that works half the time, before and after it is improved.

usage: python -m benchmarks.improving twin|arm|steering FOLDER [seed=N] [key=value ...]

  twin      a camera ACT by residual SAC and, apart, by corrections; and the success classifier
  arm       the same two on the virtual arm, in real time, with nothing else running
  steering  a small diffusion policy, through its noise

Further keys go to the runs that improve it. Runs that FOLDER already holds are not made again.
"""

import json
import sys
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.inline import chosen_seeds, curve, train_here
from benchmarks.launching import Launch
from greenroom import cli
from learner.classifier import marked_episodes, score
from policies.classifier import SuccessClassifier
from replay.datasets.reader import open_folder


def twin(folder: Path, words: list[str]) -> None:
    hil, corrections = folder / "hil", folder / "corrections"
    _train(hil, "+exp=so101_lift_hil", *words)
    _train(corrections, "+exp=so101_lift_corrections", *_on_the_base_of(hil), *words)
    for run_dir in (hil, corrections):
        print(f"  {run_dir.name}: success {curve(run_dir, 'success_rate')}; {_takeovers(run_dir)}")
    fresh = folder / "fresh"
    recording = [f"checkpoint={hil}/stages/base", "episodes=100", "seed=1000", f"output={fresh}"]
    if cli.run(["record", "cluster=inline", *recording]):
        sys.exit(1)
    episodes = marked_episodes([open_folder(fresh).with_cameras(None)])
    print(f"  on new tries: {score(SuccessClassifier.load(hil / 'stages/classifier'), episodes)}")


def arm(folder: Path, words: list[str]) -> None:
    hil, corrections = folder / "virtual_hil", folder / "virtual_corrections"
    for run_dir, more in ((hil, []), (corrections, _on_the_base_of(hil))):
        if not run_dir.exists():
            own = [f"+exp=so101_{run_dir.name}", "experience.path=null", *more, *words]
            with Launch(run_dir, own) as run:
                run.summary()
        (journal,) = run_dir.glob("virtual_arm/episodes/*/collect")
        written = [path.stat().st_mtime for path in journal.iterdir()]  # its header comes first
        before = _summary(hil / "stages/tries")["data"]["success_rate"]
        after = _summary(run_dir)["robot_eval"]["success_rate"]
        late = _column(run_dir, "robot/late_step_share")[-1]
        print(f"  {run_dir.name}: success {before:.0%}, then {after:.0%}; {_takeovers(run_dir)};")
        print(f"    {(max(written) - min(written)) / 60:.1f} minutes of arm time, {late:.1%} late")
    (journal,) = hil.glob("virtual_arm/episodes/*/collect")
    episodes = marked_episodes([open_folder(journal).with_cameras(None)])
    classifier = SuccessClassifier.load(hil / "stages/classifier")
    print(f"  the classifier on the residual's episodes: {score(classifier, episodes)}")


def steering(folder: Path, words: list[str]) -> None:
    _train(folder / "steering", "+exp=so101_reach_steering", *words)
    print(f"  success {curve(folder / 'steering', 'success_rate')}")


def _train(run_dir: Path, *words: str) -> None:
    if not run_dir.exists():
        train_here(run_dir, *words)


def _on_the_base_of(run_dir: Path) -> list[str]:
    return ["stages.base=null", f"init_from={run_dir}/stages/base"]


def _summary(run_dir: Path) -> dict[str, Any]:
    return json.loads((run_dir / "summary.json").read_text())


def _column(run_dir: Path, name: str) -> list[float]:
    rows = map(json.loads, (run_dir / "metrics.jsonl").read_text().splitlines())
    return [row[name] for row in rows if name in row]


def _takeovers(run_dir: Path) -> str:
    """An episode with a takeover counts as a failure, and the operator lets no other fail."""
    thirds = np.array_split(_column(run_dir, "train/success_rate"), 3)
    return "takeovers by third " + ", ".join(f"{1 - part.mean():.0%}" for part in thirds)


def main(mode: str, folder: str, *overrides: str) -> None:
    for seed in chosen_seeds(list(overrides)):
        print(seed, flush=True)
        own = Path(folder).absolute() / seed.replace("=", "_")
        own.mkdir(parents=True, exist_ok=True)
        MODES[mode](own, [*overrides, seed])


MODES = {"twin": twin, "arm": arm, "steering": steering}

if __name__ == "__main__":
    main(*sys.argv[1:]) if sys.argv[2:] and sys.argv[1] in MODES else sys.exit(__doc__)
