"""Sizes that cannot work, refused before anything is started."""

import logging

import numpy as np
import psutil

from greenroom.config.schema import Config
from robots.errors import InputError
from robots.spec import RobotSpec

log = logging.getLogger(__name__)


def check_round_size(config: Config, spec: RobotSpec) -> None:
    rollout = config.rollout
    a_round = f"a round of {rollout.round_steps:,} steps (rollout.envs x rollout.steps)"
    minibatch = config.algorithm.settings.get("minibatch_size", 0)
    if minibatch > rollout.round_steps:
        raise InputError(
            f"learner.minibatch_size={minibatch} is more than {a_round}. Lower it, or raise those."
        )
    features = (*spec.observations.values(), spec.action)
    least = rollout.round_steps * sum(
        int(np.prod(feature.shape)) * np.dtype(feature.dtype).itemsize for feature in features
    )
    rooms = {
        f"replay.tables.{name}.capacity_bytes": table.capacity_bytes
        for name, table in config.replay.tables.items()
    }
    if config.cluster.kind != "existing":
        rooms["this machine's memory"] = psutil.virtual_memory().total
    for name, room in rooms.items():
        if least > room:
            raise InputError(f"{name} is {room:,} bytes, and {a_round} takes over {least:,}.")
    if (config.actors.count or 0) > rollout.shards:
        log.warning(
            "Only %d of actors.count=%d are started: there are no more shards "
            "(rollout.envs / rollout.shard_size).",
            rollout.shards,
            config.actors.count,
        )
