"""Opens LeRobot datasets, v2.0 to v3.0, and episode journals. It changes no file."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from hashlib import blake2b
from pathlib import Path

import numpy as np

from replay.datasets.audit import audit
from replay.datasets.cameras import holds_depth, open_camera
from replay.datasets.clips import CameraClips, Clip, JournalClip, VideoClip, VideoFile
from replay.datasets.columns import BOOKKEEPING_COLUMNS, OUTCOME_COLUMNS, outcome_of, stored_rate
from replay.datasets.data_files import read_data_files
from replay.datasets.dataset import Dataset
from replay.datasets.extras import EXTRAS_FILE, Extras, read_extras
from replay.datasets.features import ACTION, Vector, find_rate, find_vectors
from replay.datasets.findings import DatasetWarnings
from replay.datasets.location import locate
from replay.datasets.metadata import Metadata, read_metadata, visible_files
from replay.datasets.rows import EpisodeRows
from replay.datasets.selection import EpisodeSelection
from replay.datasets.settings import READER_VERSION
from replay.episode import Episode, NewerFormatError
from replay.journal import JOURNAL_FILE, EpisodeJournal
from robots.errors import InputError
from robots.spec import Feature, RobotSpec
from robots.task import DEFAULT_TASK, Task


def open_dataset(
    source: str | Path,
    cameras: Sequence[str] | None = None,
    episodes: Sequence[int | str] | None = None,
) -> Dataset:
    """`source` is a folder or `hf://owner/name`. `cameras=None` opens all that it lists.

    `episodes` are numbers, and ranges such as "10-19". None is all of them.
    """
    selection = None if episodes is None else EpisodeSelection.parse(episodes, "episodes")
    folder = locate(source, videos=cameras is None or bool(cameras))
    return open_folder(folder, selection=selection).with_cameras(cameras)


def open_folder(
    folder: Path,
    blank_action: Feature | None = None,
    selection: EpisodeSelection | None = None,
    reader_version: int = READER_VERSION,
) -> Dataset:
    """The dataset with none of its cameras opened yet.

    With `blank_action`, zeros of that feature stand in for whatever actions it has or lacks.
    """
    if (folder / JOURNAL_FILE).is_file():
        dataset = _open_journal(folder, selection)
    else:
        dataset = _open_lerobot(folder, blank_action is None, selection, reader_version)
    if blank_action is None:
        return dataset
    episodes = [
        replace(
            episode,
            actions=np.zeros((len(episode), *blank_action.shape), blank_action.dtype),
            requested_actions=None,
        )
        for episode in dataset.vector_episodes
    ]
    spec = replace(dataset.spec, action=blank_action)
    return replace(dataset, spec=spec, vector_episodes=episodes)


def _open_lerobot(
    folder: Path, needs_actions: bool, selection: EpisodeSelection | None, reader_version: int
) -> Dataset:
    findings = DatasetWarnings()
    metadata = read_metadata(folder, findings)
    stored, strays = read_data_files(metadata, selection, reader_version, findings)
    for rows in () if needs_actions else stored:
        rows.columns.setdefault(ACTION, np.zeros((len(rows), 1), np.float32))
    vectors = find_vectors(metadata, stored, findings)
    columns = [vector.column for vector in vectors.values()]
    audit(metadata, stored, columns, selection, findings)
    extras = read_extras(folder, findings)
    spec = _spec(metadata, vectors, find_rate(metadata.info.fps, stored, findings), extras)

    stored = [rows for rows in stored if _is_finite(rows, columns, findings)]
    if not stored:
        raise InputError(f"Every episode in {folder / 'data'} has values that are not finite.")
    episodes, completed = [], set()
    for rows in stored:
        episode = _episode(rows, vectors, spec, _task(rows, metadata, findings))
        if extras and (fuller := _with_extras(episode, rows.index, extras, findings)):
            episode = fuller
            completed.add(rows.index)
        episodes.append(episode)
        if episode.skipped_periods is not None and (skipped := episode.skipped_periods.sum()):
            findings.add(f"Episode {rows.index} skips {skipped} control periods.", "skipped")

    def camera(key: str) -> CameraClips:
        finals = [
            extras.final_picture(key, rows.index) if extras and rows.index in completed else None
            for rows in stored
        ]
        opened = open_camera(key, metadata, stored, finals)
        return replace(opened, feature=_as_recorded(key, opened.feature, extras))

    cameras: dict[str, Callable[[], CameraClips]] = {}
    for key, listed in metadata.info.features.items():
        if listed.is_camera and holds_depth(key, metadata, stored[0]):
            findings.add(f"{key} is a depth map, which Greenroom does not read.")
        elif listed.is_camera:
            cameras[key] = cache(partial(camera, key))
    read = {*columns, *cameras, *BOOKKEEPING_COLUMNS, *OUTCOME_COLUMNS}
    unread = tuple(key for key in (*stored[0].columns, *stored[0].other_columns) if key not in read)
    fingerprint = _fingerprint(folder, spec, episodes, strays)
    return Dataset(
        folder, metadata.version, spec, episodes, fingerprint, findings.messages(), cameras,
        unread_columns=unread, episode_numbers=tuple(rows.index for rows in stored),
    )  # fmt: skip


def _spec(
    metadata: Metadata, vectors: Mapping[str, Vector], fps: float | None, extras: Extras | None
) -> RobotSpec:
    features = {key: _as_recorded(key, vector.feature, extras) for key, vector in vectors.items()}
    if extras and fps == stored_rate(extras.spec):
        fps = extras.spec.fps
    action = features.pop(ACTION)
    spaces = extras.spec.spaces if extras else None
    return RobotSpec(metadata.info.robot_type or "unknown", features, action, fps, spaces)


def _as_recorded(key: str, found: Feature, extras: Extras | None) -> Feature:
    """The feature with its units and limits, unless the dataset has been edited since."""
    if extras is None:
        return found
    recorded = extras.spec.action if key == ACTION else extras.spec.observations.get(key)
    if recorded is None or recorded.shape != found.shape:
        return found
    return recorded if found.names in (None, recorded.names) else found


def _is_finite(rows: EpisodeRows, columns: Sequence[str], findings: DatasetWarnings) -> bool:
    for column in columns:
        if not (finite := (np.abs(rows.columns[column]) < np.float64(3e38)).all(axis=1)).all():
            findings.add(
                f"Episode {rows.index} is left out: {column} is not finite in its row "
                f"{finite.argmin()} ({rows.path.name}).",
                "not finite",
            )
            return False
    return True


def _episode(
    rows: EpisodeRows, vectors: Mapping[str, Vector], spec: RobotSpec, task: Task
) -> Episode:
    arrays = {
        key: rows.columns[vectors[key].column].astype(feature.dtype, copy=False)
        for key, feature in {**spec.observations, ACTION: spec.action}.items()
    }
    actions = arrays.pop(ACTION)
    return Episode(f"{rows.index:06d}", arrays, actions, task=task, **outcome_of(rows))


def _task(rows: EpisodeRows, metadata: Metadata, findings: DatasetWarnings) -> Task:
    indices = rows.scalars("task_index")
    if indices is not None and (indices != indices[0]).any():
        findings.add(f"Episode {rows.index} changes task. Its first is used.", "changes task")
    if indices is not None and int(indices[0]) in metadata.tasks:
        return Task(metadata.tasks[int(indices[0])])
    if indices is not None:
        message = f"Episode {rows.index} has task_index {indices[0]}, which meta/ does not list."
        findings.add(message, "unlisted task")
    listed = metadata.episodes.get(rows.index, {}).get("tasks")
    if listed and isinstance(listed, list | str):
        return Task(listed if isinstance(listed, str) else str(listed[0]))
    return DEFAULT_TASK if indices is None else Task(f"task {int(indices[0])}")


def _with_extras(
    read: Episode, index: int, extras: Extras, findings: DatasetWarnings
) -> Episode | None:
    listed = 0 <= index < len(extras.episodes)
    recorded = extras.episodes[index] if listed else None
    if listed and recorded is None:  # another program wrote it, before ours were added
        return None
    if recorded is None or not np.array_equal(recorded.actions, read.actions):
        findings.add(
            f"Episode {index} was added or edited after {EXTRAS_FILE} was written, so its final "
            "observation and task parameters are unknown.",
            "edited",
        )
        return None
    final = {k: v for k, v in (recorded.final_observation or {}).items() if k in read.observations}
    # Where both hold a thing, the data files are trusted: rewards are often labelled again.
    relabelled = read.rewards is not None and (recorded.rewards is not None or read.rewards.any())
    return replace(
        recorded,
        observations=read.observations,
        final_observation=final or None,
        rewards=read.rewards if relabelled else recorded.rewards,
        task=recorded.task if recorded.task.id == read.task.id else read.task,
    )


def _fingerprint(
    folder: Path, spec: RobotSpec, episodes: Sequence[Episode], strays: set[Path]
) -> str:
    """Of all the vectors and, to stay quick, only the sizes of the files that hold pictures."""
    files = visible_files(folder, "data/**/*.parquet") + visible_files(folder, "videos/**/*.mp4")
    sizes = [path.stat().st_size for path in files if path.exists() and path not in strays]
    digest = blake2b(json.dumps([spec.to_json(), sizes]).encode(), digest_size=16)
    for episode in episodes:
        digest.update(json.dumps([episode.task.id, len(episode), episode.terminated]).encode())
        for array in (episode.observations | episode.step_arrays()).values():
            digest.update(array.tobytes())
    return digest.hexdigest()


def _open_journal(folder: Path, selection: EpisodeSelection | None) -> Dataset:
    journal, findings = EpisodeJournal.open(folder), DatasetWarnings()
    vectors = {key: f for key, f in journal.spec.observations.items() if not f.is_image}
    ids, fingerprint = dict(enumerate(journal.ids())), journal.fingerprint()
    if selection:
        selection.require_among(ids, folder)
        ids = {number: name for number, name in ids.items() if number in selection}
        fingerprint = blake2b(f"{fingerprint}{[*ids]}".encode(), digest_size=16).hexdigest()
    episodes, numbers, final_keys, videos = [], [], [], []
    for number, episode_id in ids.items():
        try:
            episode = journal.read(episode_id, decode=False)
        except NewerFormatError:
            raise
        except InputError as error:
            findings.add(f"{error} It is left out.", "damaged")
            continue
        final = episode.final_observation or {}
        numbers.append(number)
        final_keys.append(set(final))
        videos.append(episode.videos)
        episodes.append(
            replace(
                episode,
                observations={key: episode.observations[key] for key in vectors},
                final_observation={key: final[key] for key in vectors if key in final} or None,
                videos={},
            )
        )
    if not episodes:
        raise InputError(f"The journal {folder} holds no whole episode.")

    def camera(key: str) -> CameraClips:
        clips: list[Clip] = []
        finals: list[Clip | None] = []
        for episode, keys, filmed in zip(episodes, final_keys, videos, strict=True):
            if isinstance(path := filmed.get(key), Path):
                video = VideoFile(path)
                clips.append(VideoClip(video, np.arange(len(episode))))
                finals.append(VideoClip(video, np.array([len(episode)])))
            else:
                clips.append(clip := JournalClip(journal, episode.id, key))
                finals.append(replace(clip, final=True) if key in keys else None)
        return CameraClips(journal.spec.observations[key], clips, finals)

    cameras = {key: partial(camera, key) for key in journal.spec.observations if key not in vectors}
    spec = replace(journal.spec, observations=vectors)
    return Dataset(
        folder, "journal", spec, episodes, fingerprint, findings.messages(), cameras,
        episode_numbers=tuple(numbers),
    )  # fmt: skip
