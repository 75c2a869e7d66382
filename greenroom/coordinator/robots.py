"""Experience from attached robots, and the scores that they give snapshots."""

import logging
import time
from collections import Counter, defaultdict
from collections.abc import Callable
from typing import Any

import numpy as np

from actors.robot.actor import RobotActor, RobotReport
from actors.robot.chunks import NO_VERSION
from actors.robot.rollouts import outcome_of, rollout_of
from actors.robot.uploads import EPISODES_FOLDER, EpisodeStore
from evaluators.score import Score
from greenroom.checkpoints.run_state import RunState
from greenroom.config.schema import Config
from greenroom.coordinator.link import LinkClients
from greenroom.coordinator.source import ExperienceSource, Publication, RoundData
from greenroom.coordinator.virtual_rig import VirtualRig
from greenroom.tracking.tracker import Tracker
from policies.snapshot import Snapshot
from replay.episode import Episode
from replay.queue import RolloutRef
from replay.rollout import Outcome
from robots.spec import RobotSpec

log = logging.getLogger(__name__)


_POLL_SECONDS = 0.1


class AttachedRobots(ExperienceSource):
    def __init__(
        self, config: Config, spec: RobotSpec, tracker: Tracker, link: LinkClients
    ) -> None:
        self._config, self._spec, self._tracker, self._link = config, spec, tracker, link
        self._rig: VirtualRig | None = None
        self._store = EpisodeStore(config.run_dir / EPISODES_FOLDER, spec)
        self.scores = RobotScores(config.eval.robot_episodes, tracker)
        self._report = RobotReport([], {}, 0, 0)
        self._final: Snapshot | None = None
        self._next_poll = 0.0
        self._step = self._used = self._dropped = 0
        self._last: tuple[int, RoundData] | None = None

    def restore(self, state: RunState | None) -> None:
        self._store.rewind(step := state.step if state else 0)
        self.scores.forget_after(step)
        self._last = self._final = None

    def publish(self, publication: Publication) -> None:
        self.scores.steps[publication.latest.version] = self._step = publication.step
        if (words := self._config.virtual_arm) is not None and not self._rig:
            linked = [f"link.address={self._link.address}", "rejoin=true"]
            self._rig = VirtualRig(self._config.run_dir / "virtual_arm", [*linked, *words])

    def poll(self) -> None:
        """Store the episodes that have arrived, and only then acknowledge them."""
        if time.monotonic() < self._next_poll:
            return
        if self._rig:
            self._rig.tend()
            if self._final:
                self._rig.send_operator_away()
        self._report = self._link.ask(RobotActor.report, (), self._final)
        while uploads := self._report.uploads:
            for upload in uploads:
                is_new = self._store.add(upload)
                if upload.role == "evaluate":
                    (self.scores.add if is_new else self.scores.relabel)(upload.episode)
            stored = [upload.episode.id for upload in uploads]
            self._report = self._link.ask(RobotActor.report, stored, self._final)
        self._next_poll = time.monotonic() + _POLL_SECONDS

    def waiting_steps(self) -> int:
        self.poll()
        return sum(len(upload.episode) for upload in self._store.waiting)

    def take(self, step: int, oldest_version: int | None) -> RoundData:
        self.poll()
        if self._last and self._last[0] == step and self._last[1].rollouts:
            return self._last[1]  # that round is being made again
        rollouts, outcomes = [], []
        for upload in self._store.take(step):
            episode = upload.episode
            if self._config.data.as_requested and episode.interventions is not None:
                episode = episode.as_requested(episode.interventions)
            rollout = rollout_of(episode, self._spec, self._config.tasks.trained)
            usable = np.full(rollout.rewards.shape, not self._config.offline)
            if oldest_version is not None:
                usable &= rollout.interventions | (rollout.versions >= oldest_version)
                usable &= upload.role == "collect"
            if usable.any():
                rollouts.append(rollout if usable.all() else rollout.keeping(usable))
            if upload.role == "collect":
                self._used += int(usable.sum())
                self._dropped += int((~usable).sum())
                if not upload.episode.interrupted:
                    outcomes.append(outcome_of(upload.episode, upload.role))
        self._last = step, RoundData([*map(RolloutRef.of, rollouts)], outcomes, self.metrics())
        return self._last[1]

    def metrics(self) -> dict[str, float]:
        if not (tallies := self._report.tallies.values()):
            return {}
        periods, steps = max(self._periods(), 1), max(sum(tally.steps for tally in tallies), 1)
        return {
            "robot/attached": self._report.attached,
            "robot/episodes": sum(tally.episodes for tally in tallies),
            "robot/freezes": sum(tally.freezes for tally in tallies),
            "robot/late_step_share": sum(tally.late for tally in tallies) / periods,
            "robot/intervention_rate": sum(tally.interventions for tally in tallies) / periods,
            "robot/changed_goal_share": sum(tally.changed_goals for tally in tallies) / steps,
            "robot/used_steps": self._used,
            "robot/dropped_steps": self._dropped,
        }

    def conclude(self, final: Snapshot, wait: Callable[[], None]) -> dict[str, Any]:
        self._score_final(final, wait)
        if metrics := self.metrics():
            self._tracker.log(self.scores.steps.get(final.version, self._step), metrics)
        summary = self.scores.summary(final.version)
        return {"robot_eval": summary} if summary else {}

    def close(self, finished: bool) -> None:
        if self._rig:
            self._rig.close(patiently=finished)

    def _score_final(self, final: Snapshot, wait: Callable[[], None]) -> None:
        """Robots score it for as long as any makes progress, or a virtual arm is still expected."""
        wanted, expected = self._config.eval.robot_episodes, self._rig is not None
        self._final, self._next_poll = final.without_frozen() if wanted else None, 0
        self.poll()
        if wanted and (expected or self._report.scorers):
            log.info("The final policy plays %d episodes on the robot.", wanted)
        periods, last_progress = self._periods(), time.monotonic()
        while self.scores.count(final.version) < wanted and (expected or self._report.scorers):
            if self._periods() != periods:
                periods, last_progress = self._periods(), time.monotonic()
            elif time.monotonic() - last_progress > self._config.faults.stalled_seconds:
                log.warning("No robot is moving (faults.stalled_seconds), so the run ends.")
                return
            wait()
            self.poll()

    def _periods(self) -> int:
        return sum(tally.periods for tally in self._report.tallies.values())


class RobotScores:
    """The episodes that robots played with each snapshot, which become `robot_eval`."""

    def __init__(self, round_episodes: int, tracker: Tracker) -> None:
        self._round_episodes, self._tracker = round_episodes, tracker
        self.steps: dict[int, int] = {}  # at which each version was published
        self._outcomes: defaultdict[int, list[Outcome]] = defaultdict(list)  # by version
        self._places: dict[str, tuple[list[Outcome], int]] = {}  # in those, by episode
        self._interrupted: Counter[int] = Counter()

    def add(self, episode: Episode) -> None:
        assert episode.versions is not None
        if (version := int(episode.versions.max())) == NO_VERSION:  # a person drove all of it
            version = self._in_play()
        if version not in self.steps:  # a snapshot from before a resume
            return
        if episode.interrupted:
            self._interrupted[version] += 1
            return
        outcomes = self._outcomes[version]
        self._places[episode.id] = outcomes, len(outcomes)
        outcomes.append(outcome_of(episode, "evaluate"))
        if len(outcomes) % max(self._round_episodes, 1) == 0:
            self._tracker.log(self.steps[version], Score(outcomes).metrics("robot_eval"))
            log.info("On the robot, at step %d: %s.", self.steps[version], Score(outcomes))

    def relabel(self, episode: Episode) -> None:
        """It has come again, perhaps with another label. What has been logged stays."""
        if episode.id in self._places:
            outcomes, index = self._places[episode.id]
            outcomes[index] = outcome_of(episode, "evaluate")

    def count(self, version: int) -> int:
        return len(self._outcomes.get(version, ()))

    def forget_after(self, step: int) -> None:
        """Those version numbers will be given to other weights."""
        for version in [version for version, at in self.steps.items() if at > step]:
            del self.steps[version], self._interrupted[version]
            self._outcomes.pop(version, None)

    def summary(self, final: int) -> dict[str, Any] | None:
        """The score of version `final`, or failing that of the newest that has one."""
        if not self._outcomes:
            return None
        version = final if final in self._outcomes else max(self._outcomes)
        facts = {"step": self.steps[version], "interrupted": self._interrupted[version]}
        return Score(self._outcomes[version]).to_json() | facts

    def _in_play(self) -> int:
        """The newest version whose round of episodes is open, or else the newest of all."""
        per_round = max(self._round_episodes, 1)
        unfinished = [version for version in self._outcomes if self.count(version) % per_round]
        return max(unfinished or self.steps, default=NO_VERSION)
