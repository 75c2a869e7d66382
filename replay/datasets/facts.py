"""What demonstrations show of a robot's joints: their units, first pose and extent."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from replay.datasets.settings import DataSettings
from robots.spec import STATE, Feature
from robots.units import reads_its_joints

if TYPE_CHECKING:
    from replay.datasets.dataset import Dataset


@dataclass(frozen=True)
class DataFacts:
    """In the order of a policy's action."""

    name: str
    units: tuple[str, ...] | None  # where they are stated or proven
    start: tuple[float, ...] | None
    extent: np.ndarray  # [2, action] the least and the greatest action


def read_facts(data: DataSettings, action: Feature) -> DataFacts:
    # Only now, since these import pyarrow.
    from replay.datasets.matching import joints_only
    from replay.datasets.opening import open_matched
    from replay.datasets.units import known_units

    opened, _, _ = open_matched(replace(data, cameras=(), allow_mixed_rates=True), None)
    datasets = [joints_only(dataset, action, "the policy") for dataset in opened]
    actions = np.concatenate([e.actions for dataset in datasets for e in dataset.vector_episodes])
    return DataFacts(
        ", ".join(data.paths),
        next(filter(None, map(known_units, datasets)), None),
        typical_start(datasets),
        np.array([actions.min(axis=0), actions.max(axis=0)]),
    )


def typical_start(datasets: Sequence["Dataset"]) -> tuple[float, ...] | None:
    """Each joint's median first reading, which a few odd episodes do not move."""
    if not all(reads_its_joints(dataset.spec) for dataset in datasets):
        return None
    episodes = [episode for dataset in datasets for episode in dataset.vector_episodes]
    firsts = [episode.observations[STATE][0] for episode in episodes]
    return tuple(np.median(firsts, axis=0).tolist())
