"""The one object that a run tells of its progress."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from greenroom.config.wandb import WandbSettings
from greenroom.tracking.logs import EPISODES, METRICS, VIDEOS, Log, encode_row, json_number
from greenroom.tracking.progress import Progress
from greenroom.tracking.recent import RECENT_EPISODES, RecentEpisodes
from greenroom.tracking.wandb_mirror import WandbMirror
from replay.rollout import Outcome

if TYPE_CHECKING:
    from greenroom.tracking.tensorboard import TensorBoardMirror

logger = logging.getLogger(__name__)


class Tracker:
    """Writes the logs first. The display, W&B and the pictures only show what they hold."""

    def __init__(
        self,
        run_dir: Path,
        run_id: str,
        config: Mapping[str, Any],
        wandb: WandbSettings,
        budget: int,
        unit: Literal["steps", "updates"],
    ) -> None:
        self._run_dir = run_dir
        self._config = config
        self._unit = unit
        self._logs = {name: Log(run_dir / name) for name in (METRICS, EPISODES, VIDEOS)}
        self._progress = Progress(budget, unit, config.get("eval", {}).get("metric"))
        self._mirror = WandbMirror(run_dir, run_id, config, wandb)
        self._board: TensorBoardMirror | None = None
        self.recent = RecentEpisodes()

    def rewind(self, position: Mapping[str, int] | None) -> None:
        """Cut the logs back to a `position()`, or to nothing. Call it before the first row."""
        for name, log in self._logs.items():
            if log.size < (size := (position or {}).get(name, 0)):
                logger.warning(
                    "%s is cut short: it has %d of the %d bytes that it had at the checkpoint. "
                    "The run goes on unchanged, and its curves will have a gap.",
                    *(log.path, log.size, size),
                )
            self._cut(name, size)
        self.recent = RecentEpisodes(self._logs[EPISODES].last_rows(RECENT_EPISODES))
        self._progress.restart()
        self._mirror.begin()
        self._open_board()

    def position(self) -> dict[str, int]:
        return {name: log.size for name, log in self._logs.items()}

    def sync(self) -> None:
        """Put the logs on the disk. Any thread may call it."""
        for log in self._logs.values():
            log.sync()

    def log(self, step: int, values: Mapping[str, float]) -> None:
        row = {"step": int(step)} | {name: json_number(value) for name, value in values.items()}
        self._logs[METRICS].append(encode_row(row))
        if self._board:
            self._board.add(row)
        self._progress.update(step, values)
        self._mirror.check()

    def log_episodes(self, step: int, outcomes: Sequence[Outcome]) -> None:
        rows = [
            {
                "step": int(step),
                "return": json_number(outcome.total_reward),
                "length": int(outcome.length),
                "success": None if outcome.success is None else bool(outcome.success),
                "task": outcome.task,
            }
            for outcome in outcomes
        ]
        self._logs[EPISODES].append(b"".join(map(encode_row, rows)))
        self.recent.extend(rows)

    def log_video(self, step: int, path: Path) -> None:
        inside = path.resolve().relative_to(self._run_dir.resolve())
        self._logs[VIDEOS].append(encode_row({"step": int(step), "path": inside.as_posix()}))

    def discard_after(self, step: int) -> None:
        """Drop the rows past `step`. Rows that came late, with an earlier step, stay."""
        for name, log in self._logs.items():
            size, late_rows = log.split_after(step)
            self._cut(name, size)
            log.append(late_rows)
        self._progress.stop_at(step)
        self._open_board()

    def close(self, summary: Mapping[str, Any]) -> None:
        """Never raises: how the run ended matters more than any failure here."""
        with _warning("The progress display could not be closed"):
            self._progress.close()
        with _warning("The logs could not be saved"):
            for log in self._logs.values():
                log.close()
        with _warning("TensorBoard's events could not be saved"):
            if self._board:
                self._board.close()
        self._mirror.finish(summary)
        with _warning("curves.png and report.html could not be written"):
            from greenroom.tracking.report import write_pictures
            from greenroom.tracking.saved_run import SavedRun

            summary = {"unit": self._unit, **summary}
            write_pictures(SavedRun.from_logs(self._run_dir, self._config, summary))
        with _warning("W&B could not be finished"):
            self._mirror.wait()

    def _open_board(self) -> None:
        if self._config.get("tensorboard"):
            from greenroom.tracking.tensorboard import TensorBoardMirror  # slow to import

            if self._board:
                self._board.close()
            self._board = TensorBoardMirror(self._run_dir, self._logs[METRICS].rows())

    def _cut(self, name: str, size: int) -> None:
        log = self._logs[name]
        before = log.size
        log.cut(size)
        if log.size < before:
            self._mirror.cut(name, log.size)


@contextmanager
def _warning(message: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        logger.warning("%s: %s", message, error)
