"""Which of a run's points W&B has. It cannot take one back, so none may be sent twice."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any


class Outbox:
    """A line for each row handed to W&B's client, which numbers them in the same order.

    So the number of rows that the server holds says which lines arrived. The others are dropped.
    """

    def __init__(self, path: Path, arrived: int, last_step: int = -1) -> None:
        """`last_step` is that of the server's last row. It serves where our lines are missing."""
        lines = path.read_bytes().split(b"\n")[:-1][:arrived] if path.exists() else []
        self._floor = -1
        self._furthest: dict[str, int] = {}
        lines += [json.dumps([last_step, None]).encode()] * (arrived - len(lines))
        for step, names in map(json.loads, lines):
            self._note(step, names)
        self._file = path.open("wb", buffering=0)
        self._file.write(b"".join(line + b"\n" for line in lines))
        self.expect_repeats()

    def expect_repeats(self) -> None:
        """Call when a log has been cut back, and will pass the same steps again."""
        self._repeated_until = dict(self._furthest)

    def take_new(self, step: int, values: Mapping[str, Any]) -> dict[str, Any]:
        """Those of a row's values that are yet to be sent. The caller sends them, if any."""
        until = self._repeated_until
        new = {k: v for k, v in values.items() if step > max(until.get(k, -1), self._floor)}
        if new:
            self._note(step, list(new))
            self._file.write(json.dumps([step, list(new)]).encode() + b"\n")
        return new

    def _note(self, step: int, names: list[str] | None) -> None:
        if names is None:
            self._floor = max(self._floor, step)
        for name in names or ():
            self._furthest[name] = max(step, self._furthest.get(name, step))
