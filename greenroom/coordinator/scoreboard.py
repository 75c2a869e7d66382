"""What comes of evaluation: when it is due, the logs, the best policy and early stopping."""

from collections.abc import Sequence
from dataclasses import replace

from greenroom.checkpoints.run_state import Candidate
from greenroom.checkpoints.store import CheckpointStore
from greenroom.config.schema import Config
from greenroom.coordinator.evaluation import Evaluation, Scored
from greenroom.tracking.tracker import Tracker
from policies.snapshot import Snapshot
from robots.errors import InputError

# With a target no snapshot may be skipped, so training waits rather than let them pile up.
_MOST_PENDING = 8


def crossed(before: int, after: int, every: int | None) -> bool:
    """Whether a multiple of `every` lies in (before, after]."""
    return bool(every and after // every > before // every)


class Scoreboard:
    def __init__(
        self,
        config: Config,
        evaluation: Evaluation,
        tracker: Tracker,
        store: CheckpointStore,
        candidates: Sequence[Candidate],
    ) -> None:
        """`candidates` are those of the checkpoint that the run goes on from."""
        self.latest: Scored | None = None
        self.reached_target = False  # by `latest`, and nothing is scored after it
        self._config, self._settings = config, config.eval
        self._evaluation, self._tracker, self._store = evaluation, tracker, store
        self.best = self._saved = store.load_best()
        for candidate in candidates:
            if candidate.score is None:
                evaluation.offer(candidate, self._films_last(candidate.step))
            else:
                self._rank(candidate)

    @property
    def candidates(self) -> list[Candidate]:
        unsaved = [self.best] if self.best and self.best is not self._saved else []
        return unsaved + self._evaluation.pending

    @property
    def idle(self) -> bool:
        return self.reached_target or not self._evaluation.pending

    @property
    def full(self) -> bool:
        return len(self._evaluation.pending) >= _MOST_PENDING

    def advance(self, before: int, step: int, snapshot: Snapshot) -> None:
        """Training has gone from `before` to `step`."""
        video = crossed(before, step, self._settings.video_every) or self._films_last(step)
        if video or crossed(before, step, self._settings.every) or step >= self._config.budget:
            self.offer(step, snapshot, video)

    def offer(self, step: int, snapshot: Snapshot, video: bool = False) -> None:
        """Have a snapshot scored, unless it is already."""
        known = [*self._evaluation.pending, *([self.latest.candidate] if self.latest else [])]
        if step not in (candidate.step for candidate in known):
            self._evaluation.offer(Candidate(step, snapshot), video)

    def poll(self) -> None:
        while not self.reached_target and (scored := self._evaluation.poll()):
            self._record(scored)

    def save_best(self) -> None:
        if self.best and self.best is not self._saved:
            self._store.save_best(self.best)
            self._saved = self.best

    def _films_last(self, step: int) -> bool:
        return self._settings.video and step >= self._config.budget

    def _record(self, scored: Scored) -> None:
        step, settings = scored.candidate.step, self._settings
        self.latest = scored
        skipped = {"eval/skipped_rounds": self._evaluation.skipped}
        self._tracker.log(step, scored.score.metrics("eval") | skipped)
        if scored.video:
            path = self._config.run_dir / "videos" / f"step_{step:012d}.mp4"
            path.parent.mkdir(exist_ok=True)
            path.write_bytes(scored.video)
            self._tracker.log_video(step, path)
        value = getattr(scored.score, settings.metric)
        if value is None:
            raise InputError(
                "eval.metric=success_rate, but the task never says what success is. Have it put "
                "is_success in its info, or use return_mean."
            )
        self._rank(replace(scored.candidate, score=value))
        self.reached_target = settings.target is not None and value >= settings.target

    def _rank(self, candidate: Candidate) -> None:
        """Of equals the later wins. One that comes too soon after a save is kept for later."""
        if self.best is None or (candidate.score, candidate.step) > (
            self.best.score,
            self.best.step,
        ):
            self.best = candidate
        gap = self._config.checkpoint.best_gap
        if not (self._store.busy or (self._saved and candidate.step - self._saved.step < gap)):
            self.save_best()
