"""The coordinator's side of attached robots: their episodes, their scores and their figures."""

import logging
import time
from collections.abc import Callable, Sequence

import numpy as np

from actors.link.feature import Delivery
from actors.robot.actor import News
from actors.robot.harvest import outcome_of, rollout_of
from actors.robot.intake import Intake
from greenroom.config.schema import Config
from greenroom.coordinator.robot_scores import RobotScores
from greenroom.tracking.tracker import Tracker
from policies.snapshot import Snapshot
from robots.spec import RobotSpec

log = logging.getLogger(__name__)

EPISODES_FOLDER = "robot_episodes"
_POLL_SECONDS = 0.1


class AttachedRobots:
    def __init__(
        self,
        config: Config,
        spec: RobotSpec,
        tracker: Tracker,
        ask: Callable[[Sequence[str], Snapshot | None], News],
    ) -> None:
        """`ask` calls `RobotActor.news`."""
        self._config, self._spec, self._ask = config, spec, ask
        self._intake = Intake(config.run_dir / EPISODES_FOLDER, spec)
        self.scores = RobotScores(config.eval.robot_episodes, tracker)
        self._news = News([], {}, 0, 0)
        self._final: Snapshot | None = None
        self._next_poll = 0.0
        self._used = self._dropped = 0
        self._last: tuple[int, Delivery] | None = None

    def rewind(self, step: int) -> None:
        self._intake.rewind(step)
        self.scores.forget_after(step)
        self._last = self._final = None

    def poll(self) -> None:
        if time.monotonic() < self._next_poll:
            return
        self._news = self._ask([], self._final)
        while arrivals := self._news.arrivals:
            for arrival in arrivals:
                if self._intake.add(arrival) and arrival.role == "evaluate":
                    self.scores.add(arrival.episode)
            self._news = self._ask([arrival.episode.id for arrival in arrivals], self._final)
        self._next_poll = time.monotonic() + _POLL_SECONDS

    def waiting_steps(self) -> int:
        self.poll()
        return sum(len(arrival.episode) for arrival in self._intake.waiting)

    def take(self, step: int, oldest_version: int | None) -> Delivery:
        """For the round that begins at `step`. A policy's steps that are too old are counted."""
        self.poll()
        if self._last and self._last[0] == step and self._last[1].rollouts:
            return self._last[1]  # that round is being made again
        rollouts, outcomes = [], []
        for arrival in self._intake.take(step):
            rollout = rollout_of(arrival.episode, self._spec, self._config.tasks.trained)
            usable = np.full(rollout.rewards.shape, not self._config.offline)
            if oldest_version is not None:
                usable &= rollout.interventions | (rollout.versions >= oldest_version)
                usable &= arrival.role == "collect"
            if usable.any():
                rollouts.append(rollout if usable.all() else rollout.keeping(usable))
            if arrival.role == "collect":
                self._used += int(usable.sum())
                self._dropped += int((~usable).sum())
                if not arrival.episode.interrupted:
                    outcomes.append(outcome_of(arrival.episode, arrival.role))
        self._last = step, Delivery(rollouts, outcomes, self.metrics())
        return self._last[1]

    def metrics(self) -> dict[str, float]:
        if not (tallies := self._news.tallies.values()):
            return {}
        periods, steps = max(self._periods(), 1), max(sum(tally.steps for tally in tallies), 1)
        return {
            "robot/attached": self._news.attached,
            "robot/episodes": sum(tally.episodes for tally in tallies),
            "robot/freezes": sum(tally.freezes for tally in tallies),
            "robot/late_step_share": sum(tally.late for tally in tallies) / periods,
            "robot/intervention_rate": sum(tally.interventions for tally in tallies) / periods,
            "robot/changed_goal_share": sum(tally.changed_goals for tally in tallies) / steps,
            "robot/used_steps": self._used,
            "robot/dropped_steps": self._dropped,
        }

    def score_final(self, final: Snapshot, expected: bool, wait: Callable[[], None]) -> None:
        """Have robots score it for as long as any makes progress, or one is still `expected`."""
        wanted = self._config.eval.robot_episodes
        self._final, self._next_poll = final if wanted else None, 0
        self.poll()
        if wanted and (expected or self._news.scorers):
            log.info("The final policy plays %d episodes on the robot.", wanted)
        periods, last_progress = self._periods(), time.monotonic()
        while self.scores.count(final.version) < wanted and (expected or self._news.scorers):
            if self._periods() != periods:
                periods, last_progress = self._periods(), time.monotonic()
            elif time.monotonic() - last_progress > self._config.faults.stalled_seconds:
                log.warning("No robot is moving (faults.stalled_seconds), so the run ends.")
                return
            wait()
            self.poll()

    def _periods(self) -> int:
        return sum(tally.periods for tally in self._news.tallies.values())
