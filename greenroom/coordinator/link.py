"""The coordinator's side of the link: snapshots out to clients and robots, their steps back."""

import logging
import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

from actors.link.feature import Delivery
from actors.robot.actor import RobotActor
from actors.robot.seat import RobotPlan
from greenroom.attach.cards import card_of
from greenroom.checkpoints.loading import Origin
from greenroom.cluster.interface import Call, Cluster, Role, Spawn, WorkerLost
from greenroom.cluster.retries import Strikes
from greenroom.config.schema import Config
from greenroom.coordinator.robots import AttachedRobots
from greenroom.coordinator.virtual_rig import VirtualRig
from greenroom.tracking.tracker import Tracker
from greenroom_link.address import KEY_VARIABLE
from policies.snapshot import Snapshot
from robots.spec import RobotSpec
from robots.units import with_joint_units

log = logging.getLogger(__name__)


class LinkFeed:
    """A server that is lost comes back on the same port, where clients find it again."""

    def __init__(
        self,
        config: Config,
        spec: RobotSpec,
        cluster: Cluster,
        finish: Callable[[Call], Any],
        snapshot: Snapshot,
        tracker: Tracker,
        origin: Origin,
    ) -> None:
        """`finish` waits for a call's result while the rest of the run goes on."""
        self._config, self._spec, self._cluster, self._finish = config, spec, cluster, finish
        self._settings, self._tracker = config.link, tracker
        self.robots = AttachedRobots(config, spec, tracker, partial(self._ask, "news"))
        self._strikes = Strikes(config.faults.retries)
        self._latest, self._step, self._origin = snapshot, 0, origin
        self._best: Snapshot | None = None
        self._start()
        self.address: str = self._ask("address")
        self._settings = replace(self._settings, port=int(self.address.rpartition(":")[2]))
        commands = "\n    ".join(self._ask("instructions"))
        log.info("The link is listening on %s. Connect with:\n    %s", self.address, commands)
        self._rig = None
        if config.virtual_arm is not None:
            self._rig = VirtualRig(config.run_dir / "virtual_arm", self.address, config.virtual_arm)

    def publish(self, snapshot: Snapshot, best: Snapshot | None, step: int) -> None:
        self._latest, self._step = snapshot, step
        self.robots.scores.steps[snapshot.version] = step
        self._ask("publish", snapshot)
        if best is not None and best is not self._best:
            self._best = best
            self._ask("publish", best, True)

    def has_a_round(self) -> bool:
        self._tend_rig()
        waiting = self._ask("waiting_steps") + self.robots.waiting_steps()
        return waiting >= self._config.rollout.round_steps

    def take(self) -> Delivery:
        config = self._config
        on_policy = all(table.sampler == "queue" for table in config.replay.tables.values())
        oldest = self._latest.version - config.learner.max_lag if on_policy else None
        self._tend_rig()
        return Delivery.joined([self._ask("take", oldest), self.robots.take(self._step, oldest)])

    def score_on_robots(self, final: Snapshot, wait: Callable[[], None]) -> dict[str, Any] | None:
        """The summary's `robot_eval`, once attached robots have played the final policy."""

        def tend_and_wait() -> None:
            self._tend_rig()
            wait()

        self.robots.score_final(final, self._rig is not None, tend_and_wait)
        if figures := self.robots.metrics():
            self._tracker.log(self.robots.scores.steps.get(final.version, self._step), figures)
        return self.robots.scores.summary(final.version)

    def close(self, finished: bool) -> None:
        """Unless the run is `finished`, clients go on dialling, and join it when it is resumed."""
        call = self._server.call("close", finished)
        while not call.done:
            self._cluster.wait(0.1)
        with suppress(WorkerLost):
            call.result()
        if self._rig:
            self._rig.close(patiently=finished)

    def _tend_rig(self) -> None:
        if self._rig:
            self._rig.tend()

    def _start(self) -> None:
        config = self._config
        tasks, episodes = config.tasks, config.eval.robot_episodes
        card = card_of(self._latest, self._origin)
        # The run's robot may state units that a policy from elsewhere is not known to be in.
        spec = with_joint_units(self._spec, card.spec.action.units)
        arguments = (
            RobotPlan(self._origin.run_id, config.seed, tasks.trained, tasks.evaluated, episodes),
            replace(card, spec=spec),
            self._settings,
            os.environ.get(KEY_VARIABLE),
            self._spec,
            config.tasks.trained,
            config.seed,
            self._latest,
            config.rollout.round_steps,
        )
        self._server = self._cluster.spawn(
            "the link server", Spawn(Role.SERVICE, RobotActor, arguments)
        )
        self._best = None

    def _ask(self, method: str, *arguments: Any) -> Any:
        while True:
            try:
                self._finish(self._server.started)
                answer = self._finish(self._server.call(method, *arguments))
            except WorkerLost as error:
                self._strikes.add("link", error)
                log.warning("%s. It is started again.", error)
                self._start()
            else:
                self._strikes.clear("link")
                return answer
