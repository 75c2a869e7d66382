"""Experience from link clients, and the server that they share with attached robots."""

import logging
import os
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial

from actors.robot.actor import RobotActor, RobotPlan
from actors.robot.card import PolicyCard
from greenroom.checkpoints.store import CheckpointStore
from greenroom.cluster.interface import Cluster, Finish, Worker, WorkerLost, WorkerRole, WorkerSpec
from greenroom.cluster.pool import RetryCounter
from greenroom.config.schema import Config
from greenroom.coordinator.source import ExperienceSource, Publication, RoundData
from greenroom_link.address import KEY_VARIABLE
from policies.snapshot import Snapshot
from replay.queue import RolloutRef
from robots.errors import RunError
from robots.spec import RobotSpec
from robots.units import with_joint_units

log = logging.getLogger(__name__)


class LinkClients(ExperienceSource):
    """A server that is lost comes back on the same port, where clients find it again."""

    def __init__(
        self,
        config: Config,
        spec: RobotSpec,
        store: CheckpointStore,
        cluster: Cluster,
        finish: Finish,
    ) -> None:
        self.address = ""  # known after the first `publish`, which starts the server
        self._config, self._spec, self._store = config, spec, store
        self._cluster, self._finish, self._settings = cluster, finish, config.link
        self._retries = RetryCounter(config.faults.retries)
        self._server: Worker[RobotActor] | None = None
        self._best: Snapshot | None = None  # that the server has

    def publish(self, publication: Publication) -> None:
        self._latest, best = publication.latest, publication.best
        if not self.address:
            self.address = self.ask(RobotActor.address)
            self._settings = replace(self._settings, port=int(self.address.rpartition(":")[2]))
            commands = "\n    ".join(self.ask(RobotActor.instructions))
            log.info("The link is listening on %s. Connect with:\n    %s", self.address, commands)
        self.ask(RobotActor.publish, self._latest.without_frozen(), False)
        if best is not None and best is not self._best:
            self._best = best
            self.ask(RobotActor.publish, best.without_frozen(), True)

    def waiting_steps(self) -> int:
        return self.ask(RobotActor.waiting_steps)

    def take(self, step: int, oldest_version: int | None) -> RoundData:
        taken = self.ask(RobotActor.take, oldest_version)
        return RoundData([*map(RolloutRef.of, taken.rollouts)], taken.outcomes, taken.metrics)

    def close(self, finished: bool) -> None:
        """Unless the run is `finished`, clients go on dialling, and join it when it is resumed."""
        if self._server and self.address:
            call = self._server.call(RobotActor.close, finished)
            while not call.done:
                self._cluster.wait(0.1)
            with suppress(WorkerLost):
                call.result()

    def ask[*A, R](self, method: Callable[[RobotActor, *A], R], *arguments: *A) -> R:
        """Call the server and wait for its answer. It is started as often as that takes."""
        while True:
            server = self._server = self._server or self._spawn()
            try:
                self._finish(server.started)
                answer = self._finish(server.call(method, *arguments))
            except WorkerLost as error:
                self._retries.add("link", error)
                log.warning("%s. It is started again.", error)
                self._server = self._best = None
            else:
                self._retries.clear("link")
                return answer

    def _spawn(self) -> Worker[RobotActor]:
        config, origin = self._config, self._store.origin
        tasks, episodes, device = config.tasks, config.eval.robot_episodes, config.actors.device
        card = PolicyCard.of(self._latest, origin.config, origin.start, origin.device)
        # The run's robot may state units that a policy from elsewhere is not known to be in.
        spec = with_joint_units(self._spec, card.spec.action.units)
        build = partial(
            RobotActor,
            RobotPlan(origin.run_id, config.seed, tasks.trained, tasks.evaluated, episodes, device),
            replace(card, spec=spec, runs_on=device),
            self._settings,
            os.environ.get(KEY_VARIABLE),
            self._spec,
            tasks.trained,
            config.seed,
            self._latest,
            config.rollout.round_steps,
        )
        worker = WorkerSpec(WorkerRole.SERVICE, build, device)
        return self._cluster.spawn("the link server", worker, self._node())

    def _node(self) -> str | None:
        """Robots know its address, so one that has left is waited for, and no other will do."""
        if not (name := self._settings.node):
            return None
        deadline = time.monotonic() + (seconds := self._config.faults.start_seconds)
        while not (node := self._cluster.find_node(name)):
            if time.monotonic() > deadline:
                raise RunError(
                    f"link.node={name} has left the cluster, and has not come back in "
                    f"faults.start_seconds={seconds:g}. Resume once it has, or with another."
                )
            self._cluster.wait(1.0)
        return node
