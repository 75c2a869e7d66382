"""Batches a second from state-only data: Greenroom against LeRobotDataset under a DataLoader.

usage: python -m benchmarks.dataset_batches [DATASET]

Both read the same v3.0 folder: DATASET converted without its cameras, or else 100 random episodes
of a six-joint arm. Both deliver torch tensors. LeRobot gets its best number of workers.
"""

import os
import sys
import tempfile
import time
from collections.abc import Iterator
from itertools import chain, repeat
from pathlib import Path

import numpy as np
import torch

from replay.datasets.demonstrations import load_demonstrations
from replay.datasets.reader import open_dataset
from replay.datasets.settings import DataSettings
from replay.datasets.writer import write_dataset
from replay.episode import Episode
from replay.table import Draw
from robots.spec import STATE, Feature, RobotSpec

DRAWS = (Draw(256), Draw(256, history=2, horizon=16))
WORKERS = (0, len(os.sched_getaffinity(0)) if sys.platform == "linux" else 2)
SECONDS = 3.0
WANTED_RATIO = 10


def write_data(folder: Path, source: str | None) -> None:
    if source:
        dataset = open_dataset(source, cameras=[])
        write_dataset(folder, dataset.spec, dataset.episodes())
        return
    values = np.random.default_rng(0).normal(size=(100, 2, 300, 6)).astype(np.float32)
    episodes = (Episode(str(n), {STATE: seen}, done) for n, (seen, done) in enumerate(values))
    write_dataset(folder, RobotSpec("arm", {STATE: Feature((6,))}, Feature((6,)), 30), episodes)


def our_batches(folder: Path, draw: Draw) -> Iterator[object]:
    steps = load_demonstrations(DataSettings((str(folder),), validation_share=0), seed=0).train
    rng = np.random.default_rng(0)
    while True:
        yield steps.sample(draw, 1, rng).map(torch.from_numpy)  # type: ignore[arg-type]


def lerobot_batches(folder: Path, draw: Draw, workers: int) -> Iterator[object]:
    from lerobot.datasets.lerobot_dataset import LeRobotDataset

    fps = open_dataset(folder).spec.fps or 30
    windows = {
        STATE: [step / fps for step in range(1 - draw.history, 1)],
        "action": [step / fps for step in range(draw.horizon)],
    }
    plain = draw.history == draw.horizon == 1
    dataset = LeRobotDataset("local/data", folder, delta_timestamps=None if plain else windows)
    loader = torch.utils.data.DataLoader(
        dataset, draw.size, shuffle=True, num_workers=workers, persistent_workers=workers > 0
    )
    return chain.from_iterable(repeat(loader))


def rate(batches: Iterator[object]) -> float:
    """Batches a second, leaving out loading and the start of workers."""
    for _ in range(5):
        next(batches)
    count, start = 0, time.perf_counter()
    while (elapsed := time.perf_counter() - start) < SECONDS:
        next(batches)
        count += 1
    return count / elapsed


def main() -> None:
    ratios = []
    with tempfile.TemporaryDirectory() as scratch:
        os.environ.update(HF_HUB_OFFLINE="1", HF_DATASETS_CACHE=f"{scratch}/cache")
        folder = Path(scratch, "data")
        write_data(folder, sys.argv[1] if sys.argv[1:] else None)
        for draw in DRAWS:
            ours = rate(our_batches(folder, draw))
            theirs = {count: rate(lerobot_batches(folder, draw, count)) for count in WORKERS}
            ratios.append(ours / max(theirs.values()))
            listed = ", ".join(f"{found:.1f}/s with {n} workers" for n, found in theirs.items())
            print(
                f"batch {draw.size}, history {draw.history}, horizon {draw.horizon}: "
                f"Greenroom {ours:,.0f}/s; LeRobot {listed}; {ratios[-1]:,.0f} times as fast"
            )
    if min(ratios) < WANTED_RATIO:
        sys.exit(f"Greenroom should be at least {WANTED_RATIO} times as fast.")


if __name__ == "__main__":
    main()
