"""Runs in this process, for benchmarks of learning alone. Their weights are those of Ray's."""

import json
from pathlib import Path
from typing import Any

import greenroom


def train_here(run_dir: Path, *words: str) -> dict[str, Any]:
    quiet = ["cluster=inline", "wandb.mode=disabled", "experience.path=null"]
    return greenroom.train([*quiet, f"run_dir={run_dir}", *words])


def chosen_seeds(words: list[str]) -> list[str]:
    return [word for word in words if word.startswith("seed=")] or ["seed=0", "seed=1", "seed=2"]


def curve(run_dir: Path, metric: str) -> str:
    rows = map(json.loads, (run_dir / "metrics.jsonl").read_text().splitlines())
    name = f"eval/{metric}"
    return ", ".join(f"{row[name]:.4g} at {row['step']}" for row in rows if name in row)
