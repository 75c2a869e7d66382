"""Where a dataset's metadata disagrees with its files. Nothing here changes what is read."""

import re
from collections.abc import Sequence

import numpy as np

from replay.datasets.findings import DatasetWarnings
from replay.datasets.metadata import INFO_FILE, Metadata
from replay.datasets.rows import EpisodeRows
from replay.datasets.selection import EpisodeSelection
from robots.json_files import read_json, read_json_lines
from robots.task_feature import TASK


def audit(
    metadata: Metadata,
    episodes: Sequence[EpisodeRows],
    columns: Sequence[str],
    selection: EpisodeSelection | None,
    findings: DatasetWarnings,
) -> None:
    """`columns` are the vector features."""
    if not selection:
        _check_totals(metadata, episodes, findings)
    _check_episode_list(metadata, episodes, selection, findings)
    _check_templates(metadata, episodes, findings)
    if not selection:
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
        "total_videos": sum(map(len, metadata.videos_by_name.values())),
    }
    for key, found in totals.items():
        stated = getattr(metadata.info, key)
        if stated is not None and stated != found:
            findings.add(f"{INFO_FILE} has {key} {stated!r}; the files hold {found}.")
    splits = metadata.info.splits
    if splits and splits != {"train": f"0:{len(episodes)}"}:
        findings.add(f"{INFO_FILE} has the splits {splits}; all {len(episodes)} episodes are read.")


def _check_episode_list(
    metadata: Metadata,
    episodes: Sequence[EpisodeRows],
    selection: EpisodeSelection | None,
    findings: DatasetWarnings,
) -> None:
    if not metadata.episodes:
        return
    for index in sorted(metadata.episodes.keys() - {rows.index for rows in episodes}):
        if not selection or index in selection:
            findings.add(f"Episode {index} is listed under meta/ and has no data.", "no data")
    for rows in episodes:
        if rows.index not in metadata.episodes:
            findings.add(f"Episode {rows.index} is not listed under meta/. It is read.", "unlisted")
        elif (length := metadata.episodes[rows.index].get("length")) != len(rows):
            message = f"Episode {rows.index} is listed with length {length!r}; it has {len(rows)}."
            findings.add(message, "length")


def _check_templates(
    metadata: Metadata, episodes: Sequence[EpisodeRows], findings: DatasetWarnings
) -> None:
    info, is_v2 = metadata.info, metadata.file_per_episode
    usual = ("episode_chunk", "episode_index") if is_v2 else ("chunk_index", "file_index")
    for key, template in (("data_path", info.data_path), ("video_path", info.video_path)):
        for field in re.findall(r"{(\w+)", template or ""):
            if field not in (*usual, "video_key"):
                findings.add(
                    f"{key} in {INFO_FILE} has {{{field}}}, which LeRobot {metadata.version} "
                    "cannot fill in."
                )
    for rows in episodes if is_v2 and info.data_path else ():
        if metadata.fill(info.data_path, rows.index, rows.chunk, rows.index) != rows.path:
            name = rows.path.relative_to(metadata.folder)
            findings.add(f"data_path in {INFO_FILE} is {info.data_path}; a file is {name}.", "path")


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
