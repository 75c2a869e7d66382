"""What is known of a policy of ours, and of the data that it learned from."""

import json
from dataclasses import replace
from pathlib import Path

from actors.robot.card import PolicyCard
from greenroom.checkpoints.loading import Origin
from policies.snapshot import Snapshot


def card_of(snapshot: Snapshot, origin: Origin) -> PolicyCard:
    device = origin.config.get("learner", {}).get("device")
    paths = origin.config.get("data", {}).get("paths", ())
    return replace(
        PolicyCard.of(snapshot),
        device=None if device == "auto" else device,
        datasets={path: dataset_version(Path(path)) for path in paths},
        start=origin.start,
    )


def dataset_version(folder: Path) -> str | None:
    try:
        return str(json.loads((folder / "meta/info.json").read_bytes())["codebase_version"])
    except (OSError, ValueError, KeyError, TypeError):
        return None
