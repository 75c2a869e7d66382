"""A run's demonstrations: numbered by task, split for training, and summarised."""

import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from replay.datasets.dataset import Dataset
from replay.datasets.facts import typical_start
from replay.datasets.features import ACTION
from replay.datasets.few_shot import FewShot, demonstrated_tasks, with_shown_column
from replay.datasets.matching import features_of
from replay.datasets.opening import open_matched
from replay.datasets.settings import HUB_PREFIX, DataSettings
from replay.datasets.statistics import Statistics
from replay.datasets.steps import DemonstrationSteps, StepStore
from replay.datasets.summary import DataSummary, SourceSummary
from replay.datasets.units import known_units
from replay.table import Draw
from robots.errors import InputError
from robots.seeds import derive_rng
from robots.spec import STATE, Feature, RobotSpec
from robots.task import Task
from robots.task_feature import TASK
from robots.units import with_joint_units

log = logging.getLogger(__name__)

_PICTURES_MEASURED = 16  # of each camera, spread over the training frames
# Five ticks of a 12-bit encoder, in degrees. A flag's span is 1, and it keeps its own spread.
_FLICKER_VALUES, _FLICKER_SPAN = 5, 0.45


@dataclass(frozen=True)
class Demonstrations:
    spec: RobotSpec  # the robot's when there is one, so it may have more than `features`
    train: DemonstrationSteps
    validation: DemonstrationSteps | None
    summary: DataSummary
    findings: tuple[str, ...]

    @property
    def features(self) -> tuple[str, ...]:
        """The observations that a Batch holds: those of `spec` that all the data has."""
        return self.summary.features

    @property
    def tasks(self) -> tuple[Task, ...]:
        """The run's tasks, then those that only the data has."""
        return self.summary.tasks

    def log_findings(self) -> None:
        for finding in self.findings:
            log.warning("%s", finding)

    def close(self) -> None:
        self.train.close()


def load_demonstrations(
    settings: DataSettings,
    seed: int,
    robot: RobotSpec | None = None,
    tasks: Sequence[Task] = (),
    task_feature: Feature | None = None,
    few_shot: FewShot | None = None,
) -> Demonstrations:
    """The same arguments give the same split and samples. Nothing is logged."""
    if few_shot and robot:  # a run's spec has the feature that is about to be made
        robot = _with_task(robot, None)
    datasets, spec, findings = open_matched(settings, robot, tasks, task_feature)
    if settings.as_requested:
        datasets = [
            replace(data, vector_episodes=[one.as_requested() for one in data.vector_episodes])
            for data in datasets
        ]
    demonstrated = {}
    if few_shot:
        layout = few_shot.layout(spec, settings.actions)
        few_shot.require_enough(demonstrated := demonstrated_tasks(datasets, layout))
        datasets = with_shown_column(datasets, layout, demonstrated, seed)
        spec, robot = _with_task(spec, layout.feature), robot and _with_task(robot, layout.feature)

    known, episode_tasks = _number_tasks(datasets, tasks)
    store = StepStore(datasets, episode_tasks, settings.cache_bytes, settings.only_corrections)
    if few_shot:
        held_out = ~np.array([few_shot.trains_on(task) for task in known])[store.tasks]
    else:
        held_out = _hold_out(store, settings.validation_share, seed, protected=len(tasks))
    train = DemonstrationSteps(store, np.flatnonzero(~held_out), settings.weights)
    validation = DemonstrationSteps(store, np.flatnonzero(held_out), settings.weights)
    if not len(train):
        raise InputError("data.only_corrections leaves nothing: no step to train on is a person's.")
    summary = _summarise(settings, datasets, known, store, train, validation)
    own = [f"{data.path}: {finding}" for data in datasets for finding in data.findings]
    return Demonstrations(
        robot or with_joint_units(_with_stated_units(spec, datasets), summary.units),
        train,
        validation or None,
        replace(summary, demonstrated=demonstrated),
        (*own, *findings),
    )


def _with_task(spec: RobotSpec, feature: Feature | None) -> RobotSpec:
    others = {key: f for key, f in spec.observations.items() if key != TASK}
    return replace(spec, observations=others | ({TASK: feature} if feature else {}))


def _with_stated_units(spec: RobotSpec, datasets: Sequence[Dataset]) -> RobotSpec:
    features = features_of(spec)
    for key, feature in features.items():
        stated = (features_of(dataset.spec)[key].units for dataset in datasets)
        features[key] = replace(feature, units=next(filter(None, stated), None))
    action = features.pop(ACTION)
    return replace(spec, observations=features, action=action)


def _number_tasks(
    datasets: Sequence[Dataset], tasks: Sequence[Task]
) -> tuple[tuple[Task, ...], list[int]]:
    """All tasks, and each episode's index among them. Tasks are matched by id."""
    known, numbers = list(tasks), {task.id: number for number, task in enumerate(tasks)}
    episodes = [episode for dataset in datasets for episode in dataset.vector_episodes]
    for episode in episodes:
        if numbers.setdefault(episode.task.id, len(known)) == len(known):
            known.append(episode.task)
    return tuple(known), [numbers[episode.task.id] for episode in episodes]


def _hold_out(store: StepStore, share: float, seed: int, protected: int) -> np.ndarray:
    """`[episodes]`: a share of each dataset.

    The last episode of a task goes only when no other can, and never one of the first
    `protected` tasks, which are the run's own.
    """
    held_out = np.zeros(len(store.tasks), bool)
    left = Counter(store.tasks.tolist())
    for dataset in np.unique(store.datasets).tolist():
        order = derive_rng(seed, "validation", dataset).permutation(
            np.flatnonzero(store.datasets == dataset)
        )
        quota = min(int(share * len(order) + 0.5), len(order) - 1)
        for last_resort in (False, True):
            for episode, task in zip(order, store.tasks[order].tolist(), strict=True):
                spare = left[task] > 1 or (last_resort and task >= protected)
                if quota and spare and not held_out[episode]:
                    held_out[episode] = True
                    left[task] -= 1
                    quota -= 1
    return held_out


def _summarise(
    settings: DataSettings,
    datasets: Sequence[Dataset],
    tasks: tuple[Task, ...],
    store: StepStore,
    train: DemonstrationSteps,
    validation: DemonstrationSteps,
) -> DataSummary:
    episodes = [episode for dataset in datasets for episode in dataset.vector_episodes]
    returns = [e.rewards.sum(dtype=np.float64) for e in episodes if e.rewards is not None]
    sources = tuple(
        SourceSummary(
            path if path.startswith(HUB_PREFIX) else str(data.path),
            data.version,
            data.fingerprint,
            data.episode_count,
            data.frame_count,
        )
        for path, data in zip(settings.paths, datasets, strict=True)
    )
    statistics = _statistics(store, train)
    if not settings.actions:  # a deviation of 0 would pin an action that has no bounds
        statistics[ACTION] = replace(statistics[ACTION], std=np.ones_like(statistics[ACTION].std))
    return DataSummary(
        episodes=len(episodes),
        frames=len(store.actions),
        validation_episodes=validation.episode_count if validation else 0,
        return_mean=float(np.mean(returns)) if returns else None,
        has_rewards=store.rewards is not None,
        tasks=tasks,
        features=tuple(store.features),
        sources=sources,
        statistics=statistics,
        has_actions=settings.actions,
        units=next(filter(None, map(known_units, datasets)), None),
        start=typical_start(datasets),
        unrewarded=tuple(
            source.path
            for source, data in zip(sources, datasets, strict=True)
            if all(e.rewards is not None and not e.rewards.any() for e in data.vector_episodes)
        ),
    )


def _statistics(store: StepStore, train: DemonstrationSteps) -> dict[str, Statistics]:
    spread = np.linspace(0, len(train) - 1, _PICTURES_MEASURED).astype(int)
    try:
        frames = train.gather(train.ids[spread], Draw()).observations
    finally:
        train.close()  # the driver only validates, and should be left with no threads
    rows = train.ids + store.episodes[train.ids]
    frames |= {key: vectors[rows] for key, vectors in store.vectors.items()}
    frames[ACTION] = store.actions[train.ids]
    measured = {key: Statistics.of(values) for key, values in frames.items()}
    if STATE in measured:
        measured[STATE] = _steadied(measured[STATE], frames[STATE])
    return measured


def _steadied(state: Statistics, readings: np.ndarray) -> Statistics:
    """An idle joint's reading flickers by a tick, which its own spread would magnify."""
    spans = state.max - state.min
    few = np.array([len(np.unique(column)) <= _FLICKER_VALUES for column in readings.T])
    idle = few & (spans > 0) & (spans <= min(_FLICKER_SPAN, 0.02 * spans.max()))
    return replace(state, std=np.where(idle, state.std.max(), state.std))
