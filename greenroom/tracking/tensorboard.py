"""The rows of `metrics.jsonl` as TensorBoard's events."""

import shutil
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from tensorboardX import SummaryWriter

FOLDER = "tensorboard"
_FLUSH_SECONDS = 5


class TensorBoardMirror:
    def __init__(self, run_dir: Path, rows: Iterable[Mapping[str, Any]]) -> None:
        """Starts afresh from `rows`, so that no step from before a rewind stays in a curve."""
        folder = run_dir / FOLDER
        shutil.rmtree(folder, ignore_errors=True)
        # Absolute, or the writer would take a folder named s3: for a cloud's storage.
        self._writer = SummaryWriter(str(folder.absolute()), flush_secs=_FLUSH_SECONDS)
        for row in rows:
            self.add(row)

    def add(self, row: Mapping[str, Any]) -> None:
        for name, value in row.items():
            if name != "step" and value is not None:
                self._writer.add_scalar(name, value, row["step"])

    def close(self) -> None:
        self._writer.close()
