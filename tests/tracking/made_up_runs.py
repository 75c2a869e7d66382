"""Run folders with curves of a known shape, written through the tracker."""

import json

import numpy as np
import yaml

from greenroom.config.wandb import WandbSettings
from greenroom.tracking.tracker import Tracker


def start(folder, config=None, mode="disabled", position=None, budget=1000, unit="steps"):
    folder.mkdir(parents=True, exist_ok=True)
    tracker = Tracker(folder, "abc123", config or {}, WandbSettings(mode), budget, unit)
    tracker.rewind(position)
    return tracker


def rows(path):
    def refuse(constant):
        raise AssertionError(f"{constant} is not JSON")

    return [json.loads(line, parse_constant=refuse) for line in path.read_bytes().splitlines()]


def write_run(folder, config, returns, **summary):
    """A run whose evaluations, 100 steps apart, gave `returns`."""
    folder.mkdir(parents=True)
    steps = 100 * np.arange(1, len(returns) + 1)
    lines = [{"step": int(s), "eval/return_mean": r} for s, r in zip(steps, returns, strict=True)]
    (folder / "metrics.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines))
    (folder / "config.yaml").write_text(yaml.safe_dump(config), "utf-8")
    summary = {"status": "success", "eval": {"return_mean": returns[-1]}} | summary
    (folder / "summary.json").write_text(json.dumps(summary))
    return folder
