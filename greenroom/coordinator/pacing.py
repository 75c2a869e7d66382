"""How many updates a round has: few enough for its batches' bytes, and ending where work is due."""

import logging
import math
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from greenroom.config.schema import Config
from greenroom.planning.plans import Plans
from replay.table import Draw
from robots.spec import Feature

log = logging.getLogger(__name__)


class Pacing:
    def __init__(self, config: Config, plans: Plans, draws: Mapping[str, Draw]) -> None:
        self._config = config
        features = plans.spec.observations
        sampled = plans.data.features if plans.data and config.offline else features
        observation = sum(_bytes(features[key]) for key in sampled)
        room, needed = config.replay.round_bytes, 0
        self.draws = dict(draws)
        for name, draw in draws.items():
            step = observation * draw.history * (1 + draw.transitions)
            step += _bytes(plans.spec.action) * draw.horizon
            if draw.every:
                self.draws[name] = replace(draw, size=min(draw.size, max(1, room // step)))
            else:
                needed += draw.size * step
        self.most = min(config.replay.updates_per_round, max(1, room // max(1, needed)))
        if self.most < config.replay.updates_per_round and not config.offline:
            log.warning(
                "A round has at most %d updates: no more batches fit in replay.round_bytes=%d.",
                self.most,
                room,
            )

    def offline_round(self, done: int) -> tuple[range, dict[str, Draw]]:
        """The updates of the round that follows `done` of them, and what it draws."""
        config = self._config
        periods = [self.most, config.eval.every, config.eval.video_every, config.checkpoint.every]
        periods += [draw.every for draw in self.draws.values()]
        end = min(config.budget, *((done // period + 1) * period for period in periods if period))
        due = {
            name: draw
            for name, draw in self.draws.items()
            if not draw.every or end % draw.every == 0 or end == config.budget
        }
        return range(done, end), due


def _bytes(feature: Feature) -> int:
    return math.prod(feature.shape) * np.dtype(feature.dtype).itemsize
