"""What is known of a policy of ours, and of the data that it learned from."""

import json
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from actors.robot.card import PolicyCard
from policies.snapshot import Snapshot


def card_of(snapshot: Snapshot, device: str | None, datasets: Iterable[str]) -> PolicyCard:
    """`device` and `datasets` are its run's `learner.device` and `data.paths`."""
    versions = {path: dataset_version(Path(path)) for path in datasets}
    known = None if device == "auto" else device
    return replace(PolicyCard.of(snapshot), device=known, datasets=versions)


def dataset_version(folder: Path) -> str | None:
    try:
        return str(json.loads((folder / "meta/info.json").read_bytes())["codebase_version"])
    except (OSError, ValueError, KeyError, TypeError):
        return None
