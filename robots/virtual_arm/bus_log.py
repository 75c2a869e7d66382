"""A record of what crossed the virtual arm's bus, one JSON object a line."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from robots.errors import InputError

FORMAT_VERSION = 1


class BusLog:
    def __init__(self, path: Path) -> None:
        self._file = path.open("w", buffering=1)
        self.add(0.0, "start", format_version=FORMAT_VERSION)

    def add(self, time: float, event: str, **facts: Any) -> None:
        plain = {
            key: value.round(3).tolist() if isinstance(value, np.ndarray) else value
            for key, value in facts.items()
        }
        self._file.write(json.dumps({"time": round(time, 5), "event": event, **plain}) + "\n")

    def close(self) -> None:
        self._file.close()


def read_bus_log(path: Path) -> list[dict[str, Any]]:
    """The events so far. The arm may still be writing."""
    events = [json.loads(line) for line in path.read_text().split("\n")[:-1]]
    if events and (found := events[0]["format_version"]) > FORMAT_VERSION:
        raise InputError(
            f"{path} has format version {found}, and this Greenroom reads up to {FORMAT_VERSION}."
        )
    return events
