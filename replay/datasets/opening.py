"""Several datasets opened together, and checked against one another and a robot."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from replay.datasets.dataset import Dataset
from replay.datasets.location import locate
from replay.datasets.matching import common_spec, features_of, matched, renamed
from replay.datasets.reader import open_folder
from replay.datasets.settings import DataSettings
from replay.datasets.units import check_rates, check_units, with_units
from robots.errors import InputError, suggest
from robots.spec import Feature, RobotSpec
from robots.task import Task
from robots.task_feature import TASK, encode_task


def open_matched(
    settings: DataSettings,
    robot: RobotSpec | None,
    tasks: Sequence[Task] = (),
    task_feature: Feature | None = None,
) -> tuple[list[Dataset], RobotSpec, list[str]]:
    """The datasets in one layout that fits the robot, that layout, and what is doubtful."""
    datasets = _open_all(settings, robot)
    if task_feature:
        datasets = [_with_task_column(dataset, task_feature, tasks) for dataset in datasets]
    spec, owner = common_spec(datasets), str(datasets[0].path)
    findings = []
    if robot:
        spec, owner = _shared_with(robot, spec), f"the robot {robot.name}"
        lacking = [key for key in robot.observations if key not in spec.observations]
        if wanted := [key for key in lacking if not robot.observations[key].privileged]:
            findings.append(f"The robot has {', '.join(wanted)}, which the data does not offer.")
    if not spec.observations:
        held = [
            f"{data.path} has {', '.join(data.spec.observations) or 'none'}" for data in datasets
        ]
        held += [f"{owner} has {', '.join(robot.observations)}"] if robot else []
        raise InputError(
            f"There is no observation to learn from: {'; '.join(held)}. If only the names "
            "differ, set data.rename=[old:new,...]."
        )
    datasets = [matched(dataset, spec, owner) for dataset in datasets]
    if settings.units:
        datasets = [with_units(*pair) for pair in zip(datasets, settings.units, strict=True)]
    findings += check_units(datasets, robot)
    findings += check_rates(datasets, robot, settings.allow_mixed_rates)
    return datasets, spec, findings


def _open_all(settings: DataSettings, robot: RobotSpec | None) -> list[Dataset]:
    if not settings.paths:
        raise InputError("data.paths is empty. Give it dataset folders: data.paths=[PATH,...].")
    videos = settings.cameras is None or bool(settings.cameras)
    folders = [locate(path, videos, settings.reader_version) for path in settings.paths]
    for folder, count in Counter(folder.resolve() for folder in folders).items():
        if count > 1:  # its held-out episodes would be trained on
            raise InputError(f"data.paths has {folder} twice. Use data.weights to favour it.")
    if not (settings.actions or robot):
        raise InputError("data.actions=false needs a robot to say what an action is: robot=NAME.")
    blank = robot.action if robot and not settings.actions else None
    datasets = [
        open_folder(folder, blank, selection, settings.reader_version)
        for folder, selection in zip(folders, settings.selections(), strict=True)
    ]
    if names := dict(pair.split(":") for pair in settings.rename):
        present = {name for dataset in datasets for name in _names_in(dataset)}
        if unknown := sorted(names.keys() - present):
            raise InputError(
                f"data.rename: no data has {unknown[0]}. {suggest(unknown[0], present)}"
            )
        datasets = [renamed(dataset, names) for dataset in datasets]

    cameras = settings.cameras
    if cameras is None:
        listed = dict.fromkeys(key for dataset in datasets for key in dataset.listed_cameras)
        cameras = tuple(key for key in listed if not robot or key in robot.observations)
        for key in cameras:
            if without := [data.path for data in datasets if key not in data.listed_cameras]:
                shared = [k for k in cameras if all(k in data.listed_cameras for data in datasets)]
                raise InputError(
                    f"{without[0]} lacks the camera {key}, which other data has. Set "
                    f"data.cameras=[{','.join(shared)}], or data.rename=[old:new] if only the "
                    "names differ."
                )
    datasets = [dataset.with_cameras(cameras) for dataset in datasets]
    if robot and (extra := [key for key in datasets[0].cameras if key not in robot.observations]):
        raise InputError(
            f"data.cameras has {extra[0]}, and the robot {robot.name} has only "
            f"{', '.join(robot.observations)}. Leave it out, or set data.rename=[old:new]."
        )
    sizes = dict.fromkeys(datasets[0].cameras, settings.image_size) if settings.image_size else {}
    wanted = {key: f.shape for key, f in robot.observations.items()} if robot else {}
    return [dataset.with_image_sizes({**wanted, **sizes}) for dataset in datasets]


def _names_in(dataset: Dataset) -> list[str]:
    joints = [
        name for feature in features_of(dataset.spec).values() for name in feature.names or ()
    ]
    return [*dataset.spec.observations, *dataset.listed_cameras, *joints]


def _shared_with(robot: RobotSpec, data: RobotSpec) -> RobotSpec:
    shared = {key: f for key, f in robot.observations.items() if key in data.observations}
    return replace(robot, observations=shared)


def _with_task_column(dataset: Dataset, feature: Feature, tasks: Sequence[Task]) -> Dataset:
    """Adds `observation.task`. An episode with no parameters takes those of its id in `tasks`."""
    known, episodes = {task.id: task for task in tasks}, []
    for episode in dataset.vector_episodes:
        task = episode.task if episode.task.params else known.get(episode.task.id, episode.task)
        code = encode_task(feature, task)
        observations = episode.observations | {TASK: np.tile(code, (len(episode), 1))}
        final = episode.final_observation and episode.final_observation | {TASK: code}
        episodes.append(replace(episode, observations=observations, final_observation=final))
    spec = replace(dataset.spec, observations={**dataset.spec.observations, TASK: feature})
    return replace(dataset, spec=spec, vector_episodes=episodes)
