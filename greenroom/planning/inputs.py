"""What a run reads from elsewhere: its demonstrations, and proof that they have not changed."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from greenroom.config.schema import Config
from replay.datasets.summary import DataSummary
from replay.durable import write_durably
from replay.episode import require_known_format
from robots.errors import InputError
from robots.spec import RobotSpec

if TYPE_CHECKING:
    from replay.datasets.demonstrations import Demonstrations

FORMAT_VERSION = 1
_FINGERPRINTS = "inputs.json"


class UnusableData(InputError):
    """The demonstrations cannot be read, or do not fit the run."""


def load_data(config: Config, robot: RobotSpec | None) -> "Demonstrations":
    from replay.datasets.demonstrations import load_demonstrations  # imports pyarrow
    from replay.datasets.few_shot import FewShot

    tasks = config.tasks
    few = FewShot(tasks.shots, tasks.keyframes, tasks.train, tasks.test) if tasks.few_shot else None
    return load_demonstrations(config.data, config.seed, robot, tasks.trained, tasks.feature, few)


def read_data(config: Config, robot: RobotSpec | None) -> tuple[RobotSpec, DataSummary]:
    """Check the demonstrations and tell what is wrong with them. The data itself is let go."""
    try:
        data = load_data(config, robot)
    except InputError as error:
        raise UnusableData(str(error)) from error
    data.log_findings()
    return data.spec, data.summary


def describe_data(data: DataSummary) -> dict[str, Any]:
    """`data` in `summary.json`."""
    return {
        "episodes": data.episodes,
        "frames": data.frames,
        "return_mean": data.return_mean,
        "validation_episodes": data.validation_episodes,
        "sources": [vars(source) for source in data.sources],
    }


def require_unchanged(run_dir: Path, fingerprints: Mapping[str, str]) -> None:
    """Note the inputs' fingerprints the first time, and refuse others from then on."""
    path = run_dir / _FINGERPRINTS
    if not path.exists():
        if fingerprints:
            noted = {"format_version": FORMAT_VERSION, "fingerprints": dict(fingerprints)}
            write_durably(path, f"{json.dumps(noted, indent=1)}\n".encode())
        return
    try:
        stored = json.loads(path.read_bytes())
        version, before = int(stored["format_version"]), dict(stored.get("fingerprints", {}))
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path} cannot be read: {error!r}.") from error
    require_known_format(path, version, FORMAT_VERSION)
    # By position, because the paths into a run's own folder move with it.
    for (name, now), then in zip(fingerprints.items(), before.values(), strict=False):
        if now != then:
            raise InputError(
                f"{name} has changed since this run began: its fingerprint is {now}, and was "
                f"{then}. Put it back as it was, or start a new run."
            )
