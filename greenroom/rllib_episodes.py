"""Writes RLlib's offline episodes: parquet files with one msgpack episode in each row."""

from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import replace
from itertools import count
from pathlib import Path

import msgpack
import msgpack_numpy
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from gymnasium import spaces

from replay.datasets.extras import spec_header
from replay.datasets.new_folder import new_folder
from replay.datasets.rllib import ITEM_COLUMN, REST_COLUMN, visible_features
from replay.episode import Episode
from robots.errors import InputError
from robots.spec import Feature, RobotSpec

_FILE_BYTES = 100 << 20


def rllib_spaces(spec: RobotSpec) -> tuple[spaces.Space, spaces.Space]:
    """The observation and action spaces of the episodes that `write_rllib_episodes` writes."""
    visible = visible_features(spec)
    observation: spaces.Space
    if any(feature.is_image for feature in visible.values()):
        observation = spaces.Dict({key: _box(feature) for key, feature in visible.items()})
    else:
        observation = _box(Feature((sum(feature.shape[0] for feature in visible.values()),)))
    if not (choices := spec.action.choices):
        return observation, _box(spec.action)
    first = [int(value) for value in spec.action.low or [0] * len(choices)]
    if len(choices) == 1:
        return observation, spaces.Discrete(choices[0], start=first[0])
    return observation, spaces.MultiDiscrete([*choices], start=first)


def write_rllib_episodes(folder: str | Path, spec: RobotSpec, episodes: Iterable[Episode]) -> None:
    """Make `folder`, which must be new or empty."""
    if not visible_features(spec):
        raise InputError("RLlib needs an observation that is not privileged, and there is none.")
    schema = pa.schema(
        [(ITEM_COLUMN, pa.large_binary()), (REST_COLUMN, pa.large_binary())], spec_header(spec)
    )
    with new_folder(Path(folder)) as partial, ExitStack() as open_file:
        numbers, written = count(), _FILE_BYTES
        for episode in episodes:
            if written >= _FILE_BYTES:
                open_file.close()
                path, written = partial / f"episodes-{next(numbers):06d}.parquet", 0
                writer = open_file.enter_context(pq.ParquetWriter(path, schema))
            table = pa.table([[_pack(episode, spec)], [_rest(episode, spec)]], schema=schema)
            writer.write_table(table)
            written += table.nbytes


def _box(feature: Feature) -> spaces.Box:
    if feature.is_image:
        return spaces.Box(0, 255, feature.shape, np.uint8)
    return spaces.Box(*feature.bounds())


def _pack(episode: Episode, spec: RobotSpec) -> bytes:
    from ray.rllib.env.single_agent_episode import SingleAgentEpisode  # takes seconds

    final = episode.final_observation or {}
    columns = {
        key: np.concatenate([rows, final.get(key, rows[-1])[None]]).astype(feature.dtype)
        for key, feature in visible_features(spec).items()
        for rows in [episode.observations[key]]
    }
    observations: list
    if any(values.ndim > 2 for values in columns.values()):
        observations = [
            {k: v[step] for k, v in columns.items()} for step in range(len(episode) + 1)
        ]
    else:
        observations = list(np.concatenate(list(columns.values()), axis=1, dtype=np.float32))
    single_choice = len(spec.action.choices or ()) == 1
    theirs = SingleAgentEpisode(
        episode.id,
        observations=observations,
        actions=list(episode.actions[:, 0] if single_choice else episode.actions),
        rewards=[0.0] * len(episode) if episode.rewards is None else episode.rewards.tolist(),
        terminated=bool(episode.terminated),
        truncated=not episode.terminated,
        len_lookback_buffer=0,
    )
    return msgpack.packb(theirs.get_state(), default=msgpack_numpy.encode)


def _rest(episode: Episode, spec: RobotSpec) -> bytes:
    hidden = {
        key: rows for key, rows in episode.observations.items() if key not in visible_features(spec)
    }
    return replace(episode, observations=hidden).to_bytes()
