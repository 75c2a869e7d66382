"""Where a dataset's episodes start."""

from collections.abc import Sequence

import numpy as np

from replay.datasets.dataset import Dataset
from robots.spec import STATE
from robots.units import reads_its_joints


def typical_start(datasets: Sequence[Dataset]) -> tuple[float, ...] | None:
    """Each joint's median first reading, which a few odd episodes do not move."""
    if not all(reads_its_joints(dataset.spec) for dataset in datasets):
        return None
    episodes = [episode for dataset in datasets for episode in dataset.vector_episodes]
    firsts = [episode.observations[STATE][0] for episode in episodes]
    return tuple(np.median(firsts, axis=0).tolist())
