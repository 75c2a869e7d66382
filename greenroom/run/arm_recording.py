"""A recording on a virtual arm, in real time, by the very `attach` that an owner would run."""

import json
import logging
import time
from collections.abc import Iterator
from contextlib import suppress

from greenroom.config.recording import RecordConfig
from greenroom.coordinator.virtual_rig import VirtualRig
from replay.episode import Episode
from robots.errors import RunError
from robots.seeds import derive_seed

log = logging.getLogger(__name__)

_POLL_SECONDS = 0.2


def record_on_arm(config: RecordConfig) -> Iterator[Episode]:
    """Fills the dataset, and gives its episodes without their pictures."""
    from replay.datasets.reader import open_folder  # imports pyarrow

    assert config.virtual_arm is not None
    if (missing := config.episodes - _recorded(config)) > 0:
        log.info("Recording on a virtual arm: %d of %d episodes to go.", missing, config.episodes)
        words = [
            f"checkpoint='{config.checkpoint}'" if config.checkpoint else "role=record",
            f"episodes={missing}",
            f"output='{config.dataset}'",
            f"seed={derive_seed(config.seed, 'record', missing)}",
            *config.virtual_arm,
        ]
        rig = VirtualRig(config.run_dir / "virtual_arm", words)
        try:
            while not rig.has_left:
                rig.tend()
                time.sleep(_POLL_SECONDS)
        finally:
            rig.close(patiently=True)
    if (count := _recorded(config)) < config.episodes:
        raise RunError(f"attach left after {count} of {config.episodes} episodes.")
    return iter(open_folder(config.dataset).vector_episodes)


def _recorded(config: RecordConfig) -> int:
    with suppress(FileNotFoundError):
        return json.loads((config.dataset / "meta/info.json").read_bytes())["total_episodes"]
    return 0
