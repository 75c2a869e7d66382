"""The coordinator's side of the link: snapshots out to clients and robots, their steps back."""

import logging
import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any

from actors.link.feature import Delivery
from actors.link.server import LinkServer
from greenroom.cluster.interface import Call, Cluster, Role, Spawn, WorkerLost
from greenroom.cluster.strikes import Strikes
from greenroom.config.schema import Config
from greenroom_link.address import KEY_VARIABLE
from policies.snapshot import Snapshot
from robots.spec import RobotSpec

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
    ) -> None:
        """`finish` waits for a call's result while the rest of the run goes on."""
        self._config, self._spec, self._cluster, self._finish = config, spec, cluster, finish
        self._settings = config.link
        self._strikes = Strikes(config.faults.retries)
        self._latest = snapshot
        self._best: Snapshot | None = None
        self._start()
        self.address: str = self._ask("address")
        self._settings = replace(self._settings, port=int(self.address.rpartition(":")[2]))
        commands = "\n    ".join(self._ask("instructions"))
        log.info("The link is listening on %s. Connect with:\n    %s", self.address, commands)

    def publish(self, snapshot: Snapshot, best: Snapshot | None) -> None:
        self._latest = snapshot
        self._ask("publish", snapshot)
        if best is not None and best is not self._best:
            self._best = best
            self._ask("publish", best, True)

    def has_a_round(self) -> bool:
        return self._ask("waiting_steps") >= self._config.rollout.round_steps

    def take(self) -> Delivery:
        config = self._config
        on_policy = all(table.sampler == "queue" for table in config.replay.tables.values())
        return self._ask(
            "take", self._latest.version - config.learner.max_lag if on_policy else None
        )

    def close(self, finished: bool) -> None:
        """Unless the run is `finished`, clients go on dialling, and join it when it is resumed."""
        call = self._server.call("close", finished)
        while not call.done:
            self._cluster.wait(0.1)
        with suppress(WorkerLost):
            call.result()

    def _start(self) -> None:
        config = self._config
        arguments = (
            self._settings,
            os.environ.get(KEY_VARIABLE),
            self._spec,
            config.tasks.trained,
            config.seed,
            self._latest,
            config.rollout.round_steps,
        )
        self._server = self._cluster.spawn(
            "the link server", Spawn(Role.SERVICE, LinkServer, arguments)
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
