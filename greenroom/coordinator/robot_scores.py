"""The scores of snapshots on attached robots: `robot_eval`."""

import logging
from collections import Counter, defaultdict
from typing import Any

from actors.robot.chunks import NO_VERSION
from actors.robot.harvest import outcome_of
from evaluators.score import Score
from greenroom.tracking.tracker import Tracker
from replay.episode import Episode
from replay.rollout import Outcome

log = logging.getLogger(__name__)


class RobotScores:
    def __init__(self, round_episodes: int, tracker: Tracker) -> None:
        self._round_episodes, self._tracker = round_episodes, tracker
        self.steps: dict[int, int] = {}  # at which each version was published
        self._outcomes: defaultdict[int, list[Outcome]] = defaultdict(list)  # by version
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
        outcomes.append(outcome_of(episode, "evaluate"))
        if len(outcomes) % max(self._round_episodes, 1) == 0:
            self._tracker.log(self.steps[version], Score(outcomes).metrics("robot_eval"))
            log.info("On the robot, at step %d: %s.", self.steps[version], Score(outcomes))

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
