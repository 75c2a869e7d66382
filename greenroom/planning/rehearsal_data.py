"""The datasets that a run rehearses, as a table for the replay service."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from greenroom.config.continual import Rehearsed
from greenroom.config.schema import Config
from replay.datasets.settings import DataSettings
from robots.errors import InputError
from robots.spec import RobotSpec

if TYPE_CHECKING:
    from replay.datasets.demonstrations import Demonstrations


@dataclass(frozen=True)
class RehearsalPlan:
    datasets: Sequence[Rehearsed]
    spec: RobotSpec
    inputs: tuple[str, ...]  # of the policy


def load_rehearsal(config: Config, plan: RehearsalPlan) -> "Demonstrations":
    """Each dataset has an equal share. Refuses one that has moved or changed, or does not fit."""
    from replay.datasets.demonstrations import load_demonstrations  # imports pyarrow

    paths = tuple(dataset.path for dataset in plan.datasets)
    settings = DataSettings(
        paths,
        weights=(1.0,) * len(paths),
        cameras=tuple(key for key in plan.inputs if plan.spec.observations[key].is_image),
        validation_share=0,
        cache_bytes=config.data.cache_bytes,
        allow_mixed_rates=config.data.allow_mixed_rates,
    )
    tasks = config.tasks
    known = (*tasks.trained, *(tasks.earlier or ()))
    data = load_demonstrations(settings, config.seed, plan.spec, known, tasks.feature)
    for dataset, found in zip(plan.datasets, data.summary.sources, strict=True):
        if found.fingerprint != dataset.fingerprint:
            raise InputError(
                f"{dataset.path} has changed: its fingerprint is {found.fingerprint}, and was "
                f"{dataset.fingerprint}."
            )
    if lacking := [key for key in plan.inputs if key not in data.features]:
        raise InputError(f"The policy reads {', '.join(lacking)}, which that data lacks.")
    return data
