"""Reads RLlib's offline episodes, written by us or by RLlib, without importing it."""

import base64
import io
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

import msgpack
import msgpack_numpy
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from replay.datasets.extras import spec_in_header
from replay.datasets.metadata import visible_files
from replay.datasets.rows import unreadable
from replay.episode import Episode
from robots.errors import InputError
from robots.spec import IMAGE_PREFIX, STATE, Arrays, Feature, RobotSpec

# RLlib reads the first column. The second holds what it has no place for.
ITEM_COLUMN, REST_COLUMN = "item", "greenroom"
type _State = dict[str, Any]  # of a SingleAgentEpisode


def visible_features(spec: RobotSpec) -> dict[str, Feature]:
    return {key: feature for key, feature in spec.observations.items() if not feature.privileged}


def holds_rllib_episodes(path: Path) -> bool:
    if files := _files(path):
        with _reading(files[0]):
            return ITEM_COLUMN in pq.read_schema(files[0]).names
    return False


def read_rllib_episodes(path: Path) -> tuple[RobotSpec, Iterator[Episode]]:
    """Episodes written by us or by RLlib, whose pieces are joined. No pickle is ever loaded."""
    files = _files(path)
    specs = []
    for file in files:
        with _reading(file):
            specs.append(spec_in_header(pq.read_schema(file), file))
        if specs[-1] != specs[0]:
            raise InputError(f"{files[0]} and {file} hold different robots. Convert them apart.")
    if ours := specs[0]:
        return ours, chain.from_iterable(_our_episodes(file, ours) for file in files)
    with _reading(files[0]):
        state = next(_unpack(row[ITEM_COLUMN]) for file in files for row in _rows(file))
        spec = _infer_spec(state)
    return spec, _their_episodes(files, spec)


def _files(path: Path) -> list[Path]:
    return [path] if path.is_file() else visible_files(path, "**/*.parquet")


@contextmanager
def _reading(file: Path) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (OSError, pa.ArrowException) as error:
        raise unreadable(file, error) from None
    except (ValueError, LookupError, TypeError, StopIteration, zlib.error) as error:
        raise InputError(
            f"{file} does not hold RLlib's single-agent episodes: {error!r}."
        ) from None


def _rows(file: Path) -> Iterator[dict[str, bytes]]:
    with pq.ParquetFile(file) as opened:
        for batch in opened.iter_batches(batch_size=1):
            yield from batch.to_pylist()


def _unpack(item: bytes) -> _State:
    def decode(value: dict) -> Any:
        # msgpack_numpy would unpickle these. They are only ever found in infos.
        if value.get(b"kind") in (b"O", b"V") or (b"nd" in value and "O" in str(value[b"type"])):
            return None
        return msgpack_numpy.decode(value)

    return msgpack.unpackb(item, object_hook=decode, strict_map_key=False)


def _buffer(state: _State, name: str) -> Arrays:
    """The arrays of one buffer without its lookback, by their path in a nested observation."""
    buffer = state[name]
    if buffer["finalized"]:
        arrays = dict(_leaves(buffer["data"]))
    else:
        steps = [dict(_leaves(step)) for step in buffer["data"]]
        arrays = {key: np.stack([step[key] for step in steps]) for key in steps[0]}
    return {key: array[buffer["lookback"] :] for key, array in arrays.items()}


def _leaves(value: Any, path: str = "") -> Iterator[tuple[str, np.ndarray]]:
    if isinstance(value, Mapping):
        for key, inner in value.items():
            yield from _leaves(inner, f"{path}.{key}" if path else str(key))
    else:
        yield path, np.asarray(value)


def _our_episodes(file: Path, spec: RobotSpec) -> Iterator[Episode]:
    with _reading(file):
        for row in _rows(file):
            rest, seen = (
                Episode.from_bytes(row[REST_COLUMN]),
                _buffer(_unpack(row[ITEM_COLUMN]), "observations"),
            )
            if "" in seen:
                ends = np.cumsum([feature.shape[0] for feature in visible_features(spec).values()])
                seen = dict(
                    zip(visible_features(spec), np.split(seen[""], ends[:-1], axis=1), strict=True)
                )
            observations = {key: values[:-1] for key, values in seen.items()} | rest.observations
            yield replace(rest, observations=observations)


def _named_observations(state: _State) -> Arrays:
    named = {}
    for path, values in _buffer(state, "observations").items():
        if values.ndim == 4 and values.dtype == np.uint8:
            key = IMAGE_PREFIX + (path or "camera")
        else:
            key = f"observation.{path}" if path else STATE
            values = values.reshape(len(values), -1).astype(np.float32)
        named[path if path.startswith("observation.") else key] = values
    return named


def _infer_spec(state: _State) -> RobotSpec:
    observations = {
        key: Feature(values.shape[1:], values.dtype.name)
        for key, values in _named_observations(state).items()
    }
    actions, space = _buffer(state, "actions")[""], state.get("_action_space") or {}
    action = Feature((actions[0].size,), "int64" if actions.dtype.kind in "iu" else "float32")
    match space.get("space"):
        case "discrete":
            action = replace(action, choices=(space["n"],))
        case "multi-discrete":
            action = replace(action, choices=_space_array(space["nvec"]))
        case "box":
            action = replace(
                action, low=_space_array(space["low"]), high=_space_array(space["high"])
            )
    return RobotSpec("rllib", observations, action)


def _space_array(stored: str) -> tuple:
    packed = io.BytesIO(zlib.decompress(base64.b64decode(stored)))
    return tuple(np.load(packed, allow_pickle=False).ravel().tolist())


def _their_episodes(files: Sequence[Path], spec: RobotSpec) -> Iterator[Episode]:
    """RLlib cuts an episode into pieces, which may lie in several files and in any order."""
    waiting: dict[str, dict[int, tuple[Episode, bool]]] = {}  # by id, then by first step
    for file in files:
        with _reading(file):
            for state in (_unpack(row[ITEM_COLUMN]) for row in _rows(file)):
                if state["t"] == state["t_started"]:
                    continue
                pieces = waiting.setdefault(state["id_"], {})
                if state["t_started"] in pieces:
                    raise InputError(f"{file} repeats a piece of episode {state['id_']}.")
                done = state["is_terminated"] or state["is_truncated"]
                pieces[state["t_started"]] = _piece(state, spec), done
                last = max(pieces)
                if pieces[last][1] and sum(len(pieces[t][0]) for t in pieces if t < last) == last:
                    yield from _joined(waiting.pop(state["id_"]))
    for pieces in waiting.values():
        yield from _joined(pieces)


def _piece(state: _State, spec: RobotSpec) -> Episode:
    seen, actions = _named_observations(state), _buffer(state, "actions")[""]
    return Episode(
        str(state["id_"]),
        {key: values[:-1] for key, values in seen.items()},
        actions.reshape(len(actions), -1).astype(spec.action.dtype),
        rewards=_buffer(state, "rewards")[""].astype(np.float32),
        final_observation={key: values[-1] for key, values in seen.items()},
        terminated=bool(state["is_terminated"]),
    )


def _joined(pieces: Mapping[int, tuple[Episode, bool]]) -> Iterator[Episode]:
    """One episode for each unbroken run of pieces."""
    run: list[Episode] = []
    for start, (piece, done) in sorted(pieces.items()):
        run.append(piece)
        if start + len(piece) not in pieces:
            yield replace(
                piece,
                observations={
                    key: np.concatenate([part.observations[key] for part in run])
                    for key in piece.observations
                },
                actions=np.concatenate([part.actions for part in run]),
                rewards=np.concatenate([part.step_arrays()["rewards"] for part in run]),
                interrupted=not done,
            )
            run = []
