"""The least memory that a run will take, so that one which cannot fit is refused at once."""

import math
import resource
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import psutil

from greenroom.config.schema import Config
from robots.errors import InputError
from robots.spec import RobotSpec

_LARGEST_NODE = 16 * 10**12  # an existing cluster's machines are not known yet
_WEIGHT_BYTES = 16  # a float32, its gradient and Adam's two moments
_UNIT_BYTES = 8  # a unit's output for one sample, and its gradient
_STEP_EXTRAS = 32  # bytes of a step besides its observation and action

type _Part = tuple[int, str, dict[str, Any]]  # bytes, what takes them, and the keys that decide it


def require_memory(config: Config, spec: RobotSpec) -> None:
    room = _LARGEST_NODE if config.cluster.kind == "existing" else usable_memory()
    for name, table in config.replay.tables.items():
        if table.sampler != "queue" and table.capacity_bytes > room:  # it is reserved whole
            raise InputError(
                f"replay.tables.{name}.capacity_bytes={table.capacity_bytes} is more than this "
                f"machine's memory, {_size(room)}. Lower it."
            )
    parts = list(_parts(config, spec))
    if (total := sum(part[0] for part in parts)) > room:
        most, what, keys = max(parts, key=lambda part: part[0])
        raise InputError(
            f"The run needs over {_size(total)}, and this machine's memory is {_size(room)}. "
            f"{_size(most)} go to {what}: lower {' or '.join(f'{k}={v}' for k, v in keys.items())}."
        )


def usable_memory() -> int:
    """The machine's, or less under `ulimit -v` or in a container."""
    limits = [psutil.virtual_memory().total, resource.getrlimit(resource.RLIMIT_AS)[0]]
    if sys.platform == "linux":
        with suppress(OSError, ValueError):
            limits.append(int(Path("/sys/fs/cgroup/memory.max").read_text()))
    return min(limit for limit in limits if limit > 0)


def step_bytes(spec: RobotSpec) -> int:
    features = (*spec.observations.values(), spec.action)
    return sum(math.prod(f.shape) * np.dtype(f.dtype).itemsize for f in features)


def _parts(config: Config, spec: RobotSpec) -> Iterator[_Part]:
    policy, learner = config.policy.settings, config.algorithm.settings
    history, chunk = _number(policy, "history", 1), _number(policy, "chunk", 1)
    memory, hidden = _number(policy, "memory", 0), _sizes(policy, "hidden")
    images = sum(feature.is_image for feature in spec.observations.values())
    seen = history * sum(f.shape[0] for f in spec.observations.values() if not f.is_image)
    seen += images * _number(policy, "image_features", 0)
    channels = _sizes(policy, "channels") if images else []

    weights = _weights([seen + memory, *hidden, chunk * spec.action.shape[0]])
    weights += 3 * memory * (seen + memory) + 9 * images * _weights([3 * history, *channels])
    shape = ("hidden", "history", "chunk", "memory", *("image_features", "channels") * bool(images))
    yield _WEIGHT_BYTES * weights, "the policy", _keys("policy", policy, shape)

    critic = [seen, *_sizes(learner, "critic_hidden"), 1]
    weights = _number(learner, "critics", 1) * _weights(critic)
    yield (
        _WEIGHT_BYTES * weights,
        "critics",
        _keys("learner", learner, ("critic_hidden", "critics")),
    )

    batch = max(_number(learner, "batch_size", 0), _number(learner, "minibatch_size", 0))
    sample = history * step_bytes(spec) + _UNIT_BYTES * sum(hidden)
    keys = _keys("learner", learner, ("batch_size", "minibatch_size"))
    yield batch * sample, "a batch", keys | _keys("policy", policy, ("history", "hidden"))

    if not config.offline:
        rollout, step = config.rollout, step_bytes(spec) + _STEP_EXTRAS
        keys = {"rollout.envs": rollout.envs, "rollout.steps": rollout.steps}
        yield rollout.round_steps * step, "a round", keys
        for name, table in config.replay.tables.items():
            if table.sampler != "queue" and table.keeps != "interventions":
                keys = {f"replay.tables.{name}.capacity_bytes": table.capacity_bytes}
                yield min(table.capacity_bytes, config.budget * step), "replay", keys


def _weights(sizes: Sequence[int]) -> int:
    return sum(inputs * outputs for inputs, outputs in pairwise(sizes))


def _number(settings: Mapping[str, Any], key: str, default: int) -> int:
    """A user's class may have no such setting, or mean something else by it."""
    return value if isinstance(value := settings.get(key), int) else default


def _sizes(settings: Mapping[str, Any], key: str) -> list[int]:
    sizes = settings.get(key)
    return [size for size in sizes if isinstance(size, int)] if isinstance(sizes, list) else []


def _keys(section: str, settings: Mapping[str, Any], names: Sequence[str]) -> dict[str, Any]:
    """Those of `names` that could be lowered."""
    given = {f"{section}.{name}": settings.get(name) for name in names}
    return {key: value for key, value in given.items() if value and value != 1}


def _size(count: int) -> str:
    return f"{count / 1e9:,.1f} GB"
