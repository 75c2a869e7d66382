"""Datasets brought into one layout, by the names of their features and joints."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from replay.datasets.dataset import Dataset
from replay.datasets.features import ACTION
from replay.episode import Episode
from robots.errors import InputError
from robots.spec import STATE, Arrays, Feature, RobotSpec
from robots.units import motor_name

_PER_ELEMENT = ("names", "units", "low", "high", "max_step", "choices", "integer")
_PLACEHOLDER = re.compile(r"(motor|joint|dim|state|action)s?_?\d+")


def features_of(spec: RobotSpec) -> dict[str, Feature]:
    return {**spec.observations, ACTION: spec.action}


def renamed(dataset: Dataset, names: Mapping[str, str]) -> Dataset:
    """`names` maps old names of features, cameras and joints to new ones."""

    def keyed[T](values: Mapping[str, T]) -> dict[str, T]:
        return {names.get(key, key): value for key, value in values.items()}

    def feature(old: Feature) -> Feature:
        return replace(old, names=old.names and tuple(names.get(n, n) for n in old.names))

    def episode(old: Episode) -> Episode:
        final = keyed(old.final_observation or {}) or None
        return replace(old, observations=keyed(old.observations), final_observation=final)

    keys = [*dataset.spec.observations, *dataset.listed_cameras]
    if len({names.get(key, key) for key in keys}) < len(keys):
        raise InputError(f"data.rename gives two features of {dataset.path} the same name.")
    observations = keyed({key: feature(f) for key, f in dataset.spec.observations.items()})
    return replace(
        dataset,
        spec=replace(dataset.spec, observations=observations, action=feature(dataset.spec.action)),
        vector_episodes=[episode(old) for old in dataset.vector_episodes],
        listed_cameras=keyed(dataset.listed_cameras),
    )


def common_spec(datasets: Sequence[Dataset]) -> RobotSpec:
    """The features that all have, as the first dataset lays them out."""
    everyone = [features_of(dataset.spec) for dataset in datasets]
    features = {
        key: _merged([held[key] for held in everyone])
        for key in everyone[0]
        if all(key in held for held in everyone)
    }
    fps = next((dataset.spec.fps for dataset in datasets if dataset.spec.fps), None)
    action = features.pop(ACTION)
    return RobotSpec(datasets[0].spec.name, features, action, fps, datasets[0].spec.spaces)


def matched(dataset: Dataset, wanted: RobotSpec, owner: str) -> Dataset:
    """`dataset` with only the features of `wanted`, in that order and with their joints in order.

    `owner` says whose spec `wanted` is. Units stay the dataset's own, to be checked next.
    """
    found, findings = features_of(dataset.spec), list(dataset.findings)
    targets = features_of(wanted)
    columns, features = {}, {}
    for key, target in targets.items():
        columns[key] = _columns(key, found[key], target, dataset, owner, findings)
        features[key] = _selected(found[key], columns[key])
    if unused := [key for key in found if key not in targets]:
        findings.append(f"Not used, since {owner} or other data lacks it: {', '.join(unused)}.")

    def arranged(arrays: Arrays) -> Arrays:
        return {
            key: arrays[key][..., columns[key]].astype(target.dtype, copy=False)
            for key, target in targets.items()
            if key in arrays
        }

    episodes = []
    for episode in dataset.vector_episodes:
        _check_choices(episode.actions[:, columns[ACTION]], wanted.action, dataset, owner)
        arrays = arranged(episode.observations | {ACTION: episode.actions})
        actions, requested = arrays.pop(ACTION), episode.requested_actions
        episodes.append(
            replace(
                episode,
                observations=arrays,
                actions=actions,
                requested_actions=None if requested is None else requested[:, columns[ACTION]],
                final_observation=arranged(episode.final_observation or {}) or None,
            )
        )
    action = features.pop(ACTION)
    return replace(
        dataset,
        spec=replace(dataset.spec, observations=features, action=action),
        vector_episodes=episodes,
        cameras={key: camera for key, camera in dataset.cameras.items() if key in targets},
        findings=tuple(findings),
    )


def joints_only(dataset: Dataset, action: Feature, owner: str) -> Dataset:
    """`dataset` with just the goals and readings of the joints that `action` drives."""
    if STATE not in dataset.spec.observations:
        raise InputError(f"{dataset.path} has no {STATE}, so its joints' readings are unknown.")
    return matched(dataset, RobotSpec(dataset.spec.name, {STATE: action}, action), owner)


def _merged(features: Sequence[Feature]) -> Feature:
    # Whichever names its joints sets their order, so that the others can be matched to it.
    leader = next((feature for feature in features if _joint_names(feature)), features[0])
    merged = replace(leader, privileged=any(feature.privileged for feature in features))
    if not all(feature.choices for feature in features):
        return replace(merged, choices=None, dtype="float32") if merged.choices else merged
    alike = [
        f.choices or () for f in features if (f.shape, f.names) == (merged.shape, merged.names)
    ]
    return replace(merged, choices=tuple(map(max, zip(*alike, strict=True))))


def _joint_names(feature: Feature) -> list[str] | None:
    names = [motor_name(name) for name in feature.names or ()]
    if all(map(_PLACEHOLDER.fullmatch, names)):
        return None
    return names if len(set(names)) == len(names) else list(feature.names or ())


def _columns(
    key: str, found: Feature, wanted: Feature, dataset: Dataset, owner: str, findings: list[str]
) -> list[int] | slice:
    """Where each element of `wanted` is in `found`."""
    theirs: Sequence[str] | None = _joint_names(found)
    ours: Sequence[str] | None = _joint_names(wanted)
    if found.names and wanted.names and set(wanted.names) <= set(found.names):
        theirs, ours = found.names, wanted.names
    if found.is_image or not theirs or not ours:
        if found.shape != wanted.shape:
            raise InputError(
                f"{key} has the shape {list(found.shape)} in {dataset.path}, and "
                f"{list(wanted.shape)} for {owner}."
            )
        if found.names != wanted.names and not found.is_image:
            findings.append(f"{key} is matched to {owner} by position, for want of joint names.")
        return slice(None)
    if missing := [
        n for n, name in zip(wanted.names or (), ours, strict=True) if name not in theirs
    ]:
        raise InputError(
            f"{key} in {dataset.path} lacks {', '.join(missing)}, which {owner} has. It has "
            f"{', '.join(found.names or ())}. If only the names differ, set "
            "data.rename=[old:new,...]."
        )
    if unused := [name for name in theirs if name not in ours]:
        findings.append(f"Not used from {key}, since {owner} lacks it: {', '.join(unused)}.")
    return slice(None) if theirs == ours else [theirs.index(name) for name in ours]


def _selected(feature: Feature, columns: list[int] | slice) -> Feature:
    if isinstance(columns, slice):
        return feature
    fields = {name: getattr(feature, name) for name in _PER_ELEMENT}
    kept: dict = {
        name: values and tuple(values[i] for i in columns) for name, values in fields.items()
    }
    return replace(feature, shape=(len(columns),), **kept)


def _check_choices(actions: np.ndarray, wanted: Feature, dataset: Dataset, owner: str) -> None:
    if wanted.choices is None:
        return
    first = np.zeros(len(wanted.choices), int) + np.array(wanted.low or 0, int)
    last = first + wanted.choices - 1
    wrong = (actions < first) | (actions > last) | (actions != np.round(actions))
    if wrong.any():
        raise InputError(
            f"{dataset.path} has the action {actions[wrong.any(axis=1)][0].tolist()}, and {owner} "
            f"takes whole numbers from {first.tolist()} to {last.tolist()}."
        )
