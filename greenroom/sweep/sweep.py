"""The loop of a sweep: fill the free slots, watch the scores, and end with a table."""

import logging
import time
from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

import yaml

from greenroom.checkpoints.run_folder import CONFIG, is_finished, is_run
from greenroom.cluster.interruption import Interruption
from greenroom.cluster.opening import shared_ray
from greenroom.cluster.slot import Slot
from greenroom.config.overrides import key_of, text_word
from greenroom.config.schema import Config
from greenroom.sweep.folder import SweepFolder, SweptRun, differing_keys, label
from greenroom.sweep.jobs import InProcessJob, Job, ProcessJob
from greenroom.sweep.space import Space, merged
from greenroom.sweep.table import table
from robots.terminal import argument, say

log = logging.getLogger(__name__)

_POLL_SECONDS = 0.25
_WATCHING_SHARE = 0.05  # of a core, at most: a long run's log takes a while to read
_MOST_FAILURES = 3  # in a row, and for each slot: by then the cause is hardly the runs' own


class Sweep:
    def __init__(self, folder: SweepFolder, config: Config) -> None:
        self._folder, self._record, self._config = folder, folder.record, config
        self._settings, self._space = config.sweep, Space(folder.record.words)
        self._keys = self._space.swept_keys | differing_keys(self._record.runs)
        self._jobs: dict[int, tuple[int, Job]] = {}  # with its run's number, by slot
        self._errors: list[Exception] = []
        self._failures = 0  # in a row
        self._due = deque(n for n, run in enumerate(self._record.runs) if self._is_due(run))
        self._study = None
        if self._settings.search != "grid" or self._settings.stop_early:
            from greenroom.sweep.study import Study  # Optuna is an extra

            self._study = Study(self._space, self._settings, config.eval, len(self._record.runs))
            for number, run in enumerate(self._record.runs):
                self._study.add(number, run.words)
                if number not in self._due:
                    self._study.end(number, self._scores(run), not run.stopped_early, True)

    def run(self) -> None:
        """A run that fails does not stop the others. The first such error is raised at the end."""
        log.info("Sweep folder: %s", self._folder.path)
        resume = argument("resume", self._folder.path)
        try:
            self._carry_out()
        except KeyboardInterrupt:
            log.info("The sweep is stopped. Go on with %s", resume)
            raise
        say(table(self._folder, self._config.eval))
        if self._errors:
            log.info("%d run(s) failed. To try them again: %s", len(self._errors), resume)
            raise self._errors[0]

    def _carry_out(self) -> None:
        apart = self._settings.parallel > 1 or bool(self._settings.stop_early)
        with ExitStack() as stack:
            interruption, address = Interruption(), None
            if apart:  # else the run under way hears the signal
                stack.enter_context(interruption)
                address = stack.enter_context(shared_ray(self._config))
            stack.callback(self._close_jobs)
            numbers, watching = self._numbers(), 0.0
            while True:
                for index in range(self._settings.parallel):
                    free = index not in self._jobs and not interruption.requested
                    if free and (number := next(numbers, None)) is not None:
                        slot = Slot(index, self._settings.parallel, address) if apart else None
                        self._jobs[index] = number, self._start(number, slot)
                if not self._jobs:
                    break
                time.sleep(apart * max(_POLL_SECONDS, watching / _WATCHING_SHARE))
                began = time.thread_time()
                for index in list(self._jobs):
                    self._watch(index, interruption.requested)
                watching = time.thread_time() - began
            if interruption.requested:
                raise KeyboardInterrupt

    def _close_jobs(self) -> None:
        for _, job in self._jobs.values():
            job.close()

    def _numbers(self) -> Iterator[int]:
        """A search chooses each run only when a slot is free, from all that is known by then."""
        runs = self._record.runs
        while self._failures < _MOST_FAILURES * self._settings.parallel:
            if self._due:
                yield self._due.popleft()
            elif self._study and len(runs) < (self._settings.runs or 0):
                runs.append(SweptRun(self._study.suggest(len(runs)), str(len(runs))))
                self._folder.save()
                yield len(runs) - 1
            else:
                return

    def _start(self, number: int, slot: Slot | None) -> Job:
        run, root = self._record.runs[number], self._folder.path
        name, path = label(run, self._keys), root / run.folder
        log.info("Run %d begins, with %d to come: %s", number, self._to_come(), name)
        if is_run(path):
            words = [text_word("resume", path), *self._record.changes]
        else:
            named = {"name": name, "group": root.name}
            own = [text_word("run_dir", path)] + [
                text_word(f"wandb.{key}", value)
                for key, value in named.items()
                if value and not getattr(self._config.wandb, key)
            ]
            words = merged(run.words, own)
        config_dirs = list(map(Path, self._record.config_dirs))
        if slot:
            return ProcessJob(words, config_dirs, slot, root / "logs" / f"{number}.log")
        return InProcessJob(words, config_dirs)

    def _watch(self, index: int, interrupted: bool) -> None:
        number, job = self._jobs[index]
        run, study = self._record.runs[number], self._study
        if not job.ended:
            if study and self._settings.stop_early and study.should_stop(number, self._scores(run)):
                run.stopped_early = True
                self._folder.save()
            if run.stopped_early or interrupted:
                job.stop()
            return
        error, finished = job.error, self._is_finished(run)
        self._jobs.pop(index)[1].close()
        if finished and run.stopped_early:  # the verdict came too late to save anything
            run.stopped_early = False
            self._folder.save()
        if study:
            study.end(number, self._scores(run), finished, run.stopped_early)
        self._failures = self._failures + 1 if error else 0
        if error:
            log.warning("Run %d failed: %s", number, error)
            self._errors.append(error)
        elif isinstance(job, ProcessJob):
            log.info("Run %d is %s.", number, "done" if finished else "stopped")

    def _to_come(self) -> int:
        return len(self._due) + max(0, (self._settings.runs or 0) - len(self._record.runs))

    def _scores(self, run: SweptRun) -> dict[int, float]:
        return self._folder.scores(run, self._config.eval.metric)

    def _is_finished(self, run: SweptRun) -> bool:
        return is_finished(self._folder.path / run.folder)

    def _is_due(self, run: SweptRun) -> bool:
        if run.stopped_early or not self._is_finished(run):
            return not run.stopped_early
        budgets = [word for word in self._record.changes if key_of(word).startswith("total_")]
        if not budgets:
            return False
        stored = yaml.safe_load((self._folder.path / run.folder / CONFIG).read_bytes())
        return any(
            stored[key] < getattr(self._config, key) for key in map(key_of, budgets) if stored[key]
        )
