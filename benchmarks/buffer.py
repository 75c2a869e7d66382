"""The memory that an hour of two cameras at 64x64 takes in SAC's replay buffer.

usage: python -m benchmarks.buffer

The frames are noise, 30 a second and none like another, in episodes of 10 seconds.
"""

import numpy as np
import psutil

from greenroom.run.request import new_config
from replay.episode import Episode
from replay.episode_rollout import episode_rollout
from replay.queue import RolloutRef
from replay.service import ReplayService
from replay.table import Draw
from robots.spec import IMAGE_PREFIX, STATE

STEPS, EPISODES = 300, 360


def main() -> None:
    config, rng = new_config(["+exp=so101_virtual_hil"]), np.random.default_rng(0)
    draws = {"transitions": Draw(32, transitions=True, n_step=5)}
    service, before = ReplayService(config.replay, 0), psutil.Process().memory_info().rss
    for index in range(EPISODES):
        seen = {
            IMAGE_PREFIX + name: rng.integers(256, size=(STEPS + 1, 64, 64, 3), dtype=np.uint8)
            for name in ("front", "wrist")
        } | {STATE: rng.random((STEPS + 1, 6), np.float32)}
        episode = Episode(
            str(index),
            {key: values[:-1] for key, values in seen.items()},
            seen[STATE][1:],
            final_observation={key: values[-1] for key, values in seen.items()},
        )
        rollouts = [RolloutRef.of(episode_rollout(episode, seen, 0))]
        held = service.exchange(index, rollouts, draws, 0)[0].metrics
    grown = psutil.Process().memory_info().rss - before
    print(f"{held['replay/transitions_steps']:,} of {STEPS * EPISODES:,} steps are held")
    print(f"the table counts {held['replay/transitions_bytes'] / 1e9:.2f} GB")
    print(f"the process grew by {grown / 1e9:.2f} GB")


if __name__ == "__main__":
    main()
