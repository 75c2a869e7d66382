"""Earlier runs' datasets, which a run rehearses so as not to forget: choosing and loading them."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Self

from replay.datasets.settings import DataSettings
from robots.errors import InputError
from robots.spec import Feature, RobotSpec
from robots.task import Task
from robots.task_feature import TASK

if TYPE_CHECKING:
    from replay.datasets.demonstrations import Demonstrations

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class RehearsedDataset:
    path: str
    fingerprint: str
    run: str = ""  # the name of the run that it came from
    episodes: tuple[int | str, ...] | None = None  # those that this run chose


@dataclass(frozen=True)
class RehearsalPlan:
    spec: RobotSpec
    inputs: tuple[str, ...]  # of the policy
    tasks: Sequence[Task]  # the run's own and its ancestors'
    task_feature: Feature | None
    seed: int
    own_data: DataSettings  # whose cache size, tolerance of mixed rates and reader apply here too
    datasets: tuple[RehearsedDataset, ...] = ()

    def fits(self, spec: RobotSpec | None) -> bool:
        """Whether the policy could learn from the data of that robot."""
        sensed = [key for key in self.inputs if key != TASK]  # that one is made from the episodes
        return spec is not None and not self.spec.mismatches(spec, sensed)

    def choosing(self, offered: Iterable[RehearsedDataset], held: set[str], most: int) -> Self:
        """With the first `most` that load, bar copies and the run's own, `held` by fingerprint."""
        chosen: dict[str, RehearsedDataset] = {}
        tried = set()
        for data in offered:
            if data.fingerprint in {*held, *chosen} or (data.path, data.fingerprint) in tried:
                continue
            tried.add((data.path, data.fingerprint))
            try:
                replace(self, datasets=(data,)).load()
            except (InputError, OSError) as error:
                log.warning(
                    "%s, from %s, is left out of the rehearsal. %s", data.path, data.run, error
                )
                continue
            chosen[data.fingerprint] = data
            if len(chosen) == most:
                break
        return replace(self, datasets=tuple(chosen.values()))

    def load(self) -> "Demonstrations":
        """Each dataset has an equal share. Refuses one that has changed, or does not fit."""
        from replay.datasets.demonstrations import load_demonstrations  # imports pyarrow

        settings = DataSettings(
            tuple(dataset.path for dataset in self.datasets),
            weights=(1.0,) * len(self.datasets),
            cameras=tuple(key for key in self.inputs if self.spec.observations[key].is_image),
            validation_share=0,
            cache_bytes=self.own_data.cache_bytes,
            allow_mixed_rates=self.own_data.allow_mixed_rates,
            episodes=tuple(dataset.episodes for dataset in self.datasets),
            reader_version=self.own_data.reader_version,
        )
        data = load_demonstrations(settings, self.seed, self.spec, self.tasks, self.task_feature)
        for dataset, found in zip(self.datasets, data.summary.sources, strict=True):
            if found.fingerprint != dataset.fingerprint:
                raise InputError(
                    f"{dataset.path} has changed: its fingerprint is {found.fingerprint}, and was "
                    f"{dataset.fingerprint}."
                )
        if lacking := [key for key in self.inputs if key not in data.features]:
            raise InputError(f"The policy reads {', '.join(lacking)}, which that data lacks.")
        return data
