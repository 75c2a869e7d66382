"""The progress display: one live line on a terminal, a plain line every few seconds elsewhere."""

import sys
import time
from collections.abc import Mapping
from contextlib import suppress
from datetime import timedelta
from typing import TYPE_CHECKING

from robots.metrics import REWARD_PREFIX, logged_name

if TYPE_CHECKING:
    from rich.console import RenderableType
    from rich.live import Live

PLAIN_LINE_SECONDS = 5.0
_SHOWN = {
    "train/recent_return": "return {:,.5g}",
    "learner/loss": "loss {:.3g}",
    "learner/validation_loss": "validation {:.3g}",
    "eval/return_mean": "eval {:,.5g}",
    "eval/success_rate": "success {:.0%}",
}
_MOST_ROBOT_METRICS = 2


class Progress:
    def __init__(self, budget: int, unit: str, ranked_by: str | None = None) -> None:
        """`ranked_by` is `eval.metric`, which goes before the robot's other metrics."""
        self._ranked_by = ranked_by and logged_name("eval", ranked_by).removeprefix("eval/metrics/")
        self._budget = budget
        self._unit = unit
        self._latest: dict[str, float] = {}
        self._live: Live | None = None
        self._printed_at: float | None = None
        self._ended = False
        self.restart()

    def restart(self) -> None:
        """Forget the step and the rate: the run has gone back to a checkpoint."""
        self._first: tuple[int, float] | None = None
        self._step = 0
        self._rate = 0.0

    def update(self, step: int, values: Mapping[str, float]) -> None:
        now = time.monotonic()
        self._latest.update(values)
        if values and all(name.startswith("eval/") for name in values):
            return  # it is of an earlier step, and shows with the next row
        if self._first is None:
            self._first = (step, now)
        elif step > self._step and now > self._first[1]:
            self._rate = (step - self._first[0]) / (now - self._first[1])
        self._step = max(self._step, step)
        if self._printed_at is None:
            self._live = self._start_live()
        if self._printed_at is None or now - self._printed_at >= PLAIN_LINE_SECONDS:
            self._printed_at = now
            self._print()

    def stop_at(self, step: int) -> None:
        self._step = min(self._step, step)

    def close(self) -> None:
        self._ended = True
        if self._live is not None:
            self._live.stop()
        elif self._printed_at is not None:
            self._print()

    def _count(self) -> str:
        share = self._step / max(self._budget, 1)
        whole = max(self._budget, self._step)  # a run ends with a whole round
        return f"{min(share, 1):4.0%} {self._step:,}/{whole:,} {self._unit}"

    def _parts(self) -> list[str]:
        latest = dict(self._latest)  # the live display reads from its own thread
        if "train/recent_return" in latest:
            latest.pop("learner/loss", None)
        parts = [form.format(latest[name]) for name, form in _SHOWN.items() if name in latest]
        parts += self._robot_metrics(latest)
        entries = [name for name in latest if name.startswith("curriculum/")][:_MOST_ROBOT_METRICS]
        parts += [f"{name.removeprefix('curriculum/')} at {latest[name]:.3g}" for name in entries]
        if rate := self._rate:
            parts.append(f"{rate:,.{0 if rate >= 100 else 1}f} {self._unit}/s")
            if not self._ended:
                left = max(self._budget - self._step, 0) / rate
                parts.append(f"{timedelta(seconds=round(min(left, 1e9)))} left")
        return parts

    def _robot_metrics(self, latest: Mapping[str, float]) -> list[str]:
        """Each as `NAME training (eval evaluation)`."""
        figures: dict[str, list[str]] = {}
        for prefix, form in (("train/metrics/", "{:.3g}"), ("eval/metrics/", "(eval {:.3g})")):
            for name in (name.removeprefix(prefix) for name in latest if name.startswith(prefix)):
                if name == self._ranked_by or not name.startswith(REWARD_PREFIX):
                    figures.setdefault(name, []).append(form.format(latest[prefix + name]))
        names = sorted(figures, key=lambda name: name != self._ranked_by)[:_MOST_ROBOT_METRICS]
        return [" ".join([name, *figures[name]]) for name in names]

    def _print(self) -> None:
        if self._live is None:
            with suppress(OSError):  # as when piped into `head`: no reason to stop training
                print(" | ".join([self._count(), *self._parts()]), flush=True)

    def _start_live(self) -> "Live | None":
        if not sys.stdout.isatty():
            return None
        from rich.console import Console
        from rich.live import Live

        console = Console(highlight=False)
        if not console.is_interactive:
            return None
        live = Live(
            console=console,
            get_renderable=self._render,
            refresh_per_second=2,
            redirect_stderr=sys.stderr.isatty(),
        )
        live.start(refresh=True)
        console.show_cursor()  # or a killed run would leave it hidden
        return live

    def _render(self) -> "RenderableType":
        from rich.console import Group
        from rich.progress_bar import ProgressBar
        from rich.table import Table
        from rich.text import Text

        line = Table.grid(padding=(0, 1))
        bar = ProgressBar(self._budget, self._step, width=36, complete_style="green")
        line.add_row(bar, Text(self._count(), "bold"))
        return Group(line, Text(" · ", "dim").join(Text(part, "not dim") for part in self._parts()))
