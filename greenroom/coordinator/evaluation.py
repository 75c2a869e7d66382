"""Evaluation during training: when it is due, who plays it, the best policy and early stopping."""

import logging
import math
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from evaluators.evaluator import BlockResult, EvaluationPlan, Evaluator, video_of
from evaluators.score import Score
from greenroom.checkpoints.run_state import Candidate
from greenroom.checkpoints.store import CheckpointStore
from greenroom.cluster.interface import Call, Cluster, Worker, WorkerLost, WorkerRole, WorkerSpec
from greenroom.cluster.pool import Pool, RetryCounter
from greenroom.config.schema import Config
from greenroom.coordinator.callbacks import CallbackList
from greenroom.tracking.tracker import Tracker
from policies.snapshot import Snapshot
from robots.errors import InputError, RunError
from robots.metrics import logged_name

log = logging.getLogger(__name__)

# Where no snapshot may be skipped, training waits rather than let them pile up.
_MOST_PENDING = 8


def crossed(before: int, after: int, every: int | None) -> bool:
    """Whether a multiple of `every` lies in (before, after]."""
    return bool(every and after // every > before // every)


@dataclass(frozen=True)
class EvaluationResult:
    candidate: Candidate
    score: Score


class Evaluation:
    """Scores snapshots one at a time and in order, logs their scores and keeps the best.

    With no `plan`, nothing is ever scored.
    """

    def __init__(
        self,
        config: Config,
        plan: EvaluationPlan | None,
        cluster: Cluster,
        tracker: Tracker,
        store: CheckpointStore,
        callbacks: CallbackList,
    ) -> None:
        self._config, self._settings = config, config.eval
        self._tracker, self._store, self._callbacks = tracker, store, callbacks
        # Where a score can end the run, timing must not decide which snapshots get one.
        self._may_skip = config.eval.target is None and not callbacks.listens("on_evaluation")
        self._evaluators = _Evaluators(config, plan, cluster) if plan else None
        self._sign = 1 if config.eval.better == "higher" else -1
        self._warned = False

    def restore(self, candidates: Sequence[Candidate]) -> None:
        """Begin, with the candidates of the checkpoint that the run goes on from."""
        self.latest: EvaluationResult | None = None
        self.ended_run = False  # at `latest`, and nothing is scored after it
        self.best = self._saved = self._store.load_best()
        self._queue: deque[tuple[Candidate, bool]] = deque()  # and whether to film each
        self._skipped, self._reached_target = 0, False
        if self._evaluators:
            self._evaluators.forget()
        for candidate in candidates:
            if candidate.score is None:
                self.offer(candidate.step, candidate.snapshot, self._films_last(candidate.step))
            else:
                self._rank(candidate)

    @property
    def candidates(self) -> list[Candidate]:
        """What a checkpoint has to keep: an unsaved best, and those yet to be scored."""
        unsaved = [self.best] if self.best and self.best is not self._saved else []
        return unsaved + [candidate for candidate, _ in self._queue]

    @property
    def idle(self) -> bool:
        return self.ended_run or not self._queue

    @property
    def full(self) -> bool:
        return len(self._queue) >= _MOST_PENDING

    def advance(self, before: int, step: int, snapshot: Snapshot) -> None:
        """Training has gone from `before` to `step`."""
        video = crossed(before, step, self._settings.video_every) or self._films_last(step)
        if video or crossed(before, step, self._settings.every) or step >= self._config.budget:
            self.offer(step, snapshot, video)

    def offer(self, step: int, snapshot: Snapshot, video: bool = False) -> None:
        """Have a snapshot scored, unless it is already."""
        known = [candidate.step for candidate, _ in self._queue]
        if not self._evaluators or step in [*known, self.latest and self.latest.candidate.step]:
            return
        if self._may_skip and len(self._queue) > 1:  # the waiting one gives way
            video |= self._queue.pop()[1]
            self._skipped += 1
        self._queue.append((Candidate(step, snapshot), video))

    def poll(self) -> None:
        """Evaluators start only when they are first needed."""
        while self._evaluators and not self.idle:
            if not (played := self._evaluators.play(*self._queue[0])):
                return
            self._record(self._queue.popleft()[0], played)

    def save_best(self) -> None:
        if self.best and self.best is not self._saved:
            self._store.save_best(self.best)
            self._saved = self.best

    def summary(self) -> dict[str, Any]:
        """Entries for `summary.json`."""
        missed = self._settings.target is not None and not self._reached_target
        summary: dict[str, Any] = {"status": "failed" if missed else "success"}
        if self.latest:
            summary["eval"] = self.latest.score.to_json()
            log.info("Final policy: %s.", self.latest.score)
        if self.best:
            summary["best"] = {"step": self.best.step, "score": self.best.score}
        return summary

    def _films_last(self, step: int) -> bool:
        return self._settings.video and step >= self._config.budget

    def _record(self, candidate: Candidate, played: list[BlockResult]) -> None:
        step, settings = candidate.step, self._settings
        score = Score([outcome for block in played for outcome in block.outcomes])
        self.latest = EvaluationResult(candidate, score)
        metrics = score.metrics("eval") | {"eval/skipped_rounds": self._skipped}
        self._tracker.log(step, metrics)
        video, video_error = video_of(played)
        if video:
            path = self._config.run_dir / "videos" / f"step_{step:012d}.mp4"
            path.parent.mkdir(exist_ok=True)
            path.write_bytes(video)
            self._tracker.log_video(step, path)
        elif video_error and not self._warned:
            self._warned = True
            log.warning("No video: %s", video_error)
        name = logged_name("eval", settings.metric)
        if name == "eval/success_rate" and name not in metrics:
            raise InputError(
                "eval.metric=success_rate, but the task never says what success is. Have it put "
                "is_success in its info, or use return_mean."
            )
        if math.isfinite(value := metrics.get(name, math.nan)):
            self._rank(replace(candidate, score=value))
        else:
            log.warning("Step %d is not ranked: its episodes gave no finite %s.", step, name)
        self.ended_run = self._callbacks.on_evaluation(step, candidate.snapshot, metrics)
        if settings.target is not None and self._sign * value >= self._sign * settings.target:
            self.ended_run = self._reached_target = True
            log.info("Reached eval.target at step %d, which is the run's result.", step)

    def _rank(self, candidate: Candidate) -> None:
        """Of equals the later wins. One that comes too soon after a save is kept for later."""
        best, gap = self.best, self._config.checkpoint.best_gap
        if best is None or self._merit(candidate) > self._merit(best):
            self.best = candidate
        if not (self._store.busy or (self._saved and candidate.step - self._saved.step < gap)):
            self.save_best()

    def _merit(self, candidate: Candidate) -> tuple[float, int]:
        assert candidate.score is not None
        return self._sign * candidate.score, candidate.step


class _Evaluators:
    """Spreads one snapshot's blocks of episodes over whichever evaluators there are."""

    def __init__(self, config: Config, plan: EvaluationPlan, cluster: Cluster) -> None:
        self._blocks, retries = plan.blocks(), config.faults.retries
        spec = WorkerSpec(WorkerRole.EVALUATOR, partial(Evaluator, plan), plan.device)
        self._pool = Pool(cluster, spec, config.eval.actors, len(self._blocks), retries)
        self._retries = RetryCounter(retries)
        self.forget()

    def forget(self) -> None:
        self._jobs: dict[Worker, tuple[range, Call[BlockResult]]] = {}
        self._played: dict[range, BlockResult] = {}

    def play(self, candidate: Candidate, video: bool) -> list[BlockResult] | None:
        """Call it until it gives every block's result."""
        for evaluator in [e for e, (_, call) in self._jobs.items() if call.done]:
            block, call = self._jobs.pop(evaluator)
            try:
                self._played[block] = call.result()
                self._retries.clear(block)
            except WorkerLost as error:
                self._retries.add(block, error)
            except RunError as error:
                raise error.at(f"{evaluator.name}, scoring step {candidate.step}") from None
        if len(self._played) == len(self._blocks):
            return [self._played.pop(block) for block in self._blocks]
        self._pool.tend(busy=self._jobs)
        begun = self._played.keys() | {block for block, _ in self._jobs.values()}
        idle = [evaluator for evaluator in self._pool.ready if evaluator not in self._jobs]
        left = [block for block in self._blocks if block not in begun]
        for evaluator, block in zip(idle, left, strict=False):
            snapshot = self._pool.to_send(candidate.snapshot, evaluator)
            patience = self._retries.patience(block)
            call = evaluator.call(Evaluator.play, snapshot, block, video, patience=patience)
            self._jobs[evaluator] = block, call
        return None
