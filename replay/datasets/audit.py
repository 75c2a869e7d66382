"""Where a dataset's metadata disagrees with its files. Nothing here changes what is read."""

from collections.abc import Sequence

import numpy as np

from replay.datasets.findings import DatasetWarnings
from replay.datasets.metadata import INFO_FILE, Metadata, visible_files
from replay.datasets.rows import EpisodeRows
from robots.json_files import read_json, read_json_lines
from robots.task_feature import TASK


def audit(
    metadata: Metadata,
    episodes: Sequence[EpisodeRows],
    columns: Sequence[str],
    findings: DatasetWarnings,
) -> None:
    """`columns` are the vector features."""
    _check_totals(metadata, episodes, findings)
    _check_episode_list(metadata, episodes, findings)
    _check_data_path(metadata, episodes, findings)
    _check_statistics(metadata, episodes, columns, findings)
    for column in [column for column in columns if column != TASK]:  # one task has one code
        values = np.concatenate([rows.columns[column] for rows in episodes])
        if constant := int((values == values[0]).all(axis=0).sum()):
            findings.add(f"{constant} of the {values.shape[1]} columns of {column} are constant.")


def _check_totals(
    metadata: Metadata, episodes: Sequence[EpisodeRows], findings: DatasetWarnings
) -> None:
    totals = {
        "total_episodes": len(episodes),
        "total_frames": sum(map(len, episodes)),
        "total_tasks": len(metadata.tasks),
        "total_videos": len(visible_files(metadata.folder, "videos/**/*.mp4")),
    }
    for key, found in totals.items():
        stated = getattr(metadata.info, key)
        if stated is not None and stated != found:
            findings.add(f"{INFO_FILE} has {key} {stated!r}; the files hold {found}.")
    splits = metadata.info.splits
    if splits and splits != {"train": f"0:{len(episodes)}"}:
        findings.add(f"{INFO_FILE} has the splits {splits}; all {len(episodes)} episodes are read.")


def _check_episode_list(
    metadata: Metadata, episodes: Sequence[EpisodeRows], findings: DatasetWarnings
) -> None:
    if not metadata.episodes:
        return
    for index in sorted(metadata.episodes.keys() - {rows.index for rows in episodes}):
        findings.add(f"Episode {index} is listed under meta/ and has no data.", "no data")
    for rows in episodes:
        if rows.index not in metadata.episodes:
            findings.add(f"Episode {rows.index} is not listed under meta/. It is read.", "unlisted")
        elif (length := metadata.episodes[rows.index].get("length")) != len(rows):
            message = f"Episode {rows.index} is listed with length {length!r}; it has {len(rows)}."
            findings.add(message, "length")


def _check_data_path(
    metadata: Metadata, episodes: Sequence[EpisodeRows], findings: DatasetWarnings
) -> None:
    template = metadata.info.data_path
    if not template or not metadata.file_per_episode:
        return
    for rows in episodes:
        name = rows.path.relative_to(metadata.folder)
        chunk = "".join(filter(str.isdecimal, name.parent.name))
        try:
            stated = template.format(episode_index=rows.index, episode_chunk=int(chunk or 0))
        except (LookupError, ValueError, AttributeError, TypeError):
            stated = template
        if stated != name.as_posix():
            findings.add(f"data_path in {INFO_FILE} gives {stated}; the file is {name}.", "path")


def _check_statistics(
    metadata: Metadata,
    episodes: Sequence[EpisodeRows],
    columns: Sequence[str],
    findings: DatasetWarnings,
) -> None:
    per_episode = metadata.version == "v2.1"
    name = "meta/episodes_stats.jsonl" if per_episode else "meta/stats.json"
    path, remark = metadata.folder / name, "Statistics are always computed from the data."
    if not path.exists():
        findings.add(f"{name} is absent. {remark}")
        return
    try:
        if per_episode:
            stated = {row["episode_index"]: row["stats"] for row in read_json_lines(path)}
            groups = [(stated.get(rows.index, {}), [rows]) for rows in episodes]
        else:
            groups = [(read_json(path), list(episodes))]
        for column in columns:
            if not all(_agrees(stats.get(column), column, group) for stats, group in groups):
                findings.add(f"{name} does not match the data for {column}. {remark}")
    except (OSError, ValueError, TypeError, KeyError, AttributeError) as error:
        findings.add(f"{name} cannot be read ({error!r}). {remark}")


def _agrees(stated: dict | None, column: str, episodes: Sequence[EpisodeRows]) -> bool:
    values = np.concatenate([rows.columns[column] for rows in episodes])
    if stated is None or np.size(stated["mean"]) != values.shape[1]:
        return False
    mean = values.mean(axis=0, dtype=np.float64)
    allowed = 0.02 * values.std(axis=0, dtype=np.float64) + 1e-3 * np.abs(mean) + 1e-6
    return not (np.abs(np.ravel(stated["mean"]) - mean) > allowed).any()
