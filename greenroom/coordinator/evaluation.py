"""Has snapshots scored, one at a time and in order, on whichever evaluators there are."""

import logging
from collections import deque
from dataclasses import dataclass

from evaluators.evaluator import Played
from evaluators.score import Score
from greenroom.checkpoints.run_state import Candidate
from greenroom.cluster.interface import Call, Worker, WorkerLost
from greenroom.cluster.pool import Pool
from greenroom.cluster.retries import Strikes
from robots.errors import RunError

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Scored:
    candidate: Candidate
    score: Score
    video: bytes | None


class Evaluation:
    def __init__(self, pool: Pool, strikes: Strikes, blocks: list[range], skips: bool) -> None:
        """With `skips`, a snapshot that is still waiting gives way to a newer one."""
        self.skipped = 0
        self._pool, self._strikes, self._blocks, self._skips = pool, strikes, blocks, skips
        self._queue: deque[tuple[Candidate, bool]] = deque()  # the first is being scored
        self._jobs: dict[Worker, tuple[int, Call]] = {}
        self._played: dict[int, Played] = {}  # by block
        self._warned = False

    @property
    def pending(self) -> list[Candidate]:
        return [candidate for candidate, _ in self._queue]

    def offer(self, candidate: Candidate, video: bool) -> None:
        if self._skips and len(self._queue) > 1:
            video |= self._queue.pop()[1]
            self.skipped += 1
        self._queue.append((candidate, video))

    def poll(self) -> Scored | None:
        if not self._queue:  # so evaluators start only when first needed
            return None
        for evaluator, (block, call) in list(self._jobs.items()):
            if call.done:
                del self._jobs[evaluator]
                self._receive(evaluator, block, call)
        if len(self._played) == len(self._blocks):
            return self._finish()
        self._pool.tend(busy=self._jobs)
        candidate, video = self._queue[0]
        begun = self._played.keys() | {block for block, _ in self._jobs.values()}
        idle = [evaluator for evaluator in self._pool.ready if evaluator not in self._jobs]
        left = [block for block in range(len(self._blocks)) if block not in begun]
        for evaluator, block in zip(idle, left, strict=False):
            arguments = (candidate.snapshot, self._blocks[block], video and block == 0)
            patience = self._strikes.patience(("block", block))
            self._jobs[evaluator] = block, evaluator.call("play", *arguments, patience=patience)
        return None

    def _receive(self, evaluator: Worker, block: int, call: Call) -> None:
        try:
            self._played[block] = call.result()
        except WorkerLost as error:
            self._strikes.add(("block", block), error)
        except RunError as error:
            raise error.at(f"{evaluator.name}, scoring step {self._queue[0][0].step}") from None
        else:
            self._strikes.clear(("block", block))

    def _finish(self) -> Scored:
        played = [self._played.pop(block) for block in range(len(self._blocks))]
        if played[0].video_error and not self._warned:
            self._warned = True
            log.warning("No video: %s", played[0].video_error)
        score = Score([outcome for block in played for outcome in block.outcomes])
        return Scored(self._queue.popleft()[0], score, played[0].video)
