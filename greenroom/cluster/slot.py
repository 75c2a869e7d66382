"""A run's place among those of a sweep that share a cluster. It is no part of the run's config."""

import json
import os
from dataclasses import asdict, dataclass
from functools import cache
from threading import Thread

_VARIABLE = "GREENROOM_SWEEP_SLOT"


@dataclass(frozen=True)
class Slot:
    index: int = 0
    count: int = 1
    embedded_at: str | None = None  # the address of the sweep's own Ray

    def environment(self) -> dict[str, str]:
        """For a run's process, whose standard input must be a pipe from the sweep."""
        return {_VARIABLE: json.dumps(asdict(self))}


@cache
def given_slot() -> Slot | None:
    """If a sweep started this process, it now also ends with the sweep, however that ends."""
    if not (given := os.environ.pop(_VARIABLE, None)):
        return None

    def follow() -> None:
        os.read(0, 1)
        os._exit(1)

    Thread(target=follow, daemon=True).start()
    return Slot(**json.loads(given))
