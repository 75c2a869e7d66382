"""How long a run waits for its hints, and how that grows with the ledger.

The worst case is measured: every earlier run had the same robot and task and left a lesson, and
each record is of full size. The time is all of `RunRecorder.submitted`, with the file in the
system's cache. Parsing the same lines with `json`, and nothing more, is the yardstick.
"""

import json
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from greenroom.experience.recorder import RunRecorder
from greenroom.experience.records import DatasetRef
from robots.spec import ENVIRONMENT_STATE, STATE, Feature, RobotSpec

SIZES = (10_000, 100_000)
REPEATS = 11
_JOINTS = ("shoulder_pan", "shoulder_lift", "elbow_flex", "wrist_flex", "wrist_roll", "gripper")
_ARM = Feature(
    (6,),
    names=tuple(f"{joint}.pos" for joint in _JOINTS),
    units=("degrees",) * 6,
    low=(-109.99987525598623,) * 6,
    high=(109.99987525598623,) * 6,
)
_SPEC = RobotSpec("so101", {STATE: _ARM, ENVIRONMENT_STATE: Feature((9,))}, _ARM, 30)


def recorder(ledger: Path, run_id: str) -> RunRecorder:
    defaults = {
        "experiment": "so101_reach",
        "policy": {"_target_": "policies.mlp.MlpPolicy"},
        "learner": {"_target_": "learner.ppo.PPO"},
        "tasks": {"train": [{"id": "reach"}]},
    }
    config = defaults | {"seed": 3, "total_steps": 2_000_000, "rollout": {"envs": 64}}
    datasets = [DatasetRef("/data/so101/reach_demonstrations", "5f" * 32)]
    run_dir = ledger.parent / run_id
    return RunRecorder(ledger, run_dir, run_id, config, defaults, _SPEC, datasets, None)


def fill(ledger: Path, records: int) -> None:
    """Repeat the two lines that a real recorder writes, under new ids and with new scores."""
    model = recorder(ledger, "model-run")
    model.submitted()
    score = {"return_mean": 0.123456789, "success_rate": 0.5}
    model.ended(
        {
            "status": "failed",
            "steps": 2_000_000,
            "seconds": 61.5,
            "eval": score | {"tasks": {"reach": score}},
            "checkpoint": str(ledger.parent / "model-run/checkpoints/step_000002000000"),
        }
    )
    pair = ledger.read_text()
    with ledger.open("w") as file:
        for run in range(records // 2):
            file.write(pair.replace("model-run", f"{run:012x}").replace("0.123456789", f"{run}.5"))


def median_ms(work: Callable[[int], object], repeats: int) -> float:
    times = []
    for repeat in range(repeats):
        start = time.perf_counter()
        work(repeat)
        times.append(time.perf_counter() - start)
    return 1000 * statistics.median(times)


def measure(ledger: Path, records: int) -> float:
    def parse(_: int) -> None:
        for line in ledger.read_bytes().splitlines():
            json.loads(line)

    fill(ledger, records)
    hints = median_ms(lambda repeat: recorder(ledger, f"new-{repeat}").submitted(), REPEATS)
    parsing = median_ms(parse, 3)
    print(
        f"{records:>7,} records, {ledger.stat().st_size / 1e6:5.1f} MB: hints in {hints:6.1f} ms, "
        f"{hints / parsing:.2f} of the {parsing:,.0f} ms that json takes to parse them"
    )
    return hints


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        small, large = (measure(Path(folder, f"{size}.jsonl"), size) for size in SIZES)
    print(f"{SIZES[1] // SIZES[0]} times the records take {large / small:.1f} times as long")


if __name__ == "__main__":
    main()
