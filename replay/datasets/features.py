"""The vector features and the rate that a dataset's rows really have."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from replay.datasets.findings import DatasetWarnings
from replay.datasets.metadata import INFO_FILE, Metadata
from replay.datasets.rows import EpisodeRows
from robots.errors import InputError
from robots.spec import STATE, Feature

ACTION = "action"
_ALIASES = {ACTION: "actions", STATE: "state"}  # as openpi's datasets have them
_MOST_CHOICES = 64  # larger whole numbers are motor positions


@dataclass(frozen=True)
class Vector:
    column: str
    feature: Feature


def find_vectors(
    metadata: Metadata, episodes: Sequence[EpisodeRows], findings: DatasetWarnings
) -> dict[str, Vector]:
    """The action, and the observations that every episode has, by their LeRobot names."""
    listed = metadata.info.features
    held = {key: None for rows in episodes for key in (*rows.columns, *rows.other_columns)}
    for key, feature in listed.items():
        if key not in held and not feature.is_camera:
            findings.add(f"{INFO_FILE} lists {key}, and the data files have no such column.")
    for key in ("timestamp", "frame_index", "episode_index", "index", "task_index"):
        if key not in held and key not in listed:
            findings.add(f"There is no {key} column.")
    columns = {key: key for key in held if key.startswith("observation") or key == ACTION}
    for key, alias in _ALIASES.items():
        if key not in held and alias in held:
            findings.add(f"There is no {key} column. The column {alias} is read as {key}.")
            columns[key] = alias
    if ACTION not in columns:
        raise InputError(
            f"{episodes[0].path} has no action column. It has {', '.join(held)}. To imitate its "
            "states alone, see data.actions."
        )
    vectors = {}
    for key, column in columns.items():
        if column in listed and listed[column].is_camera:
            continue
        if problem := _problem_with(column, episodes):
            if key == ACTION:
                raise InputError(f"{problem}.")
            findings.add(f"{problem}, so {key} is left out.")
        else:
            vectors[key] = Vector(column, _describe(key, column, metadata, episodes, findings))
    return vectors


def find_rate(
    stated: float | None, episodes: Sequence[EpisodeRows], findings: DatasetWarnings
) -> float | None:
    stated = stated if stated and stated > 0 else None
    times = [rows.scalars("timestamp") for rows in episodes]
    gaps = np.concatenate([[], *(np.diff(t.astype(np.float64)) for t in times if t is not None)])
    period = float(np.median(gaps)) if len(gaps) else 0.0
    measured = float(f"{1 / period:.4g}") if period > 0 else None
    if stated is None:
        rate = f"The timestamps give {measured:g}." if measured else "The rate is unknown."
        findings.add(f"{INFO_FILE} has no fps. {rate}")
        return measured
    if measured is None or math.isclose(measured, stated, rel_tol=0.05):
        return stated
    if period == 1 or not 0.1 < measured / stated < 10:
        findings.add(f"Timestamps are {period:g} apart, so not in seconds. fps {stated:g} is kept.")
        return stated
    findings.add(
        f"{INFO_FILE} has fps {stated:g}; the timestamps give {measured:g}, which is used."
    )
    return measured


def _problem_with(column: str, episodes: Sequence[EpisodeRows]) -> str | None:
    first = episodes[0]
    for rows in episodes:
        if column in rows.image_arrays:
            return f"{column} is a depth map or a picture stored as numbers"
        if column in rows.other_columns:
            return f"In {rows.path}, the rows of {column} are not numbers of one length"
        if column not in rows.columns:
            return f"{rows.path} has no {column} column"
        widths = rows.columns[column].shape[1], first.columns[column].shape[1]
        if widths[0] != widths[1]:
            raise InputError(
                f"{column} has {widths[0]} values in {rows.path} and {widths[1]} in "
                f"{first.path}. Keep the recordings of different robots in different datasets."
            )
    if not any(np.isfinite(rows.columns[column]).all() for rows in episodes):
        return f"In {first.path} and every other episode, {column} has values that are not finite"
    return None


def _describe(
    key: str,
    column: str,
    metadata: Metadata,
    episodes: Sequence[EpisodeRows],
    findings: DatasetWarnings,
) -> Feature:
    arrays = [rows.columns[column] for rows in episodes]
    width, names = arrays[0].shape[1], None
    if (listed := metadata.info.features.get(column)) is None:
        findings.add(f"{INFO_FILE} does not list the column {column}. It is read all the same.")
    else:
        if listed.shape and math.prod(size or 0 for size in listed.shape) != width:
            findings.add(
                f"{INFO_FILE} gives {column} the shape {list(listed.shape)}; the files have "
                f"{width} values."
            )
        if listed.dtype != arrays[0].dtype.name:
            findings.add(
                f"{INFO_FILE} gives {column} the dtype {listed.dtype}; the files have "
                f"{arrays[0].dtype.name}."
            )
        names = listed.element_names()
        if names and not len(names) == len(set(names)) == width:
            findings.add(
                f"{INFO_FILE} gives {column} {len(set(names))} different names for {width} "
                "values. They are not used."
            )
            names = None
    if key == ACTION and all(array.dtype.kind in "iub" for array in arrays):
        actions = np.concatenate(arrays)
        if actions.min() >= 0 and actions.max() < _MOST_CHOICES:
            choices = tuple(int(highest) + 1 for highest in actions.max(axis=0))
            return Feature((width,), "int64", names or None, choices=choices)
    return Feature((width,), names=names or None)
